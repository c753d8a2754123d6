package address

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// PutPool creates or replaces a pool.
func (s Service) PutPool(ctx context.Context, caller auth.Caller, req *musterv1.PutAddressPoolRequest) (*musterv1.AddressPool, error) {
	given, err := Table.ReadPut(req, req.Pool)
	if err != nil {
		return nil, err
	}
	p, err := changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*pool, error) {
		_, isNew := Table.Find(tx.Snapshot, caller, req.Ref)
		definition, err := Table.PlanPut(tx, given)
		if err != nil {
			return nil, err
		}
		p := newPool(tx.Snapshot, definition)
		if isNew != nil && req.StartPaused {
			setPaused(tx, p, true)
		}
		return p, nil
	})
	return s.describePool(caller, p, err)
}

// GetPool returns one pool.
func (s Service) GetPool(ctx context.Context, caller auth.Caller, req *musterv1.GetAddressPoolRequest) (*musterv1.AddressPool, error) {
	definition, err := Table.Get(ctx, s.Ledger, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	return s.describePool(caller, newPool(s.Ledger.Latest(), definition), nil)
}

// ListPools returns a page of pools.
func (s Service) ListPools(ctx context.Context, caller auth.Caller, req *musterv1.ListAddressPoolsRequest) (*musterv1.ListAddressPoolsResponse, error) {
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return nil, err
	}
	definitions, next, err := Table.List(ctx, s.Ledger, auth.Caller{Cluster: cluster}, req)
	if err != nil {
		return nil, err
	}
	snapshot := s.Ledger.Latest()
	var listed pools
	for _, definition := range definitions {
		listed = append(listed, newPool(snapshot, definition))
	}
	return &musterv1.ListAddressPoolsResponse{AddressPools: describePools(snapshot, caller, listed, s.Now()), NextPageToken: next}, nil
}

// Summaries returns the name, the pause and the status of each pool that a caller sees.
func (s Service) Summaries(caller auth.Caller) []*musterv1.AddressPool {
	snapshot := s.Ledger.Latest()
	seen := slices.DeleteFunc(loadPools(snapshot), func(p *pool) bool { return !Table.Sees(caller, p.AddressPool) })
	all := describePools(snapshot, caller, seen, s.Now())
	for i, p := range all {
		all[i] = &musterv1.AddressPool{Name: p.Name, Paused: p.Paused, Status: p.Status}
	}
	return all
}

// DeletePool deletes a pool that is not in use. Its released addresses are remembered, in case it is made again.
func (s Service) DeletePool(ctx context.Context, caller auth.Caller, req *musterv1.DeleteAddressPoolRequest) (*musterv1.AddressPool, error) {
	return Table.Delete(ctx, s.Ledger, caller, req)
}

// describePool makes the answer of a request about one pool, unless that has failed.
func (s Service) describePool(caller auth.Caller, p *pool, err error) (*musterv1.AddressPool, error) {
	if err != nil {
		return nil, err
	}
	return describePools(s.Ledger.Latest(), caller, pools{p}, s.Now())[0], nil
}

// describePools returns the pools with their fields that are output only.
func describePools(s *ledger.Snapshot, caller auth.Caller, some pools, now time.Time) (described []*musterv1.AddressPool) {
	ofMachines := machineAddresses(s, some)
	for _, each := range some {
		p := proto.CloneOf(each.AddressPool)
		p.Paused, p.Status = each.state.GetPaused(), each.status(indexOf(s), ofMachines, now)
		if caller.Cluster != "" {
			p.Clusters = slices.DeleteFunc(p.Clusters, func(name string) bool { return name != caller.Cluster && name != allClusters })
		}
		described = append(described, p)
	}
	return described
}

// Pause stops a pool from handing out addresses.
func (s Service) Pause(ctx context.Context, caller auth.Caller, req *musterv1.PauseAddressPoolRequest) (*musterv1.AddressPool, error) {
	return s.pause(ctx, caller, req.Ref, req.ValidateOnly, true)
}

// Resume ends a pause.
func (s Service) Resume(ctx context.Context, caller auth.Caller, req *musterv1.ResumeAddressPoolRequest) (*musterv1.AddressPool, error) {
	return s.pause(ctx, caller, req.Ref, req.ValidateOnly, false)
}

func (s Service) pause(ctx context.Context, caller auth.Caller, name string, validateOnly, paused bool) (*musterv1.AddressPool, error) {
	p, err := changelog.Apply(ctx, s.Ledger, caller, validateOnly, func(tx *changelog.Tx) (*pool, error) {
		definition, err := Table.Find(tx.Snapshot, caller, name)
		if err != nil {
			return nil, err
		}
		if caller.Cluster != "" && !slices.Equal(definition.Clusters, []string{caller.Cluster}) {
			return nil, refusal.New(refusal.Forbidden, "other clusters share the address pool %s, and the token %s is confined to %s; "+
				"use a token that is not confined", name, caller.Name, caller.Cluster)
		}
		p := newPool(tx.Snapshot, definition)
		setPaused(tx, p, paused)
		return p, nil
	})
	return s.describePool(caller, p, err)
}

func setPaused(tx *changelog.Tx, p *pool, paused bool) {
	if p.state.GetPaused() == paused {
		return
	}
	action := "resumed"
	if paused {
		action = "paused"
	}
	p.state = &stored.AddressPool{Paused: paused}
	tx.Put(poolStates.Bucket, p.Name, p.state)
	tx.Log(&musterv1.ChangeItem{Kind: Table.Noun, Action: action, Name: p.Name})
}

// PauseAll returns the ops that pause every pool of a snapshot. A restore
// needs them, because the backup lacks the addresses that were handed out after it.
func PauseAll(s *ledger.Snapshot) (ops []store.Op, _ error) {
	for name := range Table.All(s) {
		op, err := poolStates.Put(name, &stored.AddressPool{Paused: true, Restored: true})
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}
