package inventory

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ReportPower records that a machine is on or off. Only a change is stored.
func (inv *Inventory) ReportPower(ctx context.Context, caller auth.Caller, req *musterv1.ReportPowerRequest) (*musterv1.Instance, error) {
	if req.State < musterv1.Power_ON || req.State > musterv1.Power_UNKNOWN {
		return nil, refusal.OfField(refusal.Invalid, "state", "must be ON, OFF or UNKNOWN")
	}
	return inv.change(ctx, caller, req, req.Etag, func(_ *index, old *record) (edit, error) {
		next := proto.CloneOf(old.Instance)
		if old.Power.GetState() != req.State || old.Power.Source == musterv1.Power_BMC { // a reading lapses, and a report does not
			next.Power = &musterv1.Power{State: req.State, Source: musterv1.Power_REPORTED}
		}
		return edit{musterv1.HistoryEntry_POWER, old, next}, nil
	})
}

// CheckPower says whether a machine is on: by a fresh reading from its BMC, else by a report.
func (inv *Inventory) CheckPower(ctx context.Context, caller auth.Caller, prober *bmc.Prober, req *musterv1.CheckPowerRequest) (*musterv1.CheckPowerResponse, error) {
	in, err := inv.Get(ctx, caller, &musterv1.GetInstanceRequest{Ref: req.Ref})
	if err != nil {
		return nil, err
	}
	answer := &musterv1.CheckPowerResponse{Id: in.Id, Name: in.Name, Power: &musterv1.Power{State: musterv1.Power_UNKNOWN}}
	if in.Power.GetSource() == musterv1.Power_REPORTED {
		answer.Power = in.Power
	}
	if in.Bmc.GetCredentials() == "" || in.State != active { // a retired machine's BMC address may have an heir
		if req.Wait && in.Bmc != nil {
			answer.Problem = fmt.Sprintf("the BMC of %s is not asked, since only that of an active record with bmc.credentials is", in.Name)
		}
		return answer, nil
	}

	known := in.Hardware.GetSystemUuid()
	if given, ok := parseUUID(req.SystemUuid); ok && uuidIdentity(known) == "" {
		known = given.String()
	}
	// A stored reading may have been taken for a caller that knew no UUID.
	storedCounts := in.Power.GetSource() == musterv1.Power_BMC && known == in.Hardware.GetSystemUuid()
	reading := judge(known, prober.Latest(ctx, bmc.Question{
		Record:        in,
		IsMachineUUID: matcherOfUUID(in),
		Wait:          req.Wait,
		Keep: func(ctx context.Context, reading bmc.Reading) error {
			return inv.keepReading(ctx, in, judge(known, reading))
		},
	}))
	if reading.Problem != "" {
		answer.Problem = fmt.Sprintf("the BMC of %s: %s", in.Name, reading.Problem)
	}
	if !reading.Began.IsZero() {
		answer.ReadingAge = durationpb.New(time.Since(reading.Began))
	}
	switch stored := in.Power.GetObserveTime().AsTime(); {
	case reading.State != 0:
		answer.Power = &musterv1.Power{State: reading.State, Source: musterv1.Power_BMC, ObserveTime: timestamppb.New(reading.Began)}
		if in.Power.GetState() == reading.State {
			answer.Power.ObserveTime = in.Power.ObserveTime
		}
	case reading.Problem != "":
		// A report stands. A machine that is unplugged takes its BMC with it.
	case storedCounts && time.Since(stored).Abs() < bmc.Fresh && stored.After(in.UpdateTime.AsTime()):
		answer.Power = in.Power // another replica has just asked
	default:
		answer.Power = &musterv1.Power{State: musterv1.Power_UNKNOWN} // the BMC is about to have its say
	}
	return answer, nil
}

// matcherOfUUID recognises the record's UUID, or is nil if the record has none. A Node's UUID never chooses among
// a BMC's systems, since a Node could then have another machine's state stored in its record.
func matcherOfUUID(in *musterv1.Instance) func(string) bool {
	own := uuidIdentity(in.Hardware.GetSystemUuid())
	if own == "" {
		return nil
	}
	return func(uuid string) bool { return uuidIdentity(uuid) == own }
}

// judge voids a reading from another machine's BMC.
func judge(known string, reading bmc.Reading) bmc.Reading {
	contradicts := func(uuid string) bool {
		return otherUUID(&musterv1.Hardware{SystemUuid: known}, &musterv1.Hardware{SystemUuid: uuid})
	}
	if len(reading.UUIDs) == 0 || slices.ContainsFunc(reading.UUIDs, func(uuid string) bool { return !contradicts(uuid) }) {
		return reading
	}
	given, _ := parseUUID(reading.UUIDs[0])
	return bmc.Reading{Began: reading.Began, Problem: fmt.Sprintf(
		"it is the wrong BMC, since its machine has the UUID %s and not %s; correct bmc.url or hardware.systemUuid", given, known)}
}

// keepReading stores a change of state, unless the record has moved on since the BMC was asked.
func (inv *Inventory) keepReading(ctx context.Context, asked *musterv1.Instance, reading bmc.Reading) error {
	decide := func(ix *index) ([]edit, error) {
		old, state := ix.first(byID, fold(asked.Id), nil), reading.State
		if old == nil || old.Etag != asked.Etag || !proto.Equal(old.Power, asked.Power) {
			return nil, nil
		}
		if state == 0 && old.Power.GetSource() == musterv1.Power_BMC {
			state = musterv1.Power_UNKNOWN
		}
		if state == 0 || state == old.Power.GetState() {
			return nil, nil
		}
		next := proto.CloneOf(old.Instance)
		next.Power = &musterv1.Power{State: state, Source: musterv1.Power_BMC}
		return []edit{{musterv1.HistoryEntry_POWER, old, next}}, nil
	}
	// Most readings change nothing, and need not wait for a turn to write.
	if edits, _ := decide(indexOf(inv.ledger.Latest())); len(edits) == 0 {
		return nil
	}
	_, err := inv.writeAll(ctx, auth.Caller{Name: token.BMCActor}, new(musterv1.ReportPowerRequest), decide)
	return err
}
