// Package power knows whether machines are on, from their BMCs or from what hooks report, and switches them.
//
// A command is sent once, in answer to a request. Nothing here enforces a stored power state.
package power

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Service is safe for concurrent use.
type Service struct {
	Ledger *ledger.Ledger
	Prober *bmc.Prober
	Log    *slog.Logger
	// BootID is that of the machine on which this replica runs.
	BootID string

	cycles sync.WaitGroup
	// withOnLimit is optional. A test sets it in place of context.WithTimeout, so that it need not wait for onLimit.
	withOnLimit func(context.Context, time.Duration) (context.Context, context.CancelFunc)
}

// Report records that a machine is on or off. Only a change is stored.
func (s *Service) Report(ctx context.Context, caller auth.Caller, req *musterv1.ReportPowerRequest) (*musterv1.Instance, error) {
	if req.State < musterv1.Power_ON || req.State > musterv1.Power_UNKNOWN {
		return nil, refusal.OfField(refusal.Invalid, "state", "must be ON, OFF or UNKNOWN")
	}
	caller.Automatic = true
	return changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Instance, error) {
		old, err := inventory.IndexOf(tx.Snapshot).Target(caller, req.Ref, req.Etag)
		if err != nil {
			return nil, err
		}
		power := old.Power
		// A report replaces a BMC's reading of the same state, because a reading expires and a report does not.
		if power.GetState() != req.State || power.Source == musterv1.Power_BMC {
			power = &musterv1.Power{State: req.State, Source: musterv1.Power_REPORTED}
		}
		return inventory.WritePower(tx, old, power)
	})
}

// Check says whether a machine is on: by a fresh reading from its BMC, or else by a report.
// It gives no fence while the BMC says that the machine is on.
func (s *Service) Check(ctx context.Context, caller auth.Caller, req *musterv1.CheckPowerRequest) (*musterv1.CheckPowerResponse, error) {
	in, err := inventory.New(s.Ledger).Get(ctx, caller, &musterv1.GetInstanceRequest{Ref: req.Ref})
	if err != nil {
		return nil, err
	}
	answer := &musterv1.CheckPowerResponse{Id: in.Id, Name: in.Name, Power: &musterv1.Power{State: musterv1.Power_UNKNOWN}}
	answer.Fence = nodes.NewView(s.Ledger.Latest(), caller, time.Now()).FenceIn(in, req.NotReadyTime)
	if in.Power.GetSource() == musterv1.Power_REPORTED {
		answer.Power = in.Power
	}
	if reason := whyNotProbed(in); reason != "" {
		if req.Wait && in.Bmc != nil {
			answer.Problem = reason
		}
		answer.Command = LatestCommand(s.Ledger.Latest(), in.Id, time.Now())
		return answer, nil
	}

	// If the record has no UUID, the BMC's answer is compared with the Node's UUID instead.
	uuid := in.Hardware.GetSystemUuid()
	if nodeUUID, ok := smbios.FormatUUID(req.SystemUuid); ok && smbios.UUIDKey(uuid) == "" {
		uuid = nodeUUID
	}
	reading := s.read(ctx, in, uuid, req.Wait)
	answer.BmcUuid, answer.Command = machineUUID(uuid, reading), s.settleCommand(ctx, in.Id, reading)
	if reading.Problem != "" {
		answer.Problem = fmt.Sprintf("the BMC of %s: %s", in.Name, reading.Problem)
	}
	if !reading.Began.IsZero() {
		answer.ReadingAge = durationpb.New(time.Since(reading.Began))
	}
	switch {
	case reading.State != 0:
		answer.Power = &musterv1.Power{State: reading.State, Source: musterv1.Power_BMC, ObserveTime: timestamppb.New(reading.Began)}
		if in.Power.GetState() == reading.State {
			answer.Power.ObserveTime = in.Power.ObserveTime
		}
	case reading.Problem != "":
		// A report still counts: when a machine is unplugged, its BMC stops answering too.
	case hasFreshReading(in) && uuid == in.Hardware.GetSystemUuid():
		// Another replica has just asked the BMC. It may not have known the Node's UUID, hence the second condition.
		answer.Power = in.Power
	default:
		answer.Power = &musterv1.Power{State: musterv1.Power_UNKNOWN} // a probe is under way
		// The last reading holds a fence back until there is a new one.
		if fields.IsOnByBMC(in.Power) {
			answer.Fence = nil
		}
	}
	if fields.IsOnByBMC(answer.Power) {
		answer.Fence = nil
	}
	return answer, nil
}

