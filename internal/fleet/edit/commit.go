package edit

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cores"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/store"
)

// This file stores a plan: in one commit, or in several if the store limits their size.

// plansOutsideWriter is how often a large change is planned on a snapshot. If other writes keep changing its machines, it is
// then planned inside the ledger's single writer, where nothing can overtake it.
const plansOutsideWriter = 2

// ErrOvertaken refuses a step that another write has overtaken, after the first of several commits.
var ErrOvertaken = refusal.New(refusal.Stale, "another change got in the way; run this one again to complete it")

// WasOvertaken reports whether a step has been refused with ErrOvertaken.
func (p *Plan) WasOvertaken() bool {
	return slices.ContainsFunc(p.Steps, func(s *Step) bool { return errors.Is(s.Refusal, ErrOvertaken) })
}

var errOutdated = errors.New("the plan is outdated")

// begin plans a change, and makes its first commit. It returns the edits that did not fit into that.
func (s Service) begin(ctx context.Context, caller auth.Caller, req Request) (*Plan, inventory.SealedBatch, error) {
	for attempt := 0; req.Large && attempt < plansOutsideWriter; attempt++ {
		snapshot, err := s.Ledger.Read(ctx)
		if err != nil {
			return nil, nil, err
		}
		if attempt > 0 { // a request always reads the same snapshot
			snapshot = s.Ledger.Latest()
		}
		p, err := s.plan(ctx, snapshot, caller, req)
		if err != nil || len(p.batch) == 0 && !p.hasCompanions() || req.ValidateOnly {
			return p, nil, err
		}
		values := p.values()
		matters := func(r *inventory.Record) bool {
			return values.AreSharedBy(r) || req.IsOutdatedBy != nil && req.IsOutdatedBy(r)
		}
		batch, err := p.seal()
		if err != nil {
			return nil, nil, err
		}
		rest, err := changelog.Apply(ctx, s.Ledger, caller, false, func(tx *changelog.Tx) (inventory.SealedBatch, error) {
			if slices.ContainsFunc(inventory.IndexOf(tx.Snapshot).ChangedSince(p.Records), matters) {
				return nil, errOutdated
			}
			return p.writeFirst(tx, batch, s.Ledger.Limits())
		})
		if !errors.Is(err, errOutdated) {
			return p, rest, err
		}
	}

	type begun struct {
		plan *Plan
		rest inventory.SealedBatch
	}
	b, err := changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (b begun, err error) {
		b.plan, err = s.plan(ctx, tx.Snapshot, caller, req)
		if err == nil {
			b.rest, err = b.plan.seal()
		}
		if err == nil {
			b.rest, err = b.plan.writeFirst(tx, b.rest, s.Ledger.Limits())
		}
		if err == nil && b.plan.Refusal == nil && req.InCommit != nil {
			req.InCommit(tx)
		}
		return b, err
	})
	return b.plan, b.rest, err
}

// complete makes the other commits of a change that one commit of the store cannot hold. The change can no longer be planned
// again, so a step that another write overtakes is refused, and the others go on.
func (s Service) complete(ctx context.Context, p *Plan, rest inventory.SealedBatch) error {
	type commit struct{ rest, overtaken inventory.SealedBatch }
	var overtaken []*inventory.Sealed
	for len(rest) > 0 {
		batch := rest // the plan may still be running after a failure
		done, err := changelog.Apply(ctx, s.Ledger, p.Caller, false, func(tx *changelog.Tx) (c commit, err error) {
			c.rest, c.overtaken, err = p.write(tx, batch, true, s.Ledger.Limits())
			return c, err
		})
		if err != nil {
			return err
		}
		rest, overtaken = done.rest, append(overtaken, slices.Concat(done.overtaken...)...)
	}
	for _, sealed := range overtaken {
		p.stepOfSealed[sealed].Refusal = ErrOvertaken
	}
	if len(overtaken) > 0 {
		for _, step := range p.stepOfSealed {
			step.Edit, step.sealed = step.sealed.Open(), nil
		}
		p.Impact = p.sumUp()
	}
	return nil
}

// seal moves the edits that are to be written out of their steps, and into a batch. Step.Record still gives their results.
func (p *Plan) seal() (inventory.SealedBatch, error) {
	p.sealTime = time.Now()
	batch, err := cores.MapErr(p.batch, func(group []*inventory.Edit) (all []*inventory.Sealed, _ error) {
		for _, e := range group {
			sealed, err := p.Records.Seal(*e, len(p.Steps) == 1, p.Caller, p.sealTime)
			if err != nil {
				return nil, err
			}
			all = append(all, sealed)
		}
		return all, nil
	})
	if err != nil {
		return nil, err
	}
	p.stepOfSealed = make(map[*inventory.Sealed]*Step, len(batch))
	for i, group := range p.batch {
		for j, e := range group {
			step := p.stepOf[e]
			step.Edit, step.sealed = inventory.Edit{}, batch[i][j]
			p.stepOfSealed[step.sealed] = step
		}
	}
	p.batch, p.stepOf = nil, nil
	return batch, nil
}

// write adds edits to a commit, as long as the Nodes' reports would still give each of them the same verdict, and the
// addresses that were allocated for them are still free.
func (p *Plan) write(tx *changelog.Tx, batch inventory.SealedBatch, mayConflict bool, limits store.Limits,
) (rest, overtaken inventory.SealedBatch, _ error) {
	tx.Time = p.sealTime
	current := p.viewOf(tx.Snapshot)
	return inventory.Write(tx, batch, mayConflict, limits, func(sealed *inventory.Sealed, e inventory.Edit) bool {
		switch {
		case tx.Snapshot == p.Snapshot:
			return true
		case !p.areAddressesStillFree(tx.Snapshot, e.Next.GetId()):
			return false
		case p.options.Force:
			return true
		}
		step := *p.stepOfSealed[sealed]
		step.Edit = e
		return judge(current, &step).isNoWorseThan(step.verdict)
	})
}
