package edit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// startMaintenance gives a machine that is in maintenance already the new reason only if it was named, and not found by a
// filter. It only ever adds to a drain, and a filter adds only to the caller's own work.
func startMaintenance(reason string, drain *musterv1.Drain, isNamed bool) (action, error) {
	values, err := record.NormalizePartial(&musterv1.Instance{Maintenance: &musterv1.Maintenance{Reason: reason}})
	return func(p *Plan, old *inventory.Record) (inventory.Edit, error) {
		wanted := values.CloneVT()
		wanted.Maintenance.Drain = unionOf(old.Maintenance.GetDrain(), drain)
		if m := old.Maintenance; m != nil && !isNamed {
			isOwn := m.Actor == p.Caller.Name && (wanted.Maintenance.Reason == "" || wanted.Maintenance.Reason == m.Reason)
			switch {
			case proto.Equal(m.Drain, wanted.Maintenance.Drain):
				return old.Edit(musterv1.HistoryEntry_UPDATE), nil
			case !isOwn:
				return inventory.Edit{}, refusal.New(refusal.WrongState, "its maintenance was %s, and a filter does not add to "+
					"the drain of other work; name the machine to do that", describeWork(m))
			}
		}
		e, err := Write{Values: wanted}.Update(old)
		if err == nil && !e.ChangesRecord() && old.Given != nil { // the source must not end it under this person
			e.Given = proto.CloneOf(old.Given)
			e.Given.Given = slices.DeleteFunc(e.Given.Given, func(part string) bool { return part == "maintenance" })
		}
		return e, err
	}, err
}

// unionOf returns the drain that may do what either may.
func unionOf(a, b *musterv1.Drain) *musterv1.Drain {
	if a == nil && b == nil {
		return nil
	}
	return &musterv1.Drain{
		DeleteUnmanagedPods: a.GetDeleteUnmanagedPods() || b.GetDeleteUnmanagedPods(),
		DeleteEmptydirData:  a.GetDeleteEmptydirData() || b.GetDeleteEmptydirData(),
	}
}

// WidensDrain reports whether a change starts a drain, or lets one delete more.
func WidensDrain(old, next *musterv1.Instance) bool {
	before := old.GetMaintenance().GetDrain()
	return !proto.Equal(before, unionOf(before, next.GetMaintenance().GetDrain()))
}

// checkDrain refuses a drain that nobody would carry out. No force lifts this.
func (p *Plan) checkDrain(s *Step) error {
	if s.Old == nil || !WidensDrain(s.Old.Instance, s.Next) {
		return nil
	}
	if why := p.Nodes.WhyCannotDrain(s.Old.Instance); why != "" {
		return refusal.New(refusal.WrongState, "it cannot be drained, because %s", why)
	}
	return nil
}

func (p *Plan) warnAboutEarlierMaintenance(reason string, drain *musterv1.Drain) {
	p.warnAbout("these were already in maintenance, for another reason: %s", func(step *Step) bool {
		return step.Old.Maintenance != nil && step.Old.Maintenance.Reason != strings.TrimSpace(reason)
	})
	p.warnAboutRolls()
	p.warnAbout("these keep an earlier drain, which may delete more than you have asked for: %s", func(step *Step) bool {
		return !proto.Equal(drain, unionOf(step.Old.Maintenance.GetDrain(), drain))
	})
}

// changesOthersDrain reports whether a step changes the drain of a maintenance that somebody else has started.
func (p *Plan) changesOthersDrain(s *Step) bool {
	before, after := s.Old.Maintenance, s.Next.GetMaintenance()
	return before != nil && after != nil && before.Actor != p.Caller.Name && !proto.Equal(before.Drain, after.Drain)
}

// outdatedReason is that of a Node which is frozen because its record is older than the one that it has followed.
const outdatedReason = "RecordOutdated"

// uncordons reports whether the shim will uncordon a Node because of a step. After a restore, a record may lack the
// maintenance for which its frozen Node is still cordoned, and any new version of that record thaws the Node.
func (p *Plan) uncordons(s *Step) bool {
	if s.Next == nil || s.Next.Maintenance != nil || s.Next.State != record.Active || !s.hasNode {
		return false
	}
	return slices.ContainsFunc(p.Nodes.NodesOf(s.Old.Instance), func(n *musterv1.Node) bool {
		isThawed := n.Reason == outdatedReason
		return n.GetCordonedByShim() && (s.Old.Maintenance != nil || isThawed)
	})
}

func endMaintenance(_ *Plan, old *inventory.Record) (inventory.Edit, error) {
	e := old.Edit(musterv1.HistoryEntry_UPDATE)
	e.Next.Maintenance = nil
	return e, nil
}

func describeWork(m *musterv1.Maintenance) string {
	return fmt.Sprintf("started by %s for %s", m.Actor, refusal.Quote(m.Reason))
}

// checkOneMaintenance keeps the end of the work on a rack from uncordoning a machine that somebody else has taken apart.
func checkOneMaintenance(records []*inventory.Record) error {
	const maxLines = 10
	names := map[string][]string{}
	for _, r := range records {
		if m := r.Maintenance; m != nil {
			work := describeWork(m)
			names[work] = append(names[work], r.Name)
		}
	}
	if len(names) < 2 {
		return nil
	}
	var list strings.Builder
	for _, work := range slices.Sorted(maps.Keys(names))[:min(len(names), maxLines)] {
		fmt.Fprintf(&list, "  %s: %s\n", work, words.FirstN(names[work]))
	}
	return refusal.New(refusal.WrongState, "these machines are in maintenance for %d different reasons, so nothing was changed\n%s"+
		"name the machines, undo the command that started yours (see muster history), or add the filter --maintenance to end all",
		len(names), &list)
}
