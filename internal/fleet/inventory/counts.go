package inventory

import (
	"cmp"
	"iter"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Group is the records that agree in the fields by which the index counts them.
type Group struct {
	State                 musterv1.Instance_State
	Cluster, Zone, Source string
	// Count is not a part of the order.
	Count int
}

func compareGroups(a, b Group) int {
	if a.State != b.State {
		return cmp.Compare(a.State, b.State)
	}
	if a.Cluster != b.Cluster {
		return strings.Compare(a.Cluster, b.Cluster)
	}
	return cmp.Or(strings.Compare(a.Zone, b.Zone), strings.Compare(a.Source, b.Source))
}

// count adds a record to the counts if change is +1, and takes it away if change is -1.
func (ix *Index) count(e *Entry, change int) {
	g := Group{State: e.State, Cluster: e.Cluster, Zone: e.Zone, Source: e.Source}
	before, _ := ix.groups.Get(g)
	g.Count = before.Count + change
	if g.Count > 0 {
		ix.groups.Set(g)
	} else {
		ix.groups.Delete(g)
	}
	if e.Active() {
		ix.countMember(e, change)
	}
}

// Groups yields the groups that have records.
func (ix *Index) Groups() iter.Seq[Group] { return ix.groups.Scan }

// CountByCluster returns how many records each cluster has in some states. It leaves out the clusters that have none.
func (ix *Index) CountByCluster(states ...musterv1.Instance_State) map[string]int {
	counts := map[string]int{}
	for _, state := range states {
		for g := range from(ix.groups, Group{State: state}) {
			if g.State != state {
				break
			}
			counts[g.Cluster] += g.Count
		}
	}
	return counts
}

// Count returns the number of records in each state.
func Count(s *ledger.Snapshot) map[musterv1.Instance_State]int {
	counts := map[musterv1.Instance_State]int{record.Pending: 0, record.Active: 0, record.Retired: 0}
	for g := range IndexOf(s).Groups() {
		counts[g.State] += g.Count
	}
	return counts
}
