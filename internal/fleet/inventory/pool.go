package inventory

import (
	"cmp"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// This file has what a write of a record must know about machine pools. Their rules are in the package pool.

// MemberStates is the bucket with each pool member's state, under its record's id. The write that takes a machine out
// of its pool deletes that state, so that it cannot apply again if the machine returns.
const MemberStates store.Bucket = "pool-members"

// MembersOf selects the records that can be members of a cluster's pools.
func MembersOf(cluster string) Selection {
	return UsableBy(cluster).Where(func(r *Record) bool { return r.Active() && r.Cluster == cluster })
}

func (e Edit) oldPool() string {
	if e.Old == nil {
		return ""
	}
	return e.Old.Pool
}

// changesPool includes a change of cluster, because a record is a member only of a pool of its own cluster.
func (e Edit) changesPool() bool {
	return e.Next.Pool != e.oldPool() || e.Next.Pool != "" && e.Next.Cluster != e.Old.Cluster
}

// PoolRoles may put a machine in a pool.
var PoolRoles = []string{auth.Admin, auth.Operator, auth.Deployer}

func (e Edit) checkMayChangePool(caller auth.Caller) error {
	if !e.changesPool() || caller.Seeding {
		return nil
	}
	mayLeave := e.oldPool() == "" || caller.Grants.HaveIn(e.Old.Cluster, PoolRoles...)
	if mayLeave && caller.Grants.HaveIn(e.Next.Cluster, PoolRoles...) {
		return nil
	}
	return refusal.OfField(refusal.Forbidden, "pool", "decides whether %s may be switched off, so changing it, or the cluster "+
		"of a machine that has one, needs the role operator, deployer or admin; %s has the role %s", e.Next.Name, caller.Describe(), caller.Grants)
}

func (e Edit) leavesPool() bool {
	if e.oldPool() == "" || !e.Old.Active() {
		return false
	}
	return e.Next.GetPool() != e.Old.Pool || e.Next.Cluster != e.Old.Cluster || e.Next.State != record.Active
}

// CheckJoins refuses each machine that is unlike every member of the pool that it joins, as the edits leave those. A
// later change of a member is not refused, because a change of all the members has to begin with one of them.
func (ix *Index) CheckJoins(edits []*Edit) map[*Edit]error {
	type pool struct{ name, cluster string }
	joining, edited := map[pool][]*Edit{}, map[*Record]*musterv1.Instance{}
	for _, e := range edits {
		edited[e.Old] = e.Next
		if e.Next.GetPool() != "" && e.changesPool() {
			key := pool{e.Next.Pool, e.Next.Cluster}
			joining[key] = append(joining[key], e)
		}
	}
	refused := map[*Edit]error{}
	for key, joiners := range joining {
		shapes, example := map[Shape]bool{}, joiners[0].Next
		for member := range ix.Find(record.ByPool.Of(key.name), MembersOf(key.cluster)) {
			if in := cmp.Or(edited[member], member.Instance); in.Pool == key.name {
				shapes[ShapeOf(in)], example = true, in
			}
		}
		for _, e := range joiners {
			if !shapes[ShapeOf(e.Next)] {
				refused[e] = Disagreement(e.Next, example)
			}
		}
	}
	return refused
}
