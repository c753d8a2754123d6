package console

import (
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// drainBadges has a badge for each answer of fields.MarkOfDrain.
var drainBadges = map[string]statusBadge{"Draining": busy("Draining"), "DrainBlocked": waiting("Drain blocked"), "Drained": good("Drained")}

func drainBadge(m search.Machine) statusBadge { return drainBadges[fields.MarkOfDrain(m.Instance)] }

func drainInputs(pr *pageRequest, isOneMachine bool) []*input {
	return append(maintenanceInputs(pr, isOneMachine),
		&input{Name: fields.DeleteUnmanagedPods, Label: "Delete pods without a controller", Kind: "checkbox", Hint: "Nothing starts them again."},
		&input{Name: fields.DeleteEmptydirData, Label: "Delete emptyDir data", Kind: "checkbox", Hint: "The data in those volumes is lost."})
}

// readDrain leaves the maintenance's reason out, since it defaults to that of the change.
func readDrain(req *editRequest, f *form) {
	isTicked := func(name string) bool { return f.Input(name) != nil && f.Input(name).Value != "" }
	req.GetStartMaintenance().Drain = &musterv1.Drain{
		DeleteUnmanagedPods: isTicked(fields.DeleteUnmanagedPods), DeleteEmptydirData: isTicked(fields.DeleteEmptydirData),
	}
}

// OffersDrain reports whether the daemon would allow a drain, and that would start one or could get one going.
func (pr *pageRequest) OffersDrain(m search.Machine) bool {
	wouldHelp := m.Maintenance.GetDrain() == nil || m.Node.GetDrain().GetNeedsPermission()
	return m.Node != nil && wouldHelp && pr.Offers("drain", m)
}
