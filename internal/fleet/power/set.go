package power

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// waitLimit leaves time to answer within the minute that a request has.
const waitLimit = 45 * time.Second

// An action is what a caller may ask for.
type action struct {
	first  bmc.Command
	result musterv1.Power_State
	// limit is the longest that its command can be RUNNING, unless it is renewed.
	limit time.Duration
	// logged is how the change log words it.
	logged string
	// For an action that switches off and on again: its name, as in "was rebooted", and how long the first half may take.
	restarted string
	offLimit  time.Duration
}

var actions = map[musterv1.SetPowerRequest_Action]action{
	musterv1.SetPowerRequest_ON:       {first: bmc.On, result: musterv1.Power_ON, limit: waitLimit, logged: "asked to switch on"},
	musterv1.SetPowerRequest_SHUTDOWN: {first: bmc.Shutdown, result: musterv1.Power_OFF, limit: waitLimit, logged: "asked to shut down"},
	musterv1.SetPowerRequest_OFF:      {first: bmc.Off, result: musterv1.Power_OFF, limit: waitLimit, logged: "asked to cut the power of"},
	musterv1.SetPowerRequest_CYCLE: {first: bmc.Off, result: musterv1.Power_ON, limit: offLimit + 2*onLimit, logged: "asked to power-cycle",
		restarted: "power-cycled", offLimit: offLimit},
	musterv1.SetPowerRequest_REBOOT: {first: bmc.Shutdown, result: musterv1.Power_ON, limit: offLimit + 2*onLimit, logged: "asked to reboot",
		restarted: "rebooted", offLimit: shutdownLimit},
}

func (a action) restarts() bool { return a.restarted != "" }

// ActionOf is the action that consists of each command alone.
var ActionOf = map[bmc.Command]musterv1.SetPowerRequest_Action{
	bmc.On: musterv1.SetPowerRequest_ON, bmc.Shutdown: musterv1.SetPowerRequest_SHUTDOWN, bmc.Off: musterv1.SetPowerRequest_OFF,
}

// Logged returns how the change log words a command.
func Logged(command bmc.Command) string { return actions[ActionOf[command]].logged }

// A switching is one request to switch a machine.
type switching struct {
	*Service
	action
	caller auth.Caller
	req    *musterv1.SetPowerRequest
	// record is the one whose BMC is connected.
	record *musterv1.Instance
	bmc    *bmc.Connection
	// guard has the records as of the claim. A later write to them must not stop a cycle half way.
	guard   Guard
	claimed *musterv1.PowerCommand
	// willBootFromNetwork is set while the BMC has that setting from this request.
	willBootFromNetwork bool
	// mayHaveSent is set once the BMC may have taken the first command.
	mayHaveSent bool
}

// Set switches a machine's power, and waits until its BMC reports the result.
func (s *Service) Set(ctx context.Context, caller auth.Caller, req *musterv1.SetPowerRequest) (*musterv1.SetPowerResponse, error) {
	wait := waitLimit
	if req.Timeout != nil {
		wait = min(wait, req.Timeout.AsDuration())
	}
	if wait < 0 {
		return nil, refusal.OfField(refusal.Invalid, "timeout", "cannot be negative")
	}
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	waiting, stopWaiting := context.WithTimeout(ctx, wait)
	defer stopWaiting()

	sw, answer, err := s.begin(ctx, caller, req, nil)
	switch {
	case sw == nil:
		return answer, err
	case sw.restarts():
		return sw.runCycle(ctx, waiting)
	default:
		return sw.finish(ctx, waiting, sw.sendAlone(ctx, waiting))
	}
}

// Start is Set for a reboot or a cycle, but returns the command as soon as it is claimed, or nil for a preview.
// claimed is optional. It runs inside the transaction of the claim, and its error refuses the command.
func (s *Service) Start(ctx context.Context, caller auth.Caller, req *musterv1.SetPowerRequest,
	claimed func(*changelog.Tx, *musterv1.PowerCommand) error,
) (*musterv1.PowerCommand, error) {
	if !actions[req.Action].restarts() {
		return nil, refusal.OfField(refusal.Invalid, "action", "must be CYCLE or REBOOT")
	}
	limited, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	sw, _, err := s.begin(limited, caller, req, claimed)
	if sw == nil {
		return nil, err
	}
	s.cycles.Go(func() {
		ctx := context.WithoutCancel(ctx)
		failure := sw.cycle(ctx)
		waiting, stop := context.WithTimeout(ctx, waitLimit)
		defer stop()
		_, _ = sw.finish(ctx, waiting, failure) // it stores the result
	})
	return sw.claimed, nil
}

// begin makes every check, and claims the command. If there is nothing to send, it returns the answer instead.
func (s *Service) begin(ctx context.Context, caller auth.Caller, req *musterv1.SetPowerRequest,
	claimed func(*changelog.Tx, *musterv1.PowerCommand) error,
) (*switching, *musterv1.SetPowerResponse, error) {
	action, known := actions[req.Action]
	switch {
	case !known:
		return nil, nil, refusal.OfField(refusal.Invalid, "action", "must be ON, SHUTDOWN, OFF, CYCLE or REBOOT")
	case req.NetworkBoot && action.result != musterv1.Power_ON:
		return nil, nil, refusal.OfField(refusal.Invalid, "networkBoot", "needs the action ON, CYCLE or REBOOT")
	}
	sw := &switching{Service: s, action: action, caller: changelog.WithID(caller), req: req}
	earlier, err := sw.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	reading := sw.bmc.Reading
	unchanged := !action.restarts() && reading.State == action.result
	switch {
	case unchanged && req.NetworkBoot: // the setting would stay until the next start
		err = sw.refuse(errors.New("it is already on; to boot it from the network now, use a power cycle"))
	case unchanged && !req.ValidateOnly:
		sw.keepReading(ctx)
	case action.first == bmc.Shutdown && reading.State != musterv1.Power_OFF && reading.WhyNoShutdown != "":
		err = sw.refuse(fmt.Errorf("its BMC: %s; shut it down from its operating system, or cut its power", reading.WhyNoShutdown))
	case !req.ValidateOnly:
		err = sw.claim(ctx, earlier, claimed)
	}
	if err == nil && sw.claimed != nil {
		return sw, nil, nil
	}
	sw.bmc.Close()
	if err != nil {
		return nil, nil, err
	}
	return nil, sw.response(earlier, unchanged), nil
}

func (sw *switching) response(command *musterv1.PowerCommand, unchanged bool) *musterv1.SetPowerResponse {
	reading := sw.bmc.Reading
	return &musterv1.SetPowerResponse{
		Id: sw.record.Id, Name: sw.record.Name, Unchanged: unchanged, Command: command,
		Power: &musterv1.Power{State: reading.State, Source: musterv1.Power_BMC, ObserveTime: timestamppb.New(reading.Began)},
	}
}

func (sw *switching) refuse(cause error) error {
	return refusal.New(refusal.WrongState, "%s cannot be switched: %v", sw.record.Name, cause)
}
