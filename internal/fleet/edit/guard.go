package edit

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The guard believes a Node's last report even if its cluster has gone silent, because a shim that is down says nothing
// about the cluster's pods.

// A verdict is what the reports say about one step.
type verdict struct {
	hasNode bool
	// isRunning is set if a Node of the machine was Ready when last reported.
	isRunning bool
	// cluster is where the machine counts: its record's, or else its Node's.
	cluster string
	// harm is why the step needs force, or nil.
	harm error
	// disturbance is how the step counts against its cluster's budget, or empty.
	disturbance string
}

func (v verdict) isNoWorseThan(planned verdict) bool {
	return v.harm == nil && (v.disturbance == "" || planned.disturbance != "")
}

// IsHeldBack reports whether force would have let the step through.
func (s *Step) IsHeldBack() bool { return s.Refusal != nil && s.harm != nil }

// guard judges one step on its own.
func (p *Plan) guard(s *Step) {
	s.Refusal = s.Confine(p.Caller)
	if s.Refusal != nil {
		return
	}
	if s.Action == musterv1.HistoryEntry_ENROLL {
		p.limitEnrolment(s)
	}
	s.changesRecord = s.ChangesRecord()
	if s.changesRecord {
		s.verdict = judge(p.Nodes, s)
		s.harm = cmp.Or(s.harm, subnet.CheckTakesNoGateway(p.Snapshot, s.Old, s.Next))
	}
	if s.hasNode {
		s.harm = cmp.Or(s.harm, profile.CheckNodeIsNotArmed(p.Snapshot, s.Old, s.Next))
	}
	s.InstallEra = install.EraAfter(p.Snapshot, p.Caller, s.Edit, s.hasNode)
	if !p.options.Force {
		s.Refusal = s.harm
	}
	s.Refusal = cmp.Or(s.Refusal, p.checkDrain(s))
	if s.changesRecord || s.HasEffect() {
		p.stepOf[&s.Edit] = s
	}
}

func judge(reports *nodes.View, s *Step) (v verdict) {
	if s.Old == nil || s.isReplacedBoard {
		return v
	}
	v.cluster = s.Old.Cluster
	for _, n := range reports.NodesOf(s.Old.Instance) {
		v.hasNode, v.isRunning, v.cluster = true, v.isRunning || n.Ready, cmp.Or(v.cluster, n.Cluster)
		v.harm = cmp.Or(v.harm, harmToNode(reports, s, n))
	}
	switch {
	case s.Prunes:
		v.disturbance = "pruning"
		if s.Old.Maintenance != nil && v.harm == nil {
			v.harm = refusal.New(refusal.WrongState, "it is not pruned, because it is in maintenance; "+
				"put it back into its source, retire it yourself, or use --force")
		}
	case v.hasNode && s.Next != nil:
		v.disturbance = disturbanceOf(s.Old.Instance, s.Next)
	}
	return v
}

// harmToNode says why a step needs force because of one of the machine's Nodes, or returns nil.
func harmToNode(reports *nodes.View, s *Step, n *musterv1.Node) error {
	old, next := s.Old.Instance, s.Next
	nodeProviderID := n.ProviderId
	if n.InstanceId != "" { // the shim has found the record by it
		nodeProviderID = cmp.Or(nodeProviderID, old.ProviderId)
	}
	isRunning := func() string { return reports.DescribeNode(n) + " was Ready when last reported" }
	switch {
	case next == nil:
		return refusal.New(refusal.WrongState, "%s still exists, and without the record the shim would never change or delete it; "+
			"delete that Node first, or use --force", reports.DescribeNode(n))
	case !n.Ready:
		return nil
	case s.Prunes:
		return refusal.New(refusal.WrongState, "it is not pruned, because %s; "+
			"put it back into its source, retire it yourself, or use --force", isRunning())
	case next.Cluster == "" && old.Cluster != "" && n.Cluster != "":
		return refusal.OfField(refusal.WrongState, "cluster", "would be cleared, but %s; "+
			"keep giving the cluster %s, or use --force", isRunning(), old.Cluster)
	case next.Cluster != old.Cluster && next.Cluster != n.Cluster:
		return refusal.OfField(refusal.WrongState, "cluster", "%s; drain and delete that Node first, or use --force", isRunning())
	case next.ProviderId != old.ProviderId && nodeProviderID != "" && next.ProviderId != nodeProviderID:
		return refusal.OfField(refusal.WrongState, "providerId", "%s, and does not have the providerID %s; "+
			"leave providerId as it is, or use --force", isRunning(), refusal.Quote(next.ProviderId))
	default:
		return nil
	}
}

