package console

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/fleet/search"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// powerActions is in the order of the enum.
var powerActions = options("ON", "Switch on", "SHUTDOWN", "Shut down", "OFF", "Cut the power", "CYCLE", "Cut the power, and switch on",
	"REBOOT", "Shut down, and switch on")

var powerButtons = map[string]string{
	"ON": "Switch on", "SHUTDOWN": "Shut down", "OFF": "Cut the power of", "CYCLE": "Power-cycle", "REBOOT": "Reboot",
}

// OffersReboot reports whether the daemon would allow that without force.
func (pr *pageRequest) OffersReboot(m search.Machine) bool {
	return pr.May("SetPower") && pr.Power.QuickCheckReboot(pr.Caller, m.Id) == nil
}

func powerInputs(*pageRequest, bool) []*input {
	return []*input{
		{Name: "action", Label: "Command", Kind: "radio", Options: powerActions},
		{Name: "networkBoot", Label: "Reinstall from the network", Kind: "checkbox", Hint: "It boots its installer, which erases its disk."},
		{Name: "force", Label: "Force", Kind: "checkbox", Hint: "Go on even if its Node may have work on it, or there is no UUID to show that this is the right BMC."},
	}
}

func (pr *pageRequest) planPower(m search.Machine) singleAction {
	req := &musterv1.SetPowerRequest{
		Ref: m.Id, Action: musterv1.SetPowerRequest_Action(musterv1.SetPowerRequest_Action_value[pr.Value("action")]),
		NetworkBoot: pr.Value("networkBoot") != "", Force: pr.isForced(), Etag: m.Etag, ValidateOnly: true,
	}
	planned, err := call[*musterv1.SetPowerResponse](pr, req)
	a := singleAction{refusal: err, do: func() error { return pr.sendCommand(req) }}
	if err == nil && !planned.Unchanged {
		a.change = &musterv1.FieldChange{Field: "power", OldValue: powerBadge(planned.Power).Label, NewValue: describeCommand(req)}
	}
	return a
}

// sendCommand takes a command that is still under way for a success.
func (pr *pageRequest) sendCommand(req *musterv1.SetPowerRequest) error {
	req.ValidateOnly, req.Timeout = false, durationpb.New(powerWait)
	_, err := call[*musterv1.SetPowerResponse](pr, req)
	isUnderWay := slices.ContainsFunc(gate.Status(err).Details(), func(detail any) bool {
		_, isCommand := detail.(*musterv1.PowerCommand)
		return isCommand
	})
	if isUnderWay {
		return nil
	}
	return err
}

// powerWait is how long a confirmation waits for its result. After that, the machine's page follows the command.
const powerWait = 3 * time.Second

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
