package inventory

import (
	"context"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cores"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/store"
)

// Conflicts returns the edits that must be left out so that all the others can be made, and why.
func (ix *Index) Conflicts(ctx context.Context, edits []*Edit) (map[*Edit][]Conflict, error) {
	rejected := map[*Edit][]Conflict{}
	if len(edits) == 1 { // most writes, which are worth sparing the scratch index
		if conflicts := ix.conflicts(edits[0].record(0)); len(conflicts) > 0 {
			rejected[edits[0]] = conflicts
		}
		return rejected, nil
	}
	after := ix.scratch(len(edits))
	results, editOf := make(map[*Edit]*Record, len(edits)), make(map[*Record]*Edit, len(edits))
	for i, e := range edits {
		results[e] = e.record(ix.nextSeq() + uint64(i))
		after.replace(e.Old, results[e])
		editOf[results[e]] = e
	}
	for toCheck := edits; len(toCheck) > 0; {
		found, err := cores.MapErr(toCheck, func(e *Edit) ([]Conflict, error) { return after.conflicts(results[e]), ctx.Err() })
		if err != nil {
			return nil, err
		}
		var dropped []*Edit
		for i, e := range toCheck {
			if rejected[e] != nil {
				continue
			}
			for _, c := range found[i] {
				c.With = editOf[c.Holder]
				rejected[e] = append(rejected[e], c)
			}
			if rejected[e] != nil {
				dropped = append(dropped, e)
			}
		}
		// The record of a dropped edit keeps its old values, which other edits may want.
		toCheck = nil
		for _, e := range dropped {
			after.replace(results[e], e.Old)
			if e.Old == nil {
				continue
			}
			for _, c := range after.conflicts(e.Old) {
				if other := editOf[c.Holder]; other != nil {
					toCheck = append(toCheck, other)
				}
			}
		}
	}
	return rejected, nil
}

// Try returns ops that show the results of some edits in a snapshot. They lack the stamps, and must not be stored.
func (ix *Index) Try(edits []*Edit) (ops []store.Op, _ error) {
	for i, e := range edits {
		op, err := e.record(ix.nextSeq() + uint64(i)).encode()
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}

// A Batch is many edits in groups, ordered so that every rule holds after each
// group. A store that cannot take them in one commit can take them in several.
type Batch [][]*Edit

// NewBatch orders edits that have no Conflicts. An edit comes after those that free a value
// which it takes, and edits that swap values form one group. Otherwise the order is kept.
// The groups are the strongly connected components of "waits for", found by Tarjan's method.
func (ix *Index) NewBatch(edits []*Edit) (batch Batch) {
	if len(edits) == 1 {
		return Batch{edits}
	}
	type vertex struct {
		*Edit
		conflicts   []Conflict // with the records as they are
		number, low int
		done        bool
	}
	var stack []*vertex
	all := cores.Map(edits, func(e *Edit) *vertex { return &vertex{Edit: e, conflicts: ix.conflicts(e.record(math.MaxUint64))} })
	byOld := map[*Record]*vertex{}
	for _, v := range all {
		byOld[v.Old] = v
	}

	visited := 0
	var visit func(*vertex)
	visit = func(v *vertex) {
		visited++
		v.number, v.low = visited, visited
		at := len(stack)
		stack = append(stack, v)
		for _, c := range v.conflicts {
			w := byOld[c.Holder]
			if w != nil && w.number == 0 {
				visit(w)
			}
			if w != nil && !w.done {
				v.low = min(v.low, w.low)
			}
		}
		if v.low == v.number {
			var group []*Edit
			for _, w := range stack[at:] {
				group, w.done = append(group, w.Edit), true
			}
			batch, stack = append(batch, group), stack[:at]
		}
	}
	for _, v := range all {
		if v.number == 0 {
			visit(v)
		}
	}
	return batch
}

// cost is the most that a group adds to a commit: for each record, itself, and the bytes of its item in the change log.
// It does not measure a group for a store that has no limits.
func cost(group []*Edit, limits store.Limits) (ops, bytes int) {
	if limits == (store.Limits{}) {
		return 0, 0
	}
	const entryBytes = 8 << 10 // beyond the record's own size
	for _, e := range group {
		ops, bytes = ops+1, bytes+3*proto.Size(e.Next)+entryBytes
		if e.Old != nil {
			bytes += proto.Size(e.Old.Instance)
		}
		if e.leavesPool() {
			ops++
		}
		if e.changesBoard() || e.Next == nil {
			ops++
		}
		if e.EndsInstallation() {
			ops++
		}
	}
	return ops, bytes
}

// CheckFits refuses a batch with a group that no commit can hold.
func (b Batch) CheckFits(limits store.Limits) error {
	for _, group := range b {
		ops, bytes := cost(group, limits)
		if !limits.Allow(ops+changelog.OpsFor(len(group), bytes), bytes) {
			return refusal.New(refusal.Invalid, "%d records, %s among them, swap values in a ring, which is more than "+
				"one of the store's transactions holds; give one of them a spare value first", len(group), group[0].Next.Name)
		}
	}
	return nil
}
