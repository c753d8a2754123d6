package inventory

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Retire marks a machine as gone. Doing it again changes nothing.
func (inv *Inventory) Retire(ctx context.Context, caller auth.Caller, req *musterv1.RetireInstanceRequest) (*musterv1.Instance, error) {
	return inv.change(ctx, caller, req, req.Etag, func(_ *index, old *record) (edit, error) {
		if old.State == pending {
			return edit{}, refusal.New(refusal.WrongState, "%s was never approved; purge it instead", old.Name)
		}
		next := proto.CloneOf(old.Instance)
		next.State = retired
		return edit{musterv1.HistoryEntry_RETIRE, old, next}, nil
	})
}

// Reinstate returns a retired machine to service, if what it held is still free.
func (inv *Inventory) Reinstate(ctx context.Context, caller auth.Caller, req *musterv1.ReinstateInstanceRequest) (*musterv1.Instance, error) {
	return inv.change(ctx, caller, req, req.Etag, func(_ *index, old *record) (edit, error) {
		if old.State == pending {
			return edit{}, refusal.New(refusal.WrongState, "%s is pending, not retired; approve it instead", old.Name)
		}
		next := proto.CloneOf(old.Instance)
		next.State, next.RetireTime = active, nil
		return edit{musterv1.HistoryEntry_REINSTATE, old, next}, nil
	})
}

// Purge erases a retired or pending record, with its history.
func (inv *Inventory) Purge(ctx context.Context, caller auth.Caller, req *musterv1.PurgeInstanceRequest) (*musterv1.Instance, error) {
	return inv.change(ctx, caller, req, req.Etag, func(_ *index, old *record) (edit, error) {
		if old.State == active {
			return edit{}, refusal.New(refusal.WrongState, "%s is active; retire it first", old.describe())
		}
		return edit{old: old}, nil
	})
}
