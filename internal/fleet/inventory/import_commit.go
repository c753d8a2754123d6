package inventory

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/store"
)

// groups orders an import's edits so that every rule holds after each group. An
// edit comes after those that free what it takes, and edits that swap values form
// one group. Pruning comes last, unless something waits for it. These are the
// strongly connected components, by Tarjan's method, of "waits for".
func (im *importing) groups() (groups [][]edit) {
	type vertex struct {
		edit
		number, low int
		done        bool
	}
	var all, stack []*vertex
	byOld := map[*record]*vertex{}
	for _, s := range im.steps {
		if s.edit.next != nil {
			v := &vertex{edit: s.edit}
			all, byOld[s.edit.old] = append(all, v), v
		}
	}

	visited := 0
	var visit func(*vertex)
	visit = func(v *vertex) {
		visited++
		v.number, v.low = visited, visited
		at := len(stack)
		stack = append(stack, v)
		im.ix.conflicts(v.record(math.MaxUint64), func(_, _ string, _ facet, holder *record) {
			if w := byOld[holder]; w != nil {
				if w.number == 0 {
					visit(w)
				}
				if !w.done {
					v.low = min(v.low, w.low)
				}
			}
		})
		if v.low == v.number {
			var group []edit
			for _, w := range stack[at:] {
				group, w.done = append(group, w.edit), true
			}
			groups, stack = append(groups, group), stack[:at]
		}
	}
	for _, v := range all {
		if v.number == 0 {
			visit(v)
		}
	}
	return groups
}

// cost is the most that a group adds to a commit: for each record, itself, a
// history entry and the deletion of an old one.
func cost(group []edit) (ops, bytes int) {
	const entryBytes = 8 << 10 // beyond the record's own size
	for _, e := range group {
		ops, bytes = ops+3, bytes+2*proto.Size(e.next)+entryBytes
	}
	return ops, bytes
}

func checkGroupsFit(groups [][]edit, limits store.Limits) error {
	for _, group := range groups {
		if !limits.Allow(cost(group)) {
			return refusal.New(refusal.Invalid, "%d records, %s among them, swap values in a ring, which is more than one of the store's transactions holds; give one of them a spare value first",
				len(group), group[0].next.Name)
		}
	}
	return nil
}

// commitGroups returns the ops for as many groups as one commit holds, and the
// rest. Other writes may have come since the plan, so it checks them again.
func (ix *index) commitGroups(caller auth.Caller, groups [][]edit, limits store.Limits) (ops []store.Op, rest [][]edit, err error) {
	overtaken := refusal.New(refusal.Stale, "another change got in the way of the import, part of which has been made; run it again to complete it")
	after, now := ix.scratch(), time.Now()
	count, size := 0, 0
	for i, group := range groups {
		groupOps, groupBytes := cost(group)
		if count, size = count+groupOps, size+groupBytes; !limits.Allow(count, size) {
			return ops, groups[i:], nil
		}
		group = slices.Clone(group)
		records := make([]*record, len(group))
		for j := range group {
			e := &group[j]
			if e.old != nil {
				current := after.at(e.old.seq)
				if current == nil || current.Etag != e.old.Etag {
					return nil, nil, overtaken
				}
				e.old, e.next.Power = current, current.Power
			}
			records[j] = after.try(*e)
		}
		for j, e := range group {
			if after.checkUnique(caller, records[j]) != nil {
				return nil, nil, overtaken
			}
			more, err := e.ops(records[j], caller, now)
			if err != nil {
				return nil, nil, err
			}
			ops = append(ops, more...)
		}
	}
	return ops, nil, nil
}
