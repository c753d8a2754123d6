package inventory

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Retire marks a machine as gone. Doing it again changes nothing.
func (inv *Inventory) Retire(ctx context.Context, caller auth.Caller, req *musterv1.RetireInstanceRequest) (*musterv1.Instance, error) {
	return inv.Change(ctx, caller, req, func(_ *Index, old *Record) ([]Edit, error) {
		if old.State == record.Pending {
			return nil, refusal.New(refusal.WrongState, "%s was never approved; purge it instead", old.Name)
		}
		return []Edit{Retirement(old)}, nil
	})
}

// Retirement returns the edit that retires a record.
func Retirement(old *Record) Edit {
	e := old.Edit(musterv1.HistoryEntry_RETIRE)
	e.Next.State = record.Retired
	return e
}

// Reinstate returns a retired machine to service, if what it held is still free.
func (inv *Inventory) Reinstate(ctx context.Context, caller auth.Caller, req *musterv1.ReinstateInstanceRequest) (*musterv1.Instance, error) {
	return inv.Change(ctx, caller, req, func(_ *Index, old *Record) ([]Edit, error) {
		if old.State == record.Pending {
			return nil, refusal.New(refusal.WrongState, "%s is pending, not retired; approve it instead", old.Name)
		}
		e := old.Edit(musterv1.HistoryEntry_REINSTATE)
		e.Next.State, e.Next.RetireTime = record.Active, nil
		return []Edit{e}, nil
	})
}

// Purge erases a retired or pending record, with its history.
func (inv *Inventory) Purge(ctx context.Context, caller auth.Caller, req *musterv1.PurgeInstanceRequest) (*musterv1.Instance, error) {
	return inv.Change(ctx, caller, req, func(_ *Index, old *Record) ([]Edit, error) {
		if old.State == record.Active {
			return nil, refusal.New(refusal.WrongState, "%s is active; retire it first", old.Describe())
		}
		return []Edit{{Old: old}}, nil
	})
}
