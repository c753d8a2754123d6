package inventory

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Write commits the edits that decide returns, and returns the last one's record.
// decide runs in the ledger's single writer, and may run more than once.
func (inv *Inventory) Write(ctx context.Context, caller auth.Caller, validateOnly bool,
	decide func(*Index) ([]Edit, error),
) (*musterv1.Instance, error) {
	return ledger.Apply(ctx, inv.ledger, validateOnly, func(s *ledger.Snapshot) (*musterv1.Instance, []store.Op, error) {
		edits, err := decide(IndexOf(s))
		if err != nil {
			return nil, nil, err
		}
		return IndexOf(s).Plan(caller, edits...)
	})
}

// A Request is about one record that exists.
type Request interface {
	GetRef() string
	GetEtag() string
	GetValidateOnly() bool
}

// Change is Write for a Request. It finds the record, and checks the etag.
func (inv *Inventory) Change(ctx context.Context, caller auth.Caller, req Request,
	decide func(*Index, *Record) ([]Edit, error),
) (*musterv1.Instance, error) {
	return inv.Write(ctx, caller, req.GetValidateOnly(), func(ix *Index) ([]Edit, error) {
		old, err := ix.Lookup(caller, req.GetRef())
		if err != nil {
			return nil, err
		}
		if err := old.checkEtag(req.GetEtag()); err != nil {
			return nil, err
		}
		return decide(ix, old)
	})
}

func (r *Record) checkEtag(etag string) error {
	if etag != "" && etag != r.Etag {
		return refusal.OfField(refusal.Stale, "etag",
			"%s has changed since it was read; get it again and repeat the change", r.Name)
	}
	return nil
}
