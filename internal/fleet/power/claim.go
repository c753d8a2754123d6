package power

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has the checks of a request to switch a machine, and the commit that makes them once more.

// connect makes every check, and takes the first reading. It returns the machine's latest command from before that.
func (sw *switching) connect(ctx context.Context) (*musterv1.PowerCommand, error) {
	snapshot, err := sw.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	r, err := sw.checkMachine(snapshot)
	if err != nil {
		return nil, err
	}
	sw.record = r.Instance
	proof := nodes.ProofFor(sw.req.ValidateOnly)
	if sw.needsIdleMachine() {
		if err := nodes.AwaitDrained(ctx, sw.Ledger, time.Now, r.Instance, proof); err != nil {
			return nil, err
		}
		snapshot = sw.Ledger.Latest()
	}
	if _, err := sw.check(snapshot, proof); err != nil {
		return nil, err
	}
	if sw.req.NetworkBoot {
		if err := install.CheckProfile(snapshot, r); err != nil {
			return nil, err
		}
	}
	now := time.Now()
	earlier, whyBusy := LatestCommand(snapshot, r.Id, now), WhyBusy(snapshot, r.Id, now)
	// A daemon may have stopped in the middle of a cycle. Whoever switches that machine on only completes it.
	mayComplete := sw.first == bmc.On && actions[earlier.GetAction()].restarts() && now.Sub(earlier.SinceTime.AsTime()) > onPatience
	if whyBusy != "" && !mayComplete {
		return nil, sw.refuse(fmt.Errorf("%s; wait for its result", whyBusy))
	}
	sw.bmc, err = sw.Prober.Connect(ctx, sw.record)
	if err != nil {
		return nil, sw.refuse(OfBMC(err))
	}
	_, err = sw.checkMachine(snapshot)
	if err == nil && whyBusy != "" && sw.bmc.Reading.State != musterv1.Power_OFF {
		err = sw.refuse(fmt.Errorf("%s; wait for its result", whyBusy))
	}
	if err != nil {
		sw.bmc.Close()
		return nil, err
	}
	return earlier, nil
}

func (sw *switching) guardOf(s *ledger.Snapshot) Guard {
	return Guard{Records: inventory.IndexOf(s), Prober: sw.Prober, Caller: sw.caller, AllowMissingUUID: sw.req.Force}
}

// checkMachine returns the record, if a command would reach its machine. Once the BMC is connected, it checks the last
// reading too.
func (sw *switching) checkMachine(s *ledger.Snapshot) (*inventory.Record, error) {
	r, err := findOwn(s, sw.caller, sw.req.Ref, sw.req.Etag)
	if err != nil {
		return nil, err
	}
	if sw.record != nil && (r.Id != sw.record.Id || r.Etag != sw.record.Etag) {
		return nil, refusal.New(refusal.Stale, "the record of %s has just changed; check it, and try again", sw.record.Name)
	}
	guard := sw.guardOf(s)
	err = guard.CheckRecord(r.Instance)
	if err == nil && sw.bmc != nil {
		err = guard.CheckReading(r.Instance, sw.bmc.Reading)
	}
	why := sw.whyRunsDaemon(nodes.NewView(s, sw.caller, time.Now()), r.Instance)
	if why != "" && sw.isRefusedForDaemonsMachine() {
		err = errors.New(why)
	}
	if err != nil {
		return nil, refusal.New(refusal.WrongState, "%s cannot be switched: %v", r.Name, err)
	}
	return r, nil
}

func (s *Service) whyRunsDaemon(reports *nodes.View, in *musterv1.Instance) string {
	for _, n := range reports.NodesOf(in) {
		if s.BootID != "" && n.GetBootId() == s.BootID {
			return "this daemon runs on it, and so could not switch it on again; " +
				"ask a replica on another machine, or stop or restart it from its operating system"
		}
	}
	return ""
}

// isRefusedForDaemonsMachine is true of a restart even with force, because that would end half way.
func (sw *switching) isRefusedForDaemonsMachine() bool {
	return sw.restarts() || sw.first != bmc.On && !sw.req.Force
}

func (sw *switching) needsIdleMachine() bool {
	return !sw.req.Force && (sw.first != bmc.On || sw.req.NetworkBoot)
}

// check returns the record, if its machine may be switched.
func (sw *switching) check(s *ledger.Snapshot, proof nodes.Proof) (*inventory.Record, error) {
	r, err := sw.checkMachine(s)
	switch {
	case err != nil || !sw.needsIdleMachine():
		return r, err
	case sw.first == bmc.On:
		return r, install.NewView(s, sw.caller, time.Now()).CheckIsIdle(r, proof)
	case sw.req.NetworkBoot:
		if err := install.NewView(s, sw.caller, time.Now()).CheckClusterSurvives(r); err != nil {
			return nil, err
		}
	}
	if why := nodes.NewView(s, sw.caller, time.Now()).WhyMayHaveWork(r.Instance, proof); why != "" {
		return nil, refusal.New(refusal.WrongState, "%s may have work on it: %s. To switch it off anyway, use force (--force)", r.Name, why)
	}
	return r, nil
}

// claim takes the right to switch the machine, and puts the action into the change log before anything is sent. It makes
// the checks once more in that same commit. Nothing that follows depends on the store.
func (sw *switching) claim(ctx context.Context, earlier *musterv1.PowerCommand,
	claimed func(*changelog.Tx, *musterv1.PowerCommand) error,
) error {
	type result struct {
		guard   Guard
		command *musterv1.PowerCommand
	}
	won, err := changelog.Apply(ctx, sw.Ledger, sw.caller, false, func(tx *changelog.Tx) (result, error) {
		r, err := sw.check(tx.Snapshot, nodes.FreshCheck)
		if err != nil {
			return result{}, err
		}
		now := time.Now()
		// Even if that command has ended, it has outdated this request's reading.
		if c := LatestCommand(tx.Snapshot, r.Id, now); c != nil && c.Id != earlier.GetId() {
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
			install.Ask(tx, r, sw.req.Force, now)
		}
		command := Claim(tx, r.Id, sw.req.Action, now, sw.limit+storeLimit)
		if sw.first != bmc.On {
			nodes.NoteDeparture(tx, r.Instance, command.Id, now.Add(commandLife))
		}
		if claimed != nil {
			err = claimed(tx, command)
		}
		return result{sw.guardOf(tx.Snapshot), command}, err
	})
	sw.guard, sw.claimed = won.guard, won.command
	return err
}
