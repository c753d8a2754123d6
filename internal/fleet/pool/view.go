package pool

import (
	"fmt"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A View gives records their state in their pools, as of one snapshot. It is not safe for concurrent use.
type View struct {
	service  Service
	snapshot *ledger.Snapshot
	caller   auth.Caller
	groups   map[string]*group
}

// View returns what a caller may see.
func (s Service) View(snapshot *ledger.Snapshot, caller auth.Caller) *View {
	return &View{s, snapshot, caller, map[string]*group{}}
}

// WithStatus returns a record with its poolStatus.
func (v *View) WithStatus(in *musterv1.Instance) *musterv1.Instance {
	if in.Pool == "" {
		return in
	}
	out := in.CloneVT()
	out.PoolStatus = v.describe(in).Status
	return out
}

// StateOf returns a record's state in its pool. It is unspecified if the record is not a member.
func (v *View) StateOf(e *inventory.Entry) musterv1.PoolStatus_State {
	if e.Pool == "" {
		return unclassified
	}
	g := v.group(e.Pool)
	if g == nil {
		return unclassified
	}
	if m := g.find(e.ID); m != nil {
		return m.state()
	}
	return unclassified
}

// IsParked reports whether a member in this state is expected to have no Node.
func IsParked(state musterv1.PoolStatus_State) bool {
	return state == spare || state == starting || state == stopping
}

// All returns the pools with their status, in order of name.
func (v *View) All() (all []*musterv1.MachinePool) {
	for name := range Table.All(v.snapshot) {
		if g := v.group(name); g != nil {
			all = append(all, g.describe())
		}
	}
	return all
}

// describe is for any record that names a pool, whether or not that makes it a member.
func (v *View) describe(in *musterv1.Instance) *musterv1.PoolMember {
	var problem string
	switch g := v.group(in.Pool); {
	case g == nil:
		problem = fmt.Sprintf("there is no machine pool %[1]s; make it with muster pool set %[1]s", in.Pool)
	case in.State != record.Active:
		problem = "it is not a member, because it is not active"
	case in.Cluster != g.pool.Cluster:
		problem = fmt.Sprintf("it is not a member, because it is not in the pool's cluster; run muster move %s --to %s",
			in.Name, g.pool.Cluster)
	default:
		if m := g.find(in.Id); m != nil {
			return g.describeMember(m)
		}
		problem = "it is not a member yet" // the record is from a dry run
	}
	return &musterv1.PoolMember{Id: in.Id, Name: in.Name, Status: &musterv1.PoolStatus{Problem: problem}}
}

func (v *View) group(name string) *group {
	if v.groups[name] == nil {
		pool, err := Table.Find(v.snapshot, v.caller, name)
		if err != nil {
			return nil
		}
		v.groups[name] = v.service.load(v.snapshot, v.caller, pool)
	}
	return v.groups[name]
}
