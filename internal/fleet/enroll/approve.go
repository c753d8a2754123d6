package enroll

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Approve puts a pending machine into service. Doing it again changes nothing.
func (s Service) Approve(ctx context.Context, caller auth.Caller, req *musterv1.ApproveInstanceRequest) (*musterv1.Instance, error) {
	if req.Name != "" && req.Replaces != "" {
		return nil, refusal.OfField(refusal.Invalid, "name", "cannot be set together with replaces, whose record keeps its name; remove one of them")
	}
	return inventory.New(s.Ledger).Change(ctx, caller, req, func(ix *inventory.Index, old *inventory.Record) (_ []inventory.Edit, err error) {
		renames := req.Name != "" && record.FoldName(req.Name) != old.Name
		if old.Retired() || old.Active() && (renames || req.Replaces != "") {
			return nil, refusal.New(refusal.WrongState, "%s is not pending; use set or reinstate", old.Describe())
		}
		if req.Replaces != "" {
			return replaceBoard(ix, caller, old, req.Replaces)
		}

		e := old.Edit(musterv1.HistoryEntry_APPROVE)
		if renames {
			e.Next.Name = req.Name
		}
		e.Next, err = record.NormalizeOver(old.Instance, e.Next)
		if err != nil {
			return nil, err
		}
		e.Next.State = record.Active
		return []inventory.Edit{e}, ix.CheckRename(caller, old, e.Next)
	})
}

// replaceBoard moves a pending record's hardware to an active record, and purges the pending one. The Node is not affected.
func replaceBoard(ix *inventory.Index, caller auth.Caller, board *inventory.Record, ref string) ([]inventory.Edit, error) {
	old, err := ix.Lookup(caller, ref)
	if err != nil {
		return nil, err
	}
	if !old.Active() {
		return nil, refusal.OfField(refusal.WrongState, "replaces",
			"%s is not active; name the record that is to stay, and reinstate it first if it is retired", old.Describe())
	}
	if !inventory.SharedWith(board.Cluster).Has(old) {
		return nil, refusal.OfField(refusal.WrongState, "replaces",
			"%s is in the cluster %s, but the machine enrolled in %s; correct one of them", old.Name, old.Cluster, board.Cluster)
	}
	e := old.Edit(musterv1.HistoryEntry_APPROVE)
	e.Next.Hardware = board.Hardware
	return []inventory.Edit{{Old: board}, e}, nil
}
