package console

import (
	"crypto/sha256"
	"fmt"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A singleAction is an action on one machine that is no edit, with the daemon's answer to its preview.
type singleAction struct {
	refusal error
	// change is nil if there is nothing to do.
	change *musterv1.FieldChange
	// basis is optional. It is whatever else must stay the same until the confirmation.
	basis string
	do    func() error
}

// sendSingle answers as an edit would. These RPCs have no digest, so this one is made of what the preview shows.
func (pr *pageRequest) sendSingle(of *action, edit *editRequest) (*musterv1.EditInstancesResponse, error) {
	if len(edit.Refs) != 1 {
		return nil, refusal.New(refusal.Invalid, "this is for one machine at a time")
	}
	m, err := pr.getMachine(edit.Refs[0])
	if err != nil {
		return nil, err
	}
	a := of.plan(pr, m)
	result := &musterv1.EditResult{Id: m.Id, Name: m.Name, Outcome: musterv1.EditResult_UNCHANGED}
	answer := &musterv1.EditInstancesResponse{Results: []*musterv1.EditResult{result}, Impact: new(musterv1.Impact)}
	switch {
	case isSignedOut(a.refusal):
		return nil, a.refusal
	case a.refusal != nil:
		result.Outcome, result.Refusal, answer.Impact.Refused = musterv1.EditResult_REFUSED, messageOf(a.refusal), 1
	case a.change != nil:
		result.Outcome, result.Changes, answer.Impact.Machines = musterv1.EditResult_CHANGED, []*musterv1.FieldChange{a.change}, 1
		if m.Node.GetReady() && !m.Node.GetDrain().GetDrained() {
			answer.Impact.Running = 1
		}
		shown := fmt.Appendln(nil, m.Etag, m.GetNodeStatus(), answer.Impact.Running, a.change.OldValue, a.change.NewValue, a.basis)
		answer.Digest = fmt.Sprintf("%x", sha256.Sum256(shown))
	}
	switch {
	case edit.ValidateOnly:
		return answer, nil
	case edit.Confirm != answer.Digest:
		return nil, refusal.New(refusal.Stale, "the action would no longer do what its preview showed")
	default:
		return answer, a.do()
	}
}
