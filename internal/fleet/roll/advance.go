package roll

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// advanceLimit leaves time to answer within the minute that a request has. What is left over is done in the next call.
const advanceLimit = 45 * time.Second

// An advance is one call of Advance.
type advance struct {
	Service
	caller auth.Caller
	req    *musterv1.AdvanceRollRequest
}

// Advance makes each step that is due. If none is, it writes only once a minute, to show that the roll has a client.
func (s Service) Advance(ctx context.Context, caller auth.Caller, req *musterv1.AdvanceRollRequest) (*musterv1.Roll, error) {
	if _, err := s.Ledger.Read(ctx); err != nil {
		return nil, err
	}
	a := &advance{Service: s, caller: caller, req: req}
	before, err := a.open(s.Ledger.Latest())
	if err != nil {
		return nil, err
	}
	a.caller.Reason = cmp.Or(before.Reason, before.maintenanceReason())
	if before.state(before.now) != musterv1.Roll_DONE {
		if err := a.run(ctx, before.takenMachines()); err != nil {
			return nil, err
		}
	}
	d, err := a.open(s.Ledger.Latest())
	if err != nil {
		return nil, err
	}
	answer := d.describe(func(i int) bool { return d.States[i] == taken || d.Notes[i] != "" || d.States[i] != before.States[i] })
	for _, m := range answer.Machines {
		if r := d.byID(m.Id); m.State == musterv1.Roll_Machine_ACTING && d.plan.Action == musterv1.Roll_RUN && d.owns(r) {
			m.RunNow = d.nodes.WithNode(r.Instance)
		}
	}
	return answer, nil
}

func (a *advance) run(ctx context.Context, takenMachines []int) error {
	patience, cancel := context.WithTimeout(ctx, advanceLimit)
	defer cancel()
	if err := a.change(ctx, a.readRequest); err != nil {
		return err
	}
	var machines errgroup.Group
	for _, i := range takenMachines {
		machines.Go(func() error {
			if err := a.change(ctx, func(d *draft) { d.step(i) }); err != nil {
				return err
			}
			return a.act(ctx, patience, i)
		})
	}
	if err := machines.Wait(); err != nil {
		return err
	}
	for {
		isChanged, err := a.tryChange(ctx, (*draft).take)
		if err != nil || !isChanged || patience.Err() != nil {
			return err
		}
	}
}

func (a *advance) readRequest(d *draft) {
	if d.isAbandoned(d.now) {
		d.restartClocks(d.now)
	}
	if d.now.Sub(d.Seen).Abs() > seenInterval {
		d.Seen = d.now
	}
	if a.req.Pause && !d.IsPaused {
		d.IsPaused = true
		d.log("paused")
	}
	for _, result := range a.req.Results {
		d.takeResult(result)
	}
}

// open refuses a client that has lost the roll. Each commit calls it, so such a client makes no further step.
func (a *advance) open(snapshot *ledger.Snapshot) (*draft, error) {
	d, err := a.Service.open(snapshot, a.caller, a.req.Ref)
	if err == nil && d.Runner != a.req.Runner {
		return nil, refusal.New(refusal.Stale, "%s has taken the roll %s over; follow it with muster roll get %[2]s", d.Actor, d.plan.Name)
	}
	return d, err
}

func (a *advance) change(ctx context.Context, decide func(*draft)) error {
	_, err := a.tryChange(ctx, decide)
	return err
}

// tryChange stores what decide does to a draft, in one commit with the edit that it asks for. It first calls decide outside
// the writer, because most calls change nothing.
func (a *advance) tryChange(ctx context.Context, decide func(*draft)) (isChanged bool, _ error) {
	trial, err := a.open(a.Ledger.Latest())
	if err != nil {
		return false, err
	}
	decide(trial)
	if !trial.isChanged() {
		return false, nil
	}
	var d *draft
	_, err = a.Edits.Run(ctx, a.caller, edit.Request{
		AddSteps: func(p *edit.Plan) (err error) {
			if d, err = a.open(p.Snapshot); err != nil {
				return err
			}
			decide(d)
			if d.edit != nil {
				p.AddStep(*d.edit)
			}
			return nil
		},
		Check:    edit.RefuseWhole,
		InCommit: func(tx *changelog.Tx) { d.save(tx) },
	})
	return err == nil, err
}
