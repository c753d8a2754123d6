package power

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// Each step of a cycle has its own limit, so that a slow one leaves time to switch the machine on.
	offLimit, onLimit = 2 * time.Minute, time.Minute
	// shutdownLimit is for an operating system, which may take long to stop its services.
	shutdownLimit = 15 * time.Minute
	// minOffTime lets the power supply drain. IPMI demands the same of a BMC's own cycle.
	minOffTime = time.Second
	// onPatience is how long a machine may stay off after its BMC has accepted On.
	onPatience = 15 * time.Second
)

// A cycle and a reboot differ only in their first command, so here both are called a cycle.

// runCycle answers when the caller stops waiting, and lets the cycle go on.
func (sw *switching) runCycle(ctx, waiting context.Context) (*musterv1.SetPowerResponse, error) {
	sent, abandoned := make(chan error), make(chan struct{})
	sw.cycles.Go(func() {
		ctx := context.WithoutCancel(ctx)
		failure := sw.cycle(ctx)
		select {
		case sent <- failure:
		case <-abandoned:
			_, _ = sw.finish(ctx, waiting, failure) // it stores the result
		}
	})
	select {
	case failure := <-sent:
		return sw.finish(ctx, waiting, failure)
	case <-waiting.Done():
		close(abandoned)
		return nil, sw.unfinished(sw.claimed, "is still being "+sw.restarted+", and the daemon goes on with that")
	}
}

// AwaitCycles returns when no cycle is under way, or when ctx ends. Call it once no more requests can arrive.
func (s *Service) AwaitCycles(ctx context.Context) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.cycles.Wait()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// cycle is made of two commands, because a BMC's own cycle is not safe to repeat, and an IPMI client repeats a request
// whose answer is lost. Once the machine is off, nothing but its BMC can keep it from being switched on.
func (sw *switching) cycle(ctx context.Context) error {
	if err := sw.switchOff(ctx); err != nil {
		return err
	}
	// A BMC may have refused the setting while the machine was on, or have dropped it with the power.
	limited, cancel := context.WithTimeout(ctx, onLimit)
	defer cancel()
	bootErr := sw.setNetworkBoot(limited, limited)
	if err := sw.switchOnAgain(ctx); err != nil {
		return refusal.New(refusal.WrongState, "%[1]s is off, and could not be switched on again: %[2]v; run muster power %[1]s --on",
			sw.record.Name, err)
	}
	if bootErr != nil {
		return refusal.New(refusal.WrongState, "%s was %s, but is not set to boot from the network: %v",
			sw.record.Name, sw.restarted, OfBMC(bootErr))
	}
	return nil
}

func (sw *switching) switchOff(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sw.offLimit)
	defer cancel()
	// Only the first part of the time is for sending. The rest is for a machine that is slow to go off.
	patience, stop := context.WithTimeout(ctx, waitLimit)
	defer stop()
	// This comes first, so that a BMC which refuses it leaves the machine running.
	if err := sw.setNetworkBoot(ctx, patience); err != nil && !errors.Is(err, bmc.ErrInPOST) {
		return sw.refuse(OfBMC(err))
	}
	if sw.bmc.Reading.State == musterv1.Power_OFF {
		return nil
	}
	if err := sw.sendFirst(ctx, patience, sw.first, musterv1.Power_OFF); err != nil {
		return err
	}
	if err := sw.awaitOff(ctx); err != nil {
		return err
	}
	sw.keepReading(ctx)
	time.Sleep(minOffTime)
	return nil
}

// awaitOff renews the claim meanwhile. So the claim can be short, and soon shows that its daemon has stopped.
func (sw *switching) awaitOff(ctx context.Context) error {
	const renewAfter = 30 * time.Second
	isOff, renewedAt := false, sw.claimed.SinceTime.AsTime()
	repeatUntil(ctx, func() bool {
		if time.Since(renewedAt) > renewAfter {
			renewedAt = time.Now()
			renewed := proto.CloneOf(sw.claimed)
			renewed.ExpireTime = timestamppb.New(renewedAt.Add(sw.limit + storeLimit))
			sw.storeCommand(ctx, sw.record.Id, renewed)
		}
		isOff = sw.shows(ctx, musterv1.Power_OFF)
		return isOff || sw.isReplaced(sw.Ledger.Latest())
	})
	switch {
	case sw.isReplaced(sw.Ledger.Latest()): // switching it on could undo a later command
		return refusal.New(refusal.WrongState, "%[1]s got another command while it was being %[2]s; check it with muster power %[1]s",
			sw.record.Name, sw.restarted)
	case !isOff:
		return refusal.New(refusal.WrongState, "%[1]s was not %[2]s: %[3]v after the command, its BMC has not reported "+
			"that it is off. If it goes off later, run muster power %[1]s --on", sw.record.Name, sw.restarted, sw.offLimit)
	default:
		return nil
	}
}

func (sw *switching) isReplaced(s *ledger.Snapshot) bool {
	return commands.Get(s, sw.record.Id).GetId() != sw.claimed.Id
}

// switchOnAgain repeats its command for as long as the machine stays off, whatever the BMC has answered.
func (sw *switching) switchOnAgain(ctx context.Context) error {
	withLimit := context.WithTimeout
	if sw.withOnLimit != nil {
		withLimit = sw.withOnLimit
	}
	ctx, cancel := withLimit(ctx, onLimit)
	defer cancel()
	var failure error
	var acceptedAt time.Time
	repeatUntil(ctx, func() bool {
		readErr := sw.bmc.Read(ctx)
		if ctx.Err() != nil && failure != nil {
			return true
		}
		if err := sw.guard.CheckReading(sw.record, sw.bmc.Reading); err != nil {
			failure = err
			return false
		}
		state, accepted := sw.bmc.Reading.State, !acceptedAt.IsZero()
		// Some BMCs say PoweringOn, or nothing at all, while their machine tests itself.
		if state == musterv1.Power_ON || accepted && (readErr != nil || state != musterv1.Power_OFF) {
			failure = nil
			return true
		}
		if accepted && time.Since(acceptedAt) < onPatience {
			return false
		}
		err := sw.bmc.Send(ctx, bmc.On)
		if err == nil {
			acceptedAt, failure = time.Now(), errors.New("its BMC accepts the command, and the machine stays off")
		} else if failure == nil || ctx.Err() == nil { // the BMC's own words say more than the timeout
			failure = OfBMC(err)
		}
		return false
	})
	return failure
}
