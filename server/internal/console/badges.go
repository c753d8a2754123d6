package console

import (
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A statusBadge shows a state. Its symbol says the same as its colour, for whoever cannot tell the colours apart.
type statusBadge struct{ Label, Class, Symbol string }

func good(label string) statusBadge    { return statusBadge{label, "good", "●"} }
func bad(label string) statusBadge     { return statusBadge{label, "bad", "▲"} }
func waiting(label string) statusBadge { return statusBadge{label, "warn", "◆"} }
func busy(label string) statusBadge    { return statusBadge{label, "info", "■"} }
func absent(label string) statusBadge  { return statusBadge{label, "plain", "○"} }
func unknown(label string) statusBadge { return statusBadge{label, "unknown", "?"} }

var pendingBadge = waiting("Pending")

func readinessBadge(status nodes.Status) statusBadge {
	switch status {
	case nodes.Ready:
		return good("Ready")
	case nodes.NotReady:
		return bad("Not ready")
	case nodes.None:
		return absent("No Node")
	default:
		return unknown("Unknown")
	}
}

// machineBadges has a badge for each fact, so that none hides another.
func machineBadges(m search.Machine) (all []statusBadge) {
	switch m.State {
	case musterv1.Instance_PENDING:
		all = append(all, pendingBadge)
	case musterv1.Instance_RETIRED:
		all = append(all, absent("Retired"))
	default:
	}
	if len(all) == 0 || m.Node != nil {
		all = append(all, readinessBadge(nodes.Status(m.GetNodeStatus())))
	}
	all = append(all, outcomeBadges(m.Node.GetOutcome())...)
	if m.Maintenance != nil {
		all = append(all, busy("Maintenance"))
	}
	if mark := fields.MarkOfInstall(m.Install); mark != "" {
		all = append(all, installBadges[mark])
	}
	return all
}

// nodeBadge is for a place that has room for one badge.
func nodeBadge(m search.Machine) statusBadge { return machineBadges(m)[0] }

func reportBadges(n *musterv1.Node) []statusBadge {
	status := nodes.NotReady
	if n.Outcome == musterv1.InstanceNode_UNKNOWN {
		status = nodes.Unknown
	} else if n.Ready {
		status = nodes.Ready
	}
	return append([]statusBadge{readinessBadge(status)}, outcomeBadges(n.Outcome)...)
}

func outcomeBadges(outcome musterv1.InstanceNode_Outcome) []statusBadge {
	switch outcome {
	case musterv1.InstanceNode_WAITING:
		return []statusBadge{{"Waiting", "warn", "◇"}}
	case musterv1.InstanceNode_FROZEN:
		return []statusBadge{{"Frozen", "warn", "▼"}}
	default:
		return nil
	}
}

func powerBadge(p *musterv1.Power) statusBadge {
	switch p.GetState() {
	case musterv1.Power_ON:
		return good("On")
	case musterv1.Power_OFF:
		return absent("Off")
	default:
		return unknown("Unknown")
	}
}

func poolBadge(s *musterv1.PoolStatus) statusBadge {
	switch s.GetState() {
	case musterv1.PoolStatus_SERVING:
		return good("Serving")
	case musterv1.PoolStatus_SPARE:
		return absent("Spare")
	case musterv1.PoolStatus_FAILED:
		return bad("Failed")
	case musterv1.PoolStatus_STARTING, musterv1.PoolStatus_STOPPING:
		return busy(word(s.State))
	default:
		return unknown("No state")
	}
}

func attentionBadge(item *musterv1.Attention) statusBadge {
	switch item.Severity {
	case musterv1.Attention_ERROR:
		return bad(item.Message)
	case musterv1.Attention_WARNING:
		return waiting(item.Message)
	default:
		return busy(item.Message)
	}
}