func whyNotProbed(in *musterv1.Instance) string {
	switch {
	case in.State != record.Active:
		return fmt.Sprintf("%s is not active, so its BMC is not asked: the address may have been given to another machine", in.Name)
	case in.Bmc.GetCredentials() == "":
		return fmt.Sprintf("%[1]s has no BMC credentials. Set them with: muster set %[1]s --bmc-credentials NAME", in.Name)
	}
	return ""
}

func hasFreshReading(in *musterv1.Instance) bool {
	observed := in.Power.GetObserveTime().AsTime()
	return in.Power.GetSource() == musterv1.Power_BMC && time.Since(observed).Abs() < bmc.Fresh &&
		observed.After(in.UpdateTime.AsTime())
}

// read returns the BMC's latest reading. If that starts a probe, it stores the probe's result.
func (s *Service) read(ctx context.Context, in *musterv1.Instance, uuid string, wait bool) bmc.Reading {
	latest, started := s.Prober.Latest(ctx, in, wait)
	keep := func() {
		if reading, ok := <-started; ok {
			s.Keep(ctx, auth.Caller{Name: token.BMCActor}, in, rejectWrongBMC(uuid, reading))
		}
	}
	if len(started) > 0 {
		keep() // a caller that has waited for the probe finds its result in the record
	} else if started != nil {
		go keep()
	}
	return rejectWrongBMC(uuid, latest)
}

// rejectWrongBMC turns a reading from another machine's BMC into a problem.
func rejectWrongBMC(uuid string, reading bmc.Reading) bmc.Reading {
	fits := func(reported string) bool { return !smbios.DifferentUUIDs(uuid, reported) }
	if len(reading.UUIDs) == 0 || slices.ContainsFunc(reading.UUIDs, fits) {
		return reading
	}
	reported, _ := smbios.FormatUUID(reading.UUIDs[0])
	reading.State = 0
	reading.Problem = fmt.Sprintf("it is the wrong BMC, since its machine has the UUID %s and not %s; "+
		"correct bmc.url or hardware.systemUuid", reported, uuid)
	if reading.UUIDIsOfBMC {
		reading.Problem = "over IPMI it gives a GUID of its own instead of the machine's UUID, as Supermicro's do, " +
			"so nothing shows that it is this machine's BMC; use redfish:// in bmc.url"
	}
	return reading
}

// machineUUID returns the UUID that a BMC gives for its machine. If that is the known one, it is spelled the same.
func machineUUID(known string, reading bmc.Reading) string {
	isKnown := func(reported string) bool { return smbios.UUIDKey(reported) == smbios.UUIDKey(known) }
	switch {
	case len(reading.UUIDs) == 0 || smbios.UUIDKey(reading.UUIDs[0]) == "" || reading.UUIDIsOfBMC:
		return ""
	case known != "" && slices.ContainsFunc(reading.UUIDs, isKnown):
		return known
	default:
		uuid, _ := smbios.FormatUUID(reading.UUIDs[0])
		return uuid
	}
}

// Keep stores a change of state, unless the record has changed since the BMC was asked. The reading must be from the
// record's own BMC. Keep returns the record as it is then, and goes on even if ctx ends. The history names the cause.
func (s *Service) Keep(ctx context.Context, cause auth.Caller, asked *musterv1.Instance, reading bmc.Reading) *musterv1.Instance {
	// decide returns nil if there is nothing to store.
	decide := func(ix *inventory.Index) (*inventory.Record, *musterv1.Power) {
		old, state := ix.First(record.ByID.Of(record.Fold(asked.Id)), inventory.All), reading.State
		if old == nil || old.Etag != asked.Etag || !proto.Equal(old.Power, asked.Power) {
			return nil, nil
		}
		if state == 0 && old.Power.GetSource() == musterv1.Power_BMC {
			state = musterv1.Power_UNKNOWN
		}
		if state == 0 || state == old.Power.GetState() {
			return nil, nil
		}
		return old, &musterv1.Power{State: state, Source: musterv1.Power_BMC}
	}
	// Most readings change nothing, and need not wait for a turn to write.
	if old, _ := decide(inventory.IndexOf(s.Ledger.Latest())); old == nil {
		return asked
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeLimit)
	defer cancel()
	actor := auth.Caller{Name: cause.Name, Reason: cause.Reason, Automatic: true}
	stored, err := changelog.Apply(ctx, s.Ledger, actor, false, func(tx *changelog.Tx) (*musterv1.Instance, error) {
		old, power := decide(inventory.IndexOf(tx.Snapshot))
		if old == nil {
			return nil, nil
		}
		return inventory.WritePower(tx, old, power)
	})
	if err != nil {
		s.Log.Warn("a BMC's reading was not stored", "instance", asked.Name, "error", err)
	}
	return cmp.Or(stored, asked)
}
