package pool

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Put creates or replaces a pool.
func (s Service) Put(ctx context.Context, caller auth.Caller, req *musterv1.PutMachinePoolRequest) (*musterv1.MachinePool, error) {
	pool, err := Table.Put(ctx, s.Ledger, caller, req, req.Pool)
	if err != nil {
		return nil, err
	}
	return s.load(s.Ledger.Latest(), caller, pool).describe(), nil
}

// Get returns one pool.
func (s Service) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetMachinePoolRequest) (*musterv1.MachinePool, error) {
	pool, err := Table.Get(ctx, s.Ledger, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	return s.load(s.Ledger.Latest(), caller, pool).describe(), nil
}

// List returns a page of pools.
func (s Service) List(ctx context.Context, caller auth.Caller, req *musterv1.ListMachinePoolsRequest) (*musterv1.ListMachinePoolsResponse, error) {
	caller, err := caller.Narrow(req.Cluster)
	if err != nil {
		return nil, err
	}
	pools, next, err := Table.List(ctx, s.Ledger, caller, req)
	if err != nil {
		return nil, err
	}
	snapshot := s.Ledger.Latest()
	for i, pool := range pools {
		pools[i] = s.load(snapshot, caller, pool).describe()
	}
	return &musterv1.ListMachinePoolsResponse{MachinePools: pools, NextPageToken: next, MayScale: caller.MayScale}, nil
}

// Delete deletes a pool that has no members.
func (s Service) Delete(ctx context.Context, caller auth.Caller, req *musterv1.DeleteMachinePoolRequest) (*musterv1.MachinePool, error) {
	return Table.Delete(ctx, s.Ledger, caller, req)
}

// ListMembers returns a page of the live records that name a pool. Those that are not members say why.
func (s Service) ListMembers(ctx context.Context, caller auth.Caller, req *musterv1.ListPoolMembersRequest) (*musterv1.ListPoolMembersResponse, error) {
	if _, err := Table.Get(ctx, s.Ledger, caller, req.Ref); err != nil {
		return nil, err
	}
	query := "members of " + req.Ref
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}
	snapshot := s.Ledger.Latest()
	rest := inventory.VisibleTo(caller).Where(func(r *inventory.Record) bool { return r.Live() && r.Name >= start.Name })
	records := sortedByName(inventory.IndexOf(snapshot).Find(record.ByPool.Of(req.Ref), rest))

	list, view := new(musterv1.ListPoolMembersResponse), s.View(snapshot, caller)
	if len(records) > size {
		list.NextPageToken = page.Cursor{Name: records[size].Name}.Token(query)
		records = records[:size]
	}
	for _, r := range records {
		list.Members = append(list.Members, view.describe(r.Instance))
	}
	return list, nil
}

// Pause stops a pool from switching machines and from deleting their Nodes.
func (s Service) Pause(ctx context.Context, caller auth.Caller, req *musterv1.PauseMachinePoolRequest) (*musterv1.MachinePool, error) {
	return update(ctx, s, caller, req.Ref, req.ValidateOnly, func(g *group) (*musterv1.MachinePool, error) {
		if !g.row.GetPaused() {
			g.edit().Paused = true
			g.logAction("paused")
		}
		return g.describe(), nil
	})
}

// Resume ends a pause, and forgets the starts that have failed.
func (s Service) Resume(ctx context.Context, caller auth.Caller, req *musterv1.ResumeMachinePoolRequest) (*musterv1.MachinePool, error) {
	return update(ctx, s, caller, req.Ref, req.ValidateOnly, func(g *group) (*musterv1.MachinePool, error) {
		if g.row.GetPaused() || g.row.GetFailures() > 0 {
			g.edit().Paused = false
			g.edit().Failures = 0
			g.logAction("resumed")
		}
		return g.describe(), nil
	})
}

func (g *group) logAction(action string) {
	g.tx.Log(&musterv1.ChangeItem{Kind: Table.Noun, Action: action, Name: g.pool.Name, Cluster: g.pool.Cluster})
}

// PauseAll returns the ops that pause every pool of a snapshot. A restore
// needs them, because the backup may lack a maintenance or a pause.
func PauseAll(s *ledger.Snapshot) (ops []store.Op, _ error) {
	for name := range Table.All(s) {
		row := poolStates.Get(s, name)
		state := editable[*stored.Pool]{row, row}
		state.edit().Paused = true
		op, err := poolStates.Put(name, state.row)
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}
