package console

import (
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

func nodeBadge(m search.Machine) statusBadge {
	switch {
	case m.State == musterv1.Instance_PENDING:
		return waiting("Pending")
	case m.State == musterv1.Instance_RETIRED:
		return absent("Retired")
	case m.GetNodeStatus() == string(nodes.None):
		return absent("No Node")
	case m.GetNodeStatus() == string(nodes.Unknown):
		return unknown("Unknown")
	default:
		return reportBadge(m.Node.Outcome, m.Node.Ready)
	}
}

func reportBadge(outcome musterv1.InstanceNode_Outcome, ready bool) statusBadge {
	switch {
	case outcome == musterv1.InstanceNode_UNKNOWN:
		return unknown("Unknown")
	case outcome == musterv1.InstanceNode_WAITING || outcome == musterv1.InstanceNode_FROZEN:
		return statusBadge{word(outcome), "warn", "▼"}
	case ready:
		return good("Ready")
	default:
		return bad("Not ready")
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
		return unknown("Not a member")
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

// A segment is a part of a bar, which is 100 wide.
type segment struct {
	statusBadge
	Count, X, Width float64
}

// barOf leaves out the empty segments.
func barOf(all ...segment) (shown []segment) {
	var total, x float64
	for _, s := range all {
		total += s.Count
	}
	for _, s := range all {
		if s.Count > 0 {
			s.X, s.Width = x, 100*s.Count/total
			x += s.Width
			shown = append(shown, s)
		}
	}
	return shown
}

func part(m statusBadge, n int32) segment { return segment{statusBadge: m, Count: float64(n)} }

func clusterBar(c *musterv1.Cluster) []segment {
	return barOf(part(good("ready"), c.Ready), part(bad("not ready"), c.NotReady),
		part(absent("without a Node"), c.WithoutNode), part(unknown("unknown"), c.Unknown))
}

func poolBar(s *musterv1.MachinePoolStatus) []segment {
	others := s.Members - s.Serving - s.Starting - s.Stopping - s.Failed - s.Spare
	return barOf(part(good("serving"), s.Serving), part(busy("starting or stopping"), s.Starting+s.Stopping),
		part(bad("failed"), s.Failed), part(absent("spare"), s.Spare), part(unknown("not yet seen"), others))
}

func addressBar(u *musterv1.AddressUsage) []segment {
	return barOf(part(busy("allocated"), u.Allocated), part(waiting("reserved"), u.Reserved),
		part(unknown("on hold or a machine's"), u.Held+u.Machines), segment{statusBadge: absent("free"), Count: u.Free})
}
