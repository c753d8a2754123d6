package power

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The pause between two readings doubles from the first of these to the second.
const firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second

// repeatUntil calls done at least once, and then again after each pause until ctx ends.
func repeatUntil(ctx context.Context, done func() bool) bool {
	for pause := firstPause; !done(); pause = min(2*pause, longestPause) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
	return true
}

func mayHaveRun(sendErr error) bool {
	return sendErr == nil || errors.Is(sendErr, bmc.ErrUnanswered) || errors.Is(sendErr, bmc.ErrPressUnanswered)
}

// sendAlone sends an action that is only one command.
func (sw *switching) sendAlone(ctx, waiting context.Context) error {
	if err := sw.setNetworkBoot(ctx, waiting); err != nil {
		return sw.refuse(OfBMC(err))
	}
	return sw.sendFirst(ctx, waiting, sw.first, sw.result)
}

// setNetworkBoot does nothing unless the request asks for it. It waits for a busy BMC for as long as patience lasts.
func (sw *switching) setNetworkBoot(ctx, patience context.Context) (err error) {
	if !sw.req.NetworkBoot {
		return nil
	}
	repeatUntil(patience, func() bool {
		err = sw.bmc.BootFromNetwork(ctx)
		lastsUntilOff := errors.Is(err, bmc.ErrInPOST) && sw.bmc.Reading.State != musterv1.Power_OFF
		return !errors.Is(err, bmc.ErrBusy) || lastsUntilOff
	})
	sw.willBootFromNetwork = err == nil
	return err
}

// sendFirst sends the first command of an action, and returns nil if the BMC may have taken it. It repeats the command
// only while the BMC says that it is busy, patience lasts, and the checks still pass.
func (sw *switching) sendFirst(ctx, patience context.Context, command bmc.Command, result musterv1.Power_State) (err error) {
	repeatUntil(patience, func() bool {
		if err != nil {
			reached := sw.shows(ctx, result)
			if _, err = sw.check(sw.Ledger.Latest(), nodes.LastReport); err != nil || reached {
				sw.mayHaveSent = reached
				return true
			}
		}
		sendErr := sw.bmc.Send(ctx, command)
		// Some BMCs refuse a command for a state that the machine has just reached.
		if mayHaveRun(sendErr) || sw.shows(ctx, result) {
			sw.mayHaveSent = true
			return true
		}
		err = sw.refuse(OfBMC(sendErr))
		return !errors.Is(sendErr, bmc.ErrBusy)
	})
	return err
}

// shows takes a reading, and reports whether it is from the machine's own BMC and has a state.
func (sw *switching) shows(ctx context.Context, state musterv1.Power_State) bool {
	return sw.bmc.Read(ctx) == nil && sw.guard.CheckReading(sw.record, sw.bmc.Reading) == nil && sw.bmc.Reading.State == state
}

// keepReading stores the last reading, unless the record has been given another BMC or UUID meanwhile.
func (sw *switching) keepReading(ctx context.Context) {
	r := inventory.IndexOf(sw.Ledger.Latest()).First(record.ByID.Of(record.Fold(sw.record.Id)), inventory.All)
	if r != nil && proto.Equal(r.Bmc, sw.record.Bmc) && proto.Equal(r.Hardware, sw.record.Hardware) {
		sw.Keep(ctx, sw.caller, r.Instance, sw.bmc.Reading)
	}
}

// finish follows the last command, and failure is what came of that. For as long as the caller is waiting, it looks for
// the result. It then ends the claim and the connection.
func (sw *switching) finish(ctx, waiting context.Context, failure error) (*musterv1.SetPowerResponse, error) {
	defer sw.bmc.Close()
	state, problem := musterv1.PowerCommand_WAITING, ""
	switch {
	case failure != nil:
		if refused, ok := errors.AsType[*refusal.Error](failure); ok && sw.willBootFromNetwork {
			failure = refusal.New(refused.Kind, "%v. The machine is still set to boot from the network at its next start; "+
				"if it must not, clear that in its BMC", failure)
		}
		state, problem = musterv1.PowerCommand_FAILED, failure.Error()
	case repeatUntil(waiting, func() bool { return sw.shows(waiting, sw.result) }):
		sw.keepReading(ctx)
		state = musterv1.PowerCommand_DONE
	}
	command := withState(sw.claimed, state, time.Now(), problem)
	sw.storeCommand(ctx, sw.record.Id, command, func(tx *changelog.Tx) {
		if failure != nil && sw.req.NetworkBoot && !sw.isReplaced(tx.Snapshot) {
			install.Withdraw(tx, sw.record.Id, time.Now())
		}
		if failure != nil && !sw.mayHaveSent {
			nodes.CancelDeparture(tx, sw.record, command.Id)
		}
	})
	switch state {
	case musterv1.PowerCommand_FAILED:
		return nil, failure
	case musterv1.PowerCommand_WAITING:
		return nil, sw.unfinished(command, "has been sent the command, and its BMC has not yet reported that it is "+
			strings.ToLower(sw.result.String()))
	default:
		return sw.response(command, false), nil
	}
}

func (sw *switching) unfinished(command *musterv1.PowerCommand, progress string) error {
	message := fmt.Sprintf("%[1]s %[2]s; check again with muster power %[1]s", sw.record.Name, progress)
	return &refusal.Error{Kind: refusal.Unfinished, Message: message, Detail: command}
}
