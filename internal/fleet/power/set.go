package power

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// waitLimit leaves time to answer within the minute that a request has.
	waitLimit = 45 * time.Second
	// cycleLimit is longer, because a cycle that gives up half way leaves the machine off.
	cycleLimit = 3 * time.Minute
	// The pause between two readings doubles from the first of these to the second.
	firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
)

// Logged is how the change log words each command.
var Logged = map[bmc.Command]string{
	bmc.On: "asked to switch on", bmc.Shutdown: "asked to shut down", bmc.Off: "asked to cut the power of",
}

// firstCommand is what each action begins with.
var firstCommand = map[musterv1.SetPowerRequest_Action]bmc.Command{
	musterv1.SetPowerRequest_ON:       bmc.On,
	musterv1.SetPowerRequest_SHUTDOWN: bmc.Shutdown,
	musterv1.SetPowerRequest_OFF:      bmc.Off,
	musterv1.SetPowerRequest_CYCLE:    bmc.Off,
}

// Result returns the state that a command leads to.
func Result(command bmc.Command) musterv1.Power_State {
	if command == bmc.On {
		return musterv1.Power_ON
	}
	return musterv1.Power_OFF
}

// A switching is one request to switch a machine.
type switching struct {
	*Service
	caller auth.Caller
	req    *musterv1.SetPowerRequest
	// record is the one whose BMC is connected.
	record *musterv1.Instance
	bmc    *bmc.Connection
	// willBootFromNetwork is set once the BMC has taken that setting.
	willBootFromNetwork bool
}

// Set switches a machine's power, and waits until its BMC reports the result.
func (s *Service) Set(ctx context.Context, caller auth.Caller, req *musterv1.SetPowerRequest) (*musterv1.SetPowerResponse, error) {
	command, known := firstCommand[req.Action]
	isCycle := req.Action == musterv1.SetPowerRequest_CYCLE
	switch {
	case !known:
		return nil, refusal.OfField(refusal.Invalid, "action", "must be ON, SHUTDOWN, OFF or CYCLE")
	case req.NetworkBoot && command != bmc.On && !isCycle:
		return nil, refusal.OfField(refusal.Invalid, "networkBoot", "needs the action ON or CYCLE")
	}
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	sw := &switching{Service: s, caller: changelog.WithID(caller), req: req}
	r, err := sw.check(snapshot, command)
	if err != nil {
		return nil, err
	}
	sw.record = r.Instance
	sw.bmc, err = s.Prober.Connect(ctx, sw.record)
	if err != nil {
		return nil, sw.refuse(OfBMC(err))
	}
	defer sw.bmc.Close()
	if _, err := sw.check(snapshot, command); err != nil {
		return nil, err
	}

	unchanged := !isCycle && sw.bmc.Reading.State == Result(command)
	switch {
	case unchanged && req.NetworkBoot: // the setting would lie in wait for the next restart
		return nil, sw.refuse(errors.New("it is already on; to boot it from the network now, use a power cycle"))
	case req.ValidateOnly:
	case unchanged:
		s.Keep(ctx, sw.caller, sw.record, sw.bmc.Reading)
	case isCycle:
		err = sw.cycle(ctx)
	default:
		err = sw.reach(ctx, command)
	}
	if err != nil {
		return nil, err
	}
	reading := sw.bmc.Reading
	return &musterv1.SetPowerResponse{
		Id: r.Id, Name: r.Name, Unchanged: unchanged,
		Power: &musterv1.Power{State: reading.State, Source: musterv1.Power_BMC, ObserveTime: timestamppb.New(reading.Began)},
	}, nil
}

func (sw *switching) refuse(cause error) error {
	return refusal.New(refusal.WrongState, "%s cannot be switched: %v", sw.record.Name, cause)
}

// check returns the record, if a command may be sent to its machine. Once the BMC is connected, it checks the last
// reading too.
func (sw *switching) check(s *ledger.Snapshot, command bmc.Command) (*inventory.Record, error) {
	records := inventory.IndexOf(s)
	r, err := records.Target(sw.caller, sw.req.Ref, sw.req.Etag)
	if err != nil {
		return nil, err
	}
	if err := sw.caller.CheckOwns(r.Name, r.Cluster); err != nil {
		return nil, err
	}
	if sw.bmc != nil && r.Etag != sw.record.Etag {
		return nil, refusal.New(refusal.Stale, "the record of %s has just changed; check it, and try again", sw.record.Name)
	}
	guard := Guard{Records: records, Prober: sw.Prober, Caller: sw.caller, AllowMissingUUID: sw.req.Force}
	err = guard.CheckRecord(r.Instance)
	if err == nil && sw.bmc != nil {
		err = guard.CheckReading(r.Instance, sw.bmc.Reading)
	}
	if err != nil {
		return nil, refusal.New(refusal.WrongState, "%s cannot be switched: %v", r.Name, err)
	}
	if command == bmc.On || sw.req.Force {
		return r, nil
	}
	if why := nodes.NewView(s, sw.caller, time.Now()).WhyMayHaveWork(r.Instance); why != "" {
		return nil, refusal.New(refusal.WrongState, "%s may have work on it: %s. To switch it off anyway, use force (--force)", r.Name, why)
	}
	return r, nil
}

