package inventory

import (
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/store"
)

// Write adds the groups that fit into one commit to a transaction, and returns the rest. Only package edit
// may call it, so that no write goes round the guard.
//
// There may have been other writes since the batch was planned. mayConflict says that those may have taken its values. A group
// that they have made invalid, or that stillHolds no longer accepts, is left out and returned as overtaken.
func Write(tx *changelog.Tx, batch Batch, mayConflict bool, limits store.Limits, stillHolds func(*Edit) bool,
) (rest, overtaken Batch, _ error) {
	current, now := IndexOf(tx.Snapshot), time.Now()
	var after *Index
	if mayConflict {
		after = current.scratch()
	}
	newSeq := current.nextSeq()
	edits, ops, bytes := 0, 0, 0
	for i, original := range batch {
		groupOps, groupBytes := cost(original, limits)
		edits, ops, bytes = edits+len(original), ops+groupOps, bytes+groupBytes
		if !limits.Allow(ops+changelog.OpsFor(edits, bytes), bytes) {
			return batch[i:], overtaken, nil
		}
		group, valid := current.rebase(original, stillHolds)
		records := make([]*Record, len(group))
		for j, e := range group {
			records[j] = e.record(newSeq)
			if e.Old == nil {
				newSeq++
			}
		}
		if !valid || after != nil && !after.take(group, records) {
			overtaken = append(overtaken, original)
			continue
		}
		for j, e := range group {
			if err := e.write(tx, records[j], now); err != nil {
				return nil, nil, err
			}
		}
	}
	return nil, overtaken, nil
}

// rebase returns the edits for this index's versions of their records, unless more than a power state has changed.
func (ix *Index) rebase(planned []*Edit, stillHolds func(*Edit) bool) (group []Edit, valid bool) {
	for _, each := range planned {
		e := *each
		if e.Old != nil && ix.at(e.Old.seq) != e.Old {
			current := ix.at(e.Old.seq)
			if current == nil || current.Etag != e.Old.Etag || !current.Given.EqualVT(e.Old.Given) {
				return nil, false
			}
			e.Old = current
		}
		if e.Old != each.Old && e.Next != nil {
			e.Next.Power = e.Old.Power
		}
		if !stillHolds(each) {
			return nil, false
		}
		group = append(group, e)
	}
	return group, true
}

// take makes a group's edits in a scratch index, unless one of them then has a conflict.
func (ix *Index) take(group []Edit, records []*Record) bool {
	for i, e := range group {
		ix.replace(e.Old, records[i])
	}
	if !slices.ContainsFunc(records, func(r *Record) bool { return len(ix.conflicts(r)) > 0 }) {
		return true
	}
	for i, e := range group {
		ix.replace(records[i], e.Old)
	}
	return false
}
