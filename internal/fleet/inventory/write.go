package inventory

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Write commits the edits that decide returns, and returns the last one's record.
// decide runs in the ledger's single writer, and may run more than once.
func (inv *Inventory) Write(ctx context.Context, caller auth.Caller, validateOnly bool,
	decide func(*Index) ([]Edit, error),
) (*musterv1.Instance, error) {
	return changelog.Apply(ctx, inv.ledger, caller, validateOnly, func(tx *changelog.Tx) (*musterv1.Instance, error) {
		edits, err := decide(IndexOf(tx.Snapshot))
		if err != nil {
			return nil, err
		}
		return Plan(tx, edits...)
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
		old, err := ix.Target(caller, req)
		if err != nil {
			return nil, err
		}
		return decide(ix, old)
	})
}

// Target returns the record that a request is about, if it has the request's etag.
func (ix *Index) Target(caller auth.Caller, req Request) (*Record, error) {
	r, err := ix.Lookup(caller, req.GetRef())
	if err != nil {
		return nil, err
	}
	return r, r.checkEtag(req.GetEtag())
}

func (r *Record) checkEtag(etag string) error {
	if etag != "" && etag != r.Etag {
		return refusal.OfField(refusal.Stale, "etag",
			"%s has changed since it was read; get it again and repeat the change", r.Name)
	}
	return nil
}
