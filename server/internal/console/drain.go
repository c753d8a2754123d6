package console

import (
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// drainMarks has a badge for each answer of fields.MarkOfDrain.
var drainMarks = map[string]statusBadge{"Draining": busy("Draining"), "DrainBlocked": waiting("Drain blocked"), "Drained": good("Drained")}

func drainBadge(m search.Machine) statusBadge { return drainMarks[fields.MarkOfDrain(m.Instance)] }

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

// OffersFence reports whether the daemon would allow a fence that the machine does not have yet.
func (pr *pageRequest) OffersFence(m search.Machine) bool {
	return m.Node.GetFence() == nil && pr.May("FenceInstance") && pr.Power.QuickCheckFence(pr.Caller, m.Id) == nil
}

func fenceInputs(pr *pageRequest, _ bool) []*input {
	reason := pr.reasonInput()
	reason.Hint = "How do you know that the machine is dead?"
	if reason.Value == "" && pr.Value("filledIn") != "" {
		reason.Error = "a fence needs a reason"
	}
	return []*input{reason}
}

// fence has the BMC asked only on confirmation, because that of a dead machine takes long not to answer.
func (pr *pageRequest) fence(edit *editRequest) (*musterv1.EditInstancesResponse, error) {
	m, err := pr.onlyMachine(edit)
	if err != nil {
		return nil, err
	}
	return singleAction{
		machine: m, refusal: pr.Power.QuickCheckFence(pr.Caller, m.Id),
		change: &musterv1.FieldChange{Field: "fence", OldValue: m.Node.GetFence().GetReason(), NewValue: pr.reason},
		basis:  m.Node.GetObserveTime().AsTime().String(), // the person's word is about this outage
		do: func() error {
			_, err := call[*musterv1.Instance](pr, &musterv1.FenceInstanceRequest{Ref: m.Id, Etag: m.Etag, Reason: pr.reason})
			return err
		},
	}.answer(edit)
}
