package pool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file says whether a member may be started or stopped. Each function returns the reason why not, or "".

func (g *group) whyPaused() string {
	if g.row.GetPaused() {
		return "the pool is paused; run muster pool resume " + g.pool.Name
	}
	return ""
}

// whyNoStarts says why no member of the pool may be started.
func (g *group) whyNoStarts() string {
	if !g.row.GetPaused() && g.row.GetFailures() >= maxFailures {
		return fmt.Sprintf("%d starts in a row have failed; find the cause, and then run muster pool resume %s",
			g.row.Failures, g.pool.Name)
	}
	return g.whyPaused()
}

// whyNotSwitchable says why a record allows no command at all.
func (g *group) whyNotSwitchable(m *member) string {
	if m.Maintenance != nil {
		return "it is in maintenance"
	}
	if err := g.guard.CheckRecord(m.Instance); err != nil {
		return err.Error()
	}
	return ""
}

// whyUnproven says why the member's BMC was not known to be its own, when it was last asked.
func whyUnproven(m *member) string {
	if m.row.GetCheck() == nil {
		return "its BMC has not been asked yet"
	}
	return m.row.Check.Problem
}

// whyNotStartable is about a spare, or a member that has been chosen to start.
func (g *group) whyNotStartable(m *member) string {
	if why := cmp.Or(g.whyNotSwitchable(m), whyUnproven(m)); why != "" {
		return why
	}
	if err := inventory.Disagreement(m.Instance, g.usual.Instance); err != nil {
		return strings.ReplaceAll(err.Error(), "\n", ". ")
	}
	if node := m.row.GetNode(); node != nil {
		// A kubelet that starts now would take over the old Node, with its taints.
		return fmt.Sprintf("it still has the Node %[1]s; if the machine is off, run kubectl delete node %[1]s", node.Name)
	}
	if rested := m.progress().GetRestedTime().AsTime(); g.now.Before(rested) {
		return "it stays off until " + rested.Format(time.RFC3339) + ", because of minOffTime"
	}
	return ""
}

// usableSpares returns at most so many members that may be started. The one that has been off longest is first, which
// levels wear and keeps the kubelets' certificates fresh.
func (g *group) usableSpares(most int) (usable []*member) {
	spares := g.where(func(m *member) bool { return m.state() == spare })
	slices.SortStableFunc(spares, func(a, b *member) int { return a.since().Compare(b.since()) })
	for _, m := range spares {
		if len(usable) < most && g.whyNotStartable(m) == "" {
			usable = append(usable, m)
		}
	}
	return usable
}

// whyNotStoppable says why a serving member could not be switched off, if its Node were drained.
func (g *group) whyNotStoppable(m *member) string {
	node := m.row.GetNode()
	return cmp.Or(g.whyNotSwitchable(m), node.GetProblem(), g.whyMarked(m), g.whyMayBeAnotherNode(m), whyUnproven(m),
		g.whyNoShutdown(m), whyMayRunUnseen(!node.GetNotReady(), m.progress().GetFoundOff()))
}

// whyNoShutdown keeps a machine from being drained for nothing. With forceOff, a refused shutdown ends in a power cut.
func (g *group) whyNoShutdown(m *member) string {
	why := m.row.GetCheck().GetShutdownProblem()
	if why == "" || g.pool.ForceOff {
		return ""
	}
	return "its BMC: " + why + "; update its firmware, or set the pool's forceOff"
}

// whyMayRunUnseen keeps a machine on whose kubelet does not answer. A drain only marks its pods as terminating, and they run on.
func whyMayRunUnseen(isReady, isOff bool) string {
	if isReady || isOff {
		return ""
	}
	return "its Node is not Ready, and the machine is not off, so pods may still run on it"
}

// whyMayBeAnotherNode catches a machine that has left its Node behind, and is at work as another one.
func (g *group) whyMayBeAnotherNode(m *member) string {
	own := m.row.GetNode()
	if own == nil {
		return ""
	}
	return g.reports.WhyMayBeAnotherNode(m.Instance, func(n *musterv1.Node) bool { return n.Cluster == g.pool.Cluster && n.Name == own.Name })
}

// whyNodeForbidsStop says what about a Node forbids switching its machine off.
func (g *group) whyNodeForbidsStop(m *member, node *musterv1.ObservedNode) string {
	uuid, _ := smbios.FormatUUID(node.SystemUuid)
	switch {
	case node.ControlPlane:
		return "its Node has a control-plane or etcd role; take the machine out of the pool"
	case isSameBoot(g.bootID, node.BootId):
		return runsDaemon
	case node.RunsShim:
		return "muster's shim runs on it; move the shim, or take the machine out of the pool"
	case node.Duplicated:
		return "two Nodes have its providerID; delete the one that is wrong"
	case !node.Managed:
		return "its Node does not follow its record; see muster describe " + m.Name
	case smbios.UUIDKey(node.SystemUuid) == "":
		return "its Node reports no system UUID, so nothing shows that it is this machine"
	case smbios.DifferentUUIDs(m.Hardware.GetSystemUuid(), node.SystemUuid):
		return "its Node has the UUID " + uuid + ", and its record another; correct hardware.systemUuid and bmc.url"
	default:
		return ""
	}
}

// takeBudget gives a stopping member its place among the pool's recent stops, unless there have been too many.
func (g *group) takeBudget(m *member) string {
	if m.progress().GetInBudget() {
		return ""
	}
	recent := slices.DeleteFunc(slices.Clone(g.row.GetStopTimes()), func(t *timestamppb.Timestamp) bool {
		return g.now.Sub(t.AsTime()) >= budgetWindow
	})
	if len(recent) >= budgetSize {
		return fmt.Sprintf("it waits for its turn, because a pool stops at most %d machines in %.0f minutes",
			budgetSize, budgetWindow.Minutes())
	}
	g.edit().StopTimes = append(recent, timestamppb.New(g.now))
	m.editProgress().InBudget = true
	return ""
}
