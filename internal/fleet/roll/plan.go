package roll

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// maxPlanBytes keeps a plan within one commit on etcd.
	maxPlanBytes = 800 << 10
	controlPlane = "control plane"
)

// planRoll fixes the machines of a new roll and their order, and refuses it if one of them could not be done.
// The notes of its draft are only for the answer.
func (s Service) planRoll(ctx context.Context, snapshot *ledger.Snapshot, caller auth.Caller, given *musterv1.Roll) (*draft, error) {
	d := s.newDraft(snapshot, caller)
	records, err := s.selectMachines(snapshot, caller, given)
	if err != nil {
		return nil, err
	}
	d.plan = &musterv1.Roll{
		Name: cmp.Or(given.Name, newName(given.Action, d.now)), Action: given.Action, By: given.By,
		Filter: given.Filter, Refs: slices.Sorted(slices.Values(given.Refs)), CreateTime: timestamppb.New(d.now),
	}
	d.progress = &progress{limits: defaultLimits(given.Action).with(given), Jobs: map[int]job{}, Notes: map[int]string{}}
	d.addMachines(records)
	if proto.Size(d.plan) > maxPlanBytes {
		return nil, refusal.New(refusal.Invalid, "%d machines are too many for one roll; make one for each cluster or zone", len(records))
	}
	if !slices.ContainsFunc(d.States, isLeft) {
		return nil, refusal.New(refusal.WrongState, "the roll would skip every machine, such as %s: %s",
			d.plan.Machines[0].Name, whySkipped[d.States[0]])
	}
	if err := s.checkMachines(d, caller); err != nil {
		return nil, err
	}
	if given.Action == musterv1.Roll_RUN {
		d.noteMissingIPs()
		return d, nil
	}
	return d, s.askBMCs(ctx, d, caller)
}

func (d *draft) noteMissingIPs() {
	isInternal := func(a *musterv1.Address) bool { return a.Type == record.InternalIP }
	for i, m := range d.States {
		if isLeft(m) && !slices.ContainsFunc(d.recordOf(i).Addresses, isInternal) {
			d.Notes[i] = "it has no InternalIP, so MUSTER_IP is empty"
		}
	}
}

func (s Service) selectMachines(snapshot *ledger.Snapshot, caller auth.Caller, given *musterv1.Roll) (found []*inventory.Record, err error) {
	if given.Filter != nil {
		found, err = s.Edits.Search.Select(snapshot, caller, given.Filter)
		found = slices.DeleteFunc(found, func(r *inventory.Record) bool { return !caller.Owns(r.Cluster) })
		if err == nil && len(found) == 0 {
			err = refusal.OfField(refusal.NotFound, "filter", "no machine matches; try it with muster list")
		}
		return found, err
	}
	switch {
	case len(given.Refs) == 0 && given.Name != "":
		return nil, refusal.New(refusal.NotFound, "there is no roll %s to go on with; "+
			"see muster roll list, or name the machines of a new one, or give a filter", given.Name)
	case len(given.Refs) == 0:
		return nil, refusal.New(refusal.Invalid, "name the machines, or give a filter")
	}
	isFound := map[string]bool{}
	for _, ref := range given.Refs {
		r, err := inventory.IndexOf(snapshot).Lookup(caller, ref)
		if err != nil {
			return nil, err
		}
		if err := caller.CheckOwns(r.Name, r.Cluster); err != nil {
			return nil, err
		}
		if !isFound[r.Id] {
			found, isFound[r.Id] = append(found, r), true
		}
	}
	return found, nil
}

func (d *draft) addMachines(records []*inventory.Record) {
	var workers, last []*musterv1.Roll_Machine
	for _, r := range records {
		m := &musterv1.Roll_Machine{Id: r.Id, Name: r.Name, Cluster: r.Cluster, Group: groupOf(r, d.plan.By)}
		if d.isControlPlane(r) {
			m.Group = controlPlane
			last = append(last, m)
		} else {
			workers = append(workers, m)
		}
		if !slices.Contains(d.Clusters, r.Cluster) {
			d.Clusters = append(d.Clusters, r.Cluster)
		}
	}
	slices.SortStableFunc(workers, func(a, b *musterv1.Roll_Machine) int { return cmp.Compare(a.Group, b.Group) })
	d.plan.Machines = slices.Concat(workers, last)
	holders := d.holders()
	for i, m := range d.plan.Machines {
		first := waiting
		if holders[m.Id] == "" {
			first = cmp.Or(d.skippedAs(d.recordOf(i)), waiting)
		}
		d.States = append(d.States, first)
	}
}

func groupOf(r *inventory.Record, by string) string {
	switch {
	case by == "zone":
		return "zone " + cmp.Or(r.Zone, "<none>")
	case by == "rack" && r.Zone != "": // two zones may each have a rack of this name
		return fmt.Sprintf("zone %s, rack %s", r.Zone, cmp.Or(r.Rack, "<none>"))
	case by == "rack":
		return "rack " + cmp.Or(r.Rack, "<none>")
	default:
		return ""
	}
}
