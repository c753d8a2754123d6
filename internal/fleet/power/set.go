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
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// waitLimit leaves time to answer within the minute that a request has.
const waitLimit = 45 * time.Second

// An action is what a caller may ask for.
type action struct {
	first  bmc.Command
	result musterv1.Power_State
	// limit is the longest that its command can be RUNNING.
	limit time.Duration
	// logged is how the change log words it.
	logged string
}

var actions = map[musterv1.SetPowerRequest_Action]action{
	musterv1.SetPowerRequest_ON:       {bmc.On, musterv1.Power_ON, waitLimit, "asked to switch on"},
	musterv1.SetPowerRequest_SHUTDOWN: {bmc.Shutdown, musterv1.Power_OFF, waitLimit, "asked to shut down"},
	musterv1.SetPowerRequest_OFF:      {bmc.Off, musterv1.Power_OFF, waitLimit, "asked to cut the power of"},
	musterv1.SetPowerRequest_CYCLE:    {bmc.Off, musterv1.Power_ON, offLimit + 2*onLimit, "asked to power-cycle"},
}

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
}

// Set switches a machine's power, and waits until its BMC reports the result.
func (s *Service) Set(ctx context.Context, caller auth.Caller, req *musterv1.SetPowerRequest) (*musterv1.SetPowerResponse, error) {
	action, known := actions[req.Action]
	wait := waitLimit
	if req.Timeout != nil {
		wait = min(wait, req.Timeout.AsDuration())
	}
	switch {
	case !known:
		return nil, refusal.OfField(refusal.Invalid, "action", "must be ON, SHUTDOWN, OFF or CYCLE")
	case req.NetworkBoot && action.result != musterv1.Power_ON:
		return nil, refusal.OfField(refusal.Invalid, "networkBoot", "needs the action ON or CYCLE")
	case wait < 0:
		return nil, refusal.OfField(refusal.Invalid, "timeout", "cannot be negative")
	}
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	waiting, stopWaiting := context.WithTimeout(ctx, wait)
	defer stopWaiting()

	sw := &switching{Service: s, action: action, caller: changelog.WithID(caller), req: req}
	earlier, err := sw.connect(ctx)
	if err != nil {
		return nil, err
	}
	isCycle := req.Action == musterv1.SetPowerRequest_CYCLE
	unchanged := !isCycle && sw.bmc.Reading.State == action.result
	switch {
	case unchanged && req.NetworkBoot: // the setting would stay until the next start
		err = sw.refuse(errors.New("it is already on; to boot it from the network now, use a power cycle"))
	case unchanged && !req.ValidateOnly:
		sw.keepReading(ctx)
	case !unchanged && action.first == bmc.Shutdown && sw.bmc.Reading.WhyNoShutdown != "":
		err = sw.refuse(fmt.Errorf("its BMC: %s; shut it down from its operating system, or cut its power",
			sw.bmc.Reading.WhyNoShutdown))
	case !req.ValidateOnly:
		err = sw.claim(ctx, earlier)
	}
	switch {
	case err != nil:
		sw.bmc.Close()
		return nil, err
	case sw.claimed == nil:
		sw.bmc.Close()
		return sw.response(earlier, unchanged), nil
	case isCycle:
		return sw.runCycle(ctx, waiting)
	default:
		return sw.finish(ctx, waiting, sw.sendAlone(ctx, waiting))
	}
}

