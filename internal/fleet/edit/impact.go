package edit

import (
	"cmp"
	"maps"
	"slices"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// maxImpactRows keeps an impact small enough for the header that carries a gRPC status.
const maxImpactRows = 15

func (p *Plan) sumUp() *musterv1.Impact {
	type place struct{ cluster, zone string }
	impact, places, changed := new(musterv1.Impact), map[place]int32{}, map[string]bool{}
	for _, step := range p.Steps {
		if step.Refusal != nil {
			impact.Refused++
		}
		if !step.IsChange() {
			continue
		}
		impact.Machines++
		if step.Old == nil {
			impact.Created++
			places[place{step.Next.Cluster, step.Next.Zone}]++
			continue
		}
		places[place{step.Old.Cluster, step.Old.Zone}]++
		if step.isRunning {
			impact.Running++
		}
		if step.Action == musterv1.HistoryEntry_UPDATE || step.Action == musterv1.HistoryEntry_RETIRE {
			impact.Undoable++
		}
		for _, change := range step.Changes {
			changed[change.Field] = true
		}
	}
	for at, machines := range places {
		impact.Places = append(impact.Places, &musterv1.Impact_Place{Cluster: at.cluster, Zone: at.zone, Machines: machines})
	}
	slices.SortFunc(impact.Places, func(a, b *musterv1.Impact_Place) int {
		return cmp.Or(cmp.Compare(b.Machines, a.Machines), cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Zone, b.Zone))
	})
	impact.Places = impact.Places[:min(len(impact.Places), maxImpactRows)]
	impact.Fields = slices.Sorted(maps.Keys(changed))
	impact.Disturbances = p.disturbances[:min(len(p.disturbances), maxImpactRows)]
	impact.NeedsConfirmation = len(p.disturbances) > 0 && p.disturbances[0].OverBudget
	return impact
}
