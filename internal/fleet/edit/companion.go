package edit

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/store"
)

// A Companion is a write of something other than a record, which is a part of the same change.
type Companion struct {
	// Effect says what it does, for the digest.
	Effect string
	// Write checks it once more, and adds it to a commit. The snapshot shows all that comes before it in the change.
	Write func(*changelog.Tx) error
}

func (p *Plan) hasCompanions() bool { return p.Refusal == nil && len(p.Before)+len(p.After) > 0 }

// writeFirst fills a change's first commit. A store that limits its commits gets a plan with companions only in later ones.
func (p *Plan) writeFirst(tx *changelog.Tx, batch inventory.SealedBatch, limits store.Limits) (inventory.SealedBatch, error) {
	if p.Refusal != nil || p.hasCompanions() && limits != (store.Limits{}) {
		return batch, nil //nolint:nilerr // a refusal is a part of the answer
	}
	tx.Time = p.sealTime
	if err := writeAll(tx, p.Before); err != nil {
		return nil, err
	}
	rest, overtaken, err := p.write(tx, batch, false, limits)
	switch {
	case err != nil:
		return nil, err
	case len(overtaken) > 0:
		return nil, errOutdated
	default:
		return rest, writeAll(tx, p.After)
	}
}

func writeAll(tx *changelog.Tx, companions []Companion) error {
	for _, c := range companions {
		if err := tx.Advance(); err != nil {
			return err
		}
		if err := c.Write(tx); err != nil { // it has passed in the plan
			return fmt.Errorf("%w: %w", errOutdated, err)
		}
	}
	return nil
}

// commitEach gives each companion a commit of its own, and stops at one that another write has overtaken.
func (s Service) commitEach(ctx context.Context, p *Plan, companions []Companion) error {
	for _, c := range companions {
		_, err := changelog.Apply(ctx, s.Ledger, p.Caller, false, func(tx *changelog.Tx) (nothing struct{}, _ error) {
			tx.Time = p.sealTime
			return nothing, c.Write(tx)
		})
		if _, isRefused := errors.AsType[*refusal.Error](err); isRefused {
			return refusal.New(refusal.Stale, "%v (%v)", ErrOvertaken, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