// disturbanceOf says how a change could harm the work on the machine's Node, or returns "". Filling in an empty field cannot.
func disturbanceOf(old, next *musterv1.Instance) string {
	switch {
	case old.State == record.Active && next.State == record.Retired:
		return "retiring"
	case old.State == record.Pending: // its Node has never followed it
		return ""
	case evicts(old, next):
		return "a NoExecute taint"
	case changesAddress(old.Addresses, next.Addresses):
		return "a change of address"
	case old.Zone != "" && old.Zone != next.Zone, old.Region != "" && old.Region != next.Region:
		return "a change of zone or region"
	case WidensDrain(old, next):
		return "draining"
	case old.Maintenance == nil && next.Maintenance != nil:
		return "cordoning"
	default:
		return ""
	}
}

// changesAddress reports whether an address is removed, or loses its place: a Node uses the first of a type or family.
func changesAddress(old, next []*musterv1.Address) bool {
	for i, a := range old {
		at := slices.IndexFunc(next, func(b *musterv1.Address) bool { return proto.Equal(a, b) })
		isSameType := func(b *musterv1.Address) bool { return b.Type == a.Type }
		isSameFamily := func(b *musterv1.Address) bool { return fields.AddressPart(b) == fields.AddressPart(a) }
		isOvertaken := func(isAlike func(*musterv1.Address) bool) bool {
			return slices.IndexFunc(old, isAlike) == i && slices.IndexFunc(next, isAlike) != at
		}
		if at < 0 || isOvertaken(isSameType) || isOvertaken(isSameFamily) {
			return true
		}
	}
	return false
}

// evicts reports whether a change adds a NoExecute taint, or gives one another value.
func evicts(old, next *musterv1.Instance) bool {
	return slices.ContainsFunc(next.GetTaints(), func(t *musterv1.Taint) bool {
		return t.Effect == "NoExecute" && !slices.ContainsFunc(old.Taints, func(u *musterv1.Taint) bool { return proto.Equal(t, u) })
	})
}

// limitEnrolment keeps an enrolment from altering a record that has a Node, since any machine with the token can claim a
// name. It may only add hardware, facts and a missing BMC address, and only if the Node has the same UUID. No force lifts this.
func (p *Plan) limitEnrolment(s *Step) {
	if len(p.Nodes.NodesOf(s.Old.Instance)) == 0 {
		return
	}
	wanted := s.Next
	s.Edit = s.Old.Edit(musterv1.HistoryEntry_POWER)
	isSameMachine, _ := p.Nodes.CompareUUID(s.Old.Instance, wanted.Hardware.GetSystemUuid())
	if isSameMachine && (!proto.Equal(wanted.Hardware, s.Old.Hardware) || !proto.Equal(wanted.Bmc, s.Old.Bmc)) {
		s.Action, s.Next.Hardware, s.Next.Bmc = musterv1.HistoryEntry_ENROLL, wanted.Hardware, wanted.Bmc
	}
	if isSameMachine || len(record.HardwareIdentifiers(s.Old.Hardware)) > 0 { // otherwise only its name says that it is on
		s.Next.Power = wanted.Power
	}
	wanted.Power = s.Next.Power
	if !proto.Equal(wanted, s.Next) {
		s.Limit = fmt.Sprintf("%[1]s has a Node, so an enrolment adds only hardware to its record, "+
			"and only if the Node has the same UUID; for anything else, use muster set %[1]s", s.Old.Name)
	}
}
