package console

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

var powerActions = options("ON", "Switch on", "SHUTDOWN", "Shut down", "OFF", "Cut the power", "CYCLE", "Cut the power, and switch on")

var powerButtons = map[string]string{"ON": "Switch on", "SHUTDOWN": "Shut down", "OFF": "Cut the power of", "CYCLE": "Power-cycle"}

func powerInputs(*pageRequest, bool) []*input {
	return []*input{
		{Name: "action", Label: "Command", Kind: "radio", Options: powerActions},
		{Name: "networkBoot", Label: "Reinstall from the network", Kind: "checkbox", Hint: "It boots its installer, which erases its disk."},
		{Name: "force", Label: "Force", Kind: "checkbox", Hint: "Go on even if its Node may have work on it, or there is no UUID to show that this is the right BMC."},
	}
}

// switchPower calls SetPower, and answers as an edit would. SetPower has no digest, so this one is all that the preview shows.
func (pr *pageRequest) switchPower(edit *editRequest) (*musterv1.EditInstancesResponse, error) {
	m, err := pr.onlyMachine(edit)
	if err != nil {
		return nil, err
	}
	req := &musterv1.SetPowerRequest{
		Ref: m.Id, Action: musterv1.SetPowerRequest_Action(musterv1.SetPowerRequest_Action_value[pr.Value("action")]),
		NetworkBoot: pr.Value("networkBoot") != "", Force: edit.Force, Etag: m.Etag, ValidateOnly: true,
	}
	result := &musterv1.EditResult{Id: m.Id, Name: m.Name, Outcome: musterv1.EditResult_UNCHANGED}
	answer := &musterv1.EditInstancesResponse{Results: []*musterv1.EditResult{result}, Impact: new(musterv1.Impact)}
	planned, err := call[*musterv1.SetPowerResponse](pr, req)
	switch {
	case gate.Status(err).Code() == codes.Unauthenticated:
		return nil, err
	case err != nil:
		result.Outcome, result.Refusal, answer.Impact.Refused = musterv1.EditResult_REFUSED, messageOf(err), 1
	case !planned.Unchanged:
		result.Outcome, answer.Impact.Machines = musterv1.EditResult_CHANGED, 1
		result.Changes = []*musterv1.FieldChange{{Field: "power", OldValue: powerBadge(planned.Power).Label, NewValue: describeCommand(req)}}
		answer.Digest = fmt.Sprintf("%s-%s-%s-%s-%t-%t", m.Etag, m.GetNodeStatus(), planned.Power.GetState(), req.Action, req.NetworkBoot, req.Force)
		if m.Node.GetReady() {
			answer.Impact.Running = 1
		}
	}
	switch {
	case edit.ValidateOnly:
		return answer, nil
	case edit.Confirm != answer.Digest:
		return nil, refusal.New(refusal.Stale, "the command would no longer do what its preview showed")
	}
	req.ValidateOnly, req.Timeout = false, durationpb.New(powerPatience)
	_, err = call[*musterv1.SetPowerResponse](pr, req)
	isUnderWay := slices.ContainsFunc(gate.Status(err).Details(), func(detail any) bool {
		_, isCommand := detail.(*musterv1.PowerCommand)
		return isCommand
	})
	if isUnderWay {
		return answer, nil
	}
	return answer, err
}

// powerPatience is how long a confirmation waits for its result. After that, the machine's page follows the command.
const powerPatience = 3 * time.Second

// latestCommand returns a machine's power command of the last hour, or nil. While that waits for its result, it has the
// BMC read, and renews the record.
func (pr *pageRequest) latestCommand(m *search.Machine) (*musterv1.PowerCommand, error) {
	if m.Bmc.GetCredentials() == "" {
		return nil, nil
	}
	checked, err := call[*musterv1.CheckPowerResponse](pr, &musterv1.CheckPowerRequest{Ref: m.Id})
	if err == nil && checked.Command.GetState() == musterv1.PowerCommand_WAITING && checked.Problem == "" {
		checked, err = call[*musterv1.CheckPowerResponse](pr, &musterv1.CheckPowerRequest{Ref: m.Id, Wait: true})
	}
	if err != nil || checked.Command == nil {
		return nil, err
	}
	*m, err = pr.getMachine(m.Id)
	return checked.Command, err
}

func commandLabel(action musterv1.SetPowerRequest_Action) string { return powerActions[action-1].Label }

func describeCommand(req *musterv1.SetPowerRequest) string {
	command := commandLabel(req.Action)
	if req.NetworkBoot {
		command += "; erase its disk, and reinstall it from the network"
	}
	if req.Force {
		command += " (forced)"
	}
	return command
}