// cycle is made of two commands, because a BMC's own cycle is not safe to repeat, and an IPMI client repeats a request
// whose answer is lost. It goes on when the caller hangs up.
func (sw *switching) cycle(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cycleLimit)
	defer cancel()
	if sw.bmc.Reading.State == musterv1.Power_OFF {
		return sw.reach(ctx, bmc.On)
	}
	if err := sw.reach(ctx, bmc.Off); err != nil {
		return err
	}
	if err := sw.reach(ctx, bmc.On); err != nil {
		return refusal.New(refusal.Unfinished, "%s was switched off, and may have stayed off: %v", sw.record.Name, err)
	}
	return nil
}

// reach sends a command, and waits for its result.
func (sw *switching) reach(ctx context.Context, command bmc.Command) error {
	if err := sw.announce(ctx, command); err != nil {
		return err
	}
	// In a cycle this comes before the off, so that a BMC which refuses it leaves the machine running.
	if sw.req.NetworkBoot && !sw.willBootFromNetwork {
		if err := sw.bmc.BootFromNetwork(ctx); err != nil {
			return sw.refuse(OfBMC(err))
		}
		sw.willBootFromNetwork = true
	}
	err := sw.sendAndWait(ctx, command)
	if refused, ok := errors.AsType[*refusal.Error](err); ok && sw.willBootFromNetwork {
		return refusal.New(refused.Kind, "%v. The machine is still set to boot from the network at its next start; "+
			"if it must not, clear that in its BMC", err)
	}
	return err
}

// sendAndWait repeats the command only while the BMC says that it is busy.
func (sw *switching) sendAndWait(ctx context.Context, command bmc.Command) error {
	sendErr := sw.bmc.Send(ctx, command)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		// Some BMCs refuse a command for a state that the machine has just reached, so an error is followed by a reading too.
		err := sw.readAgain(ctx)
		mayHaveRun := sendErr == nil || errors.Is(sendErr, bmc.ErrUnanswered)
		switch {
		case err == nil && sw.bmc.Reading.State == Result(command):
			sw.record = sw.Keep(ctx, sw.caller, sw.record, sw.bmc.Reading)
			return nil
		case !mayHaveRun && (err != nil || !errors.Is(sendErr, bmc.ErrBusy)):
			return sw.refuse(OfBMC(sendErr))
		}
		select {
		case <-ctx.Done():
			if !mayHaveRun {
				return sw.refuse(OfBMC(sendErr))
			}
			return sw.unfinished(command, sendErr)
		case <-time.After(pause):
		}
		if !mayHaveRun {
			if _, err := sw.check(sw.Ledger.Latest(), command); err != nil {
				return err
			}
			sendErr = sw.bmc.Send(ctx, command)
		}
	}
}

// announce puts a command into the change log before it is sent. It makes the checks once more in that
// same commit, so that no write can come between them and the entry.
func (sw *switching) announce(ctx context.Context, command bmc.Command) error {
	_, err := changelog.Apply(ctx, sw.Ledger, sw.caller, false, func(tx *changelog.Tx) (*inventory.Record, error) {
		r, err := sw.check(tx.Snapshot, command)
		if err != nil {
			return nil, err
		}
		item := r.Mention(Logged[command])
		if sw.req.NetworkBoot && !sw.willBootFromNetwork {
			item.Changes = append(item.Changes, &musterv1.FieldChange{Field: "networkBoot", NewValue: "true"})
		}
		if sw.req.Force {
			item.Changes = append(item.Changes, &musterv1.FieldChange{Field: "force", NewValue: "true"})
		}
		tx.Log(item)
		return r, nil
	})
	return err
}

func (sw *switching) readAgain(ctx context.Context) error {
	if err := sw.bmc.Read(ctx); err != nil {
		return err
	}
	guard := Guard{Records: inventory.IndexOf(sw.Ledger.Latest()), Caller: sw.caller, AllowMissingUUID: sw.req.Force}
	return guard.CheckReading(sw.record, sw.bmc.Reading)
}

func (sw *switching) unfinished(command bmc.Command, sendErr error) error {
	answer := "has accepted the command"
	if sendErr != nil {
		answer = "did not answer the command"
	}
	return refusal.New(refusal.Unfinished, "the BMC of %[1]s %[2]s, and has not yet reported that the machine is %[3]s; "+
		"check again with muster power %[1]s", sw.record.Name, answer, strings.ToLower(Result(command).String()))
}
