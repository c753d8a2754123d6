package console

import (
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func fenceInputs(pr *pageRequest, _ bool) []*input {
	reason := pr.reasonInput()
	reason.Hint = "How do you know that the machine is dead?"
	if reason.Value == "" && pr.Value("filledIn") != "" {
		reason.Error = "a fence needs a reason"
	}
	return []*input{reason}
}

// planFence does not ask the BMC, because a dead machine's BMC answers only with a timeout. The confirmation asks it.
func (pr *pageRequest) planFence(m search.Machine) singleAction {
	return singleAction{
		refusal: pr.Power.QuickCheckFence(pr.Caller, m.Id),
		change:  &musterv1.FieldChange{Field: "fence", OldValue: m.Node.GetFence().GetReason(), NewValue: pr.reason},
		basis:   m.Node.GetObserveTime().AsTime().String(), // the person's word is about this outage
		do: func() error {
			_, err := call[*musterv1.Instance](pr, &musterv1.FenceInstanceRequest{Ref: m.Id, Etag: m.Etag, Reason: pr.reason})
			return err
		},
	}
}
