package pool

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An answer is what came of asking a member's BMC. Use it only through verify.
type answer struct {
	began time.Time
	// connection is nil if the BMC may not be switched, or has failed.
	connection *bmc.Connection
	err        error
	// readOnlyState is what a BMC that may not be switched says.
	readOnlyState musterv1.Power_State
}

func (a *answer) close() {
	if a.connection != nil {
		a.connection.Close()
	}
}

// A reading is a machine's power state, from a BMC that has proved to be its own. With a problem, there is no state.
type reading struct {
	began   time.Time
	state   musterv1.Power_State
	problem string
}

func (r reading) isOff() bool { return r.state == musterv1.Power_OFF }

func (s Service) guard(snapshot *ledger.Snapshot, caller auth.Caller) power.Guard {
	return power.Guard{Records: inventory.IndexOf(snapshot), Prober: s.Prober, Caller: caller}
}

// askBMC connects to a member's BMC and reads it. The caller must close the answer.
func (s Service) askBMC(ctx context.Context, caller auth.Caller, r *inventory.Record) *answer {
	a := &answer{began: s.Now()}
	powers := &power.Service{Ledger: s.Ledger, Prober: s.Prober, Log: s.Log}
	guard := s.guard(s.Ledger.Latest(), caller)
	if a.err = guard.CheckRecord(r.Instance); a.err != nil {
		checked, _ := powers.Check(ctx, caller, &musterv1.CheckPowerRequest{Ref: r.Id, Wait: true})
		if checked.GetPower().GetSource() == musterv1.Power_BMC {
			a.readOnlyState = checked.Power.State
		}
		return a
	}
	a.connection, a.err = s.Prober.Connect(ctx, r.Instance)
	if a.err != nil {
		a.err = power.OfBMC(a.err)
	} else if guard.CheckReading(r.Instance, a.connection.Reading) == nil {
		powers.Keep(ctx, caller, r.Instance, a.connection.Reading)
	}
	return a
}

// verify checks an answer against the records of the commit that will act on it, and notes the result in the member.
func (g *group) verify(m *member, a *answer) reading {
	err := a.err
	if err == nil {
		err = g.guard.CheckRecord(m.Instance)
	}
	if err == nil {
		err = g.guard.CheckReading(m.Instance, a.connection.Reading)
	}
	r := reading{began: a.began}
	if err == nil {
		r.state = a.connection.Reading.State
	} else {
		r.problem = err.Error()
	}
	check := &stored.Check{Time: m.row.GetCheck().GetTime(), Etag: m.Etag, Problem: r.problem}
	if r.state == musterv1.Power_ON {
		check.ShutdownProblem = new(a.connection.Reading.WhyNoShutdown)
	}
	if g.isCheckDue(m) || !proto.Equal(check, m.row.Check) {
		check.Time = timestamppb.New(g.now)
		m.edit().Check = check
	}
	return r
}

// recheckAfter is the pause between two attempts to prove a BMC. One that has passed is not asked until it is needed.
const recheckAfter = time.Minute

func (g *group) isCheckDue(m *member) bool {
	last := m.row.GetCheck()
	switch {
	case last.GetEtag() != m.Etag:
		return true
	case last.Problem != "" || last.GetShutdownProblem() != "":
		return g.now.Sub(last.Time.AsTime()) >= recheckAfter
	default:
		return m.state() == serving && last.ShutdownProblem == nil
	}
}