// connect makes every check, and takes the first reading. It returns the machine's latest command from before that.
func (sw *switching) connect(ctx context.Context) (*musterv1.PowerCommand, error) {
	snapshot, err := sw.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	r, err := sw.check(snapshot)
	if err != nil {
		return nil, err
	}
	if sw.req.NetworkBoot {
		if err := install.CheckProfile(snapshot, r); err != nil {
			return nil, err
		}
	}
	sw.record = r.Instance
	now := time.Now()
	earlier, whyBusy := latestCommand(snapshot, r.Id, now), WhyBusy(snapshot, r.Id, now)
	// A daemon may have stopped in the middle of a cycle. Whoever switches that machine on only completes it.
	mayComplete := sw.first == bmc.On && earlier.GetAction() == musterv1.SetPowerRequest_CYCLE &&
		now.Sub(earlier.SinceTime.AsTime()) > onPatience
	if whyBusy != "" && !mayComplete {
		return nil, sw.refuse(fmt.Errorf("%s; wait for its result", whyBusy))
	}
	sw.bmc, err = sw.Prober.Connect(ctx, sw.record)
	if err != nil {
		return nil, sw.refuse(OfBMC(err))
	}
	_, err = sw.check(snapshot)
	if err == nil && whyBusy != "" && sw.bmc.Reading.State != musterv1.Power_OFF {
		err = sw.refuse(fmt.Errorf("%s; wait for its result", whyBusy))
	}
	if err != nil {
		sw.bmc.Close()
		return nil, err
	}
	return earlier, nil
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

func (sw *switching) guardOf(s *ledger.Snapshot) Guard {
	return Guard{Records: inventory.IndexOf(s), Prober: sw.Prober, Caller: sw.caller, AllowMissingUUID: sw.req.Force}
}

// check returns the record, if its machine may be switched. Once the BMC is connected, it checks the last reading too.
func (sw *switching) check(s *ledger.Snapshot) (*inventory.Record, error) {
	guard := sw.guardOf(s)
	r, err := guard.Records.Target(sw.caller, sw.req.Ref, sw.req.Etag)
	if err != nil {
		return nil, err
	}
	if err := sw.caller.CheckOwns(r.Name, r.Cluster); err != nil {
		return nil, err
	}
	if sw.bmc != nil && r.Etag != sw.record.Etag {
		return nil, refusal.New(refusal.Stale, "the record of %s has just changed; check it, and try again", sw.record.Name)
	}
	err = guard.CheckRecord(r.Instance)
	if err == nil && sw.bmc != nil {
		err = guard.CheckReading(r.Instance, sw.bmc.Reading)
	}
	if err != nil {
		return nil, refusal.New(refusal.WrongState, "%s cannot be switched: %v", r.Name, err)
	}
	switch {
	case sw.req.Force:
		return r, nil
	case sw.first == bmc.On && sw.req.NetworkBoot:
		return r, install.NewView(s, sw.caller, time.Now()).CheckIsIdle(r)
	case sw.first == bmc.On:
		return r, nil
	}
	if why := nodes.NewView(s, sw.caller, time.Now()).WhyMayHaveWork(r.Instance); why != "" {
		return nil, refusal.New(refusal.WrongState, "%s may have work on it: %s. To switch it off anyway, use force (--force)", r.Name, why)
	}
	return r, nil
}

// claim takes the right to switch the machine, and puts the action into the change log before anything is sent. It makes
// the checks once more in that same commit. Nothing that follows depends on the store.
func (sw *switching) claim(ctx context.Context, earlier *musterv1.PowerCommand) error {
	type result struct {
		guard   Guard
		command *musterv1.PowerCommand
	}
	won, err := changelog.Apply(ctx, sw.Ledger, sw.caller, false, func(tx *changelog.Tx) (result, error) {
		r, err := sw.check(tx.Snapshot)
		if err != nil {
			return result{}, err
		}
		now := time.Now()
		// Even if that command has ended, it has outdated this request's reading.
		if c := latestCommand(tx.Snapshot, r.Id, now); c != nil && c.Id != earlier.GetId() {
			return result{}, sw.refuse(fmt.Errorf("%s has just %s it; wait for that command's result", c.Actor, actions[c.Action].logged))
		}
		item := r.Mention(sw.logged)
		if sw.req.NetworkBoot {
			item.Changes = append(item.Changes, &musterv1.FieldChange{Field: "networkBoot", NewValue: "true"})
		}
		if sw.req.Force {
			item.Changes = append(item.Changes, &musterv1.FieldChange{Field: "force", NewValue: "true"})
		}
		tx.Log(item)
		if sw.req.NetworkBoot {
			err = install.Ask(tx, r, sw.req.Force, now)
		}
		return result{sw.guardOf(tx.Snapshot), Claim(tx, r.Id, sw.req.Action, now, sw.limit+storeLimit)}, err
	})
	sw.guard, sw.claimed = won.guard, won.command
	return err
}
