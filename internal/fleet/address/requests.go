package address

import (
	"cmp"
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
	var isPaused bool
	definition, err := changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.AddressPool, error) {
		definition, paused, err := PlanPut(tx, given, req.StartPaused)
		isPaused = paused
		return definition, err
	})
	if err != nil {
		return nil, err
	}
	return s.describePool(caller, definition, isPaused), nil
}

// PlanPut is Table.PlanPut, and has the clusters claim their addresses again if the pool grows.
func PlanPut(tx *changelog.Tx, given *musterv1.AddressPool, startPaused bool) (_ *musterv1.AddressPool, isPaused bool, _ error) {
	definition, err := Table.PlanPut(tx, given)
	if err != nil {
		return nil, false, err
	}
	old, state := catalogOf(tx.Snapshot).byName[definition.Name], stateOf(tx.Snapshot, definition.Name)
	if old == nil && startPaused {
		setPaused(tx, definition.Name, state, true)
	}
	if newPool(definition).hasGrownFrom(old) {
		row := roundsOf(tx.Snapshot).next()
		state.Round = row.Latest
		tx.Put(roundsBucket, roundsKey, row)
		tx.Put(poolStates.Bucket, definition.Name, state)
	}
	return definition, state.Paused, nil
}

// stateOf returns a copy of a pool's state.
func stateOf(s *ledger.Snapshot, name string) *stored.AddressPool {
	return proto.CloneOf(cmp.Or(poolStates.Get(s, name), new(stored.AddressPool)))
}

// GetPool returns one pool.
func (s Service) GetPool(ctx context.Context, caller auth.Caller, req *musterv1.GetAddressPoolRequest) (*musterv1.AddressPool, error) {
	definition, err := Table.Get(ctx, s.Ledger, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	return s.describePool(caller, definition, stateOf(s.Ledger.Latest(), definition.Name).Paused), nil
}

// ListPools returns a page of pools.
func (s Service) ListPools(ctx context.Context, caller auth.Caller, req *musterv1.ListAddressPoolsRequest) (*musterv1.ListAddressPoolsResponse, error) {
	narrowed, err := caller.Narrow(req.Cluster)
	if err != nil {
		return nil, err
	}
	definitions, next, err := Table.List(ctx, s.Ledger, narrowed, req)
	if err != nil {
		return nil, err
	}
	snapshot := s.Ledger.Latest()
	var listed []*pool
	for _, definition := range definitions {
		listed = append(listed, newPool(definition))
	}
	return &musterv1.ListAddressPoolsResponse{AddressPools: describePools(snapshot, caller, listed, s.Now()), NextPageToken: next}, nil
}

// Summaries returns the name, the pause and the status of each pool that a caller sees.
func (s Service) Summaries(caller auth.Caller) []*musterv1.AddressPool {
	snapshot := s.Ledger.Latest()
	seen := slices.DeleteFunc(slices.Clone(catalogOf(snapshot).all), func(p *pool) bool { return !Table.Sees(caller, p.AddressPool) })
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

// describePool makes the answer of a request about one pool. With validateOnly, the ledger does not show the pause.
func (s Service) describePool(caller auth.Caller, definition *musterv1.AddressPool, isPaused bool) *musterv1.AddressPool {
	p := describePools(s.Ledger.Latest(), caller, []*pool{newPool(definition)}, s.Now())[0]
	p.Paused = isPaused
	return p
}

// describePools returns the pools with their fields that are output only.
func describePools(s *ledger.Snapshot, caller auth.Caller, some []*pool, now time.Time) (described []*musterv1.AddressPool) {
	taken := occupiedInPools(s, some)
	isHidden := func(cluster string) bool { return !caller.Owns(cluster) && cluster != allClusters }
	for _, each := range some {
		p := proto.CloneOf(each.AddressPool)
		p.Paused, p.Status = poolStates.Get(s, p.Name).GetPaused(), each.status(s, taken, now)
		p.Clusters = slices.DeleteFunc(p.Clusters, isHidden)
		p.Status.AwaitedClusters = slices.DeleteFunc(p.Status.AwaitedClusters, isHidden)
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
	definition, err := changelog.Apply(ctx, s.Ledger, caller, validateOnly, func(tx *changelog.Tx) (*musterv1.AddressPool, error) {
		definition, err := FindToPause(tx.Snapshot, caller, name)
		if err != nil {
			return nil, err
		}
		if state := stateOf(tx.Snapshot, name); state.Paused != paused {
			setPaused(tx, name, state, paused)
			tx.Put(poolStates.Bucket, name, state)
		}
		return definition, nil
	})
	if err != nil {
		return nil, err
	}
	return s.describePool(caller, definition, paused), nil
}

// FindToPause returns a pool's definition, if the caller may pause and resume it.
func FindToPause(s *ledger.Snapshot, caller auth.Caller, name string) (*musterv1.AddressPool, error) {
	definition, err := Table.Find(s, caller, name)
	if err == nil && slices.ContainsFunc(definition.Clusters, func(cluster string) bool { return !caller.Owns(cluster) }) {
		return nil, refusal.New(refusal.Forbidden, "other clusters share the address pool %s, and %s is confined to %s; "+
			"ask for a grant that is not confined", name, caller.Describe(), caller.Clusters)
	}
	return definition, err
}

// setPaused changes a state and logs that. The caller stores the state.
func setPaused(tx *changelog.Tx, name string, state *stored.AddressPool, paused bool) {
	action := "resumed"
	if paused {
		action = "paused"
	}
	state.Paused, state.Restored = paused, false
	tx.Log(&musterv1.ChangeItem{Kind: Table.Noun, Action: action, Name: name})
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
