package inventory

import (
	"slices"

	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/store"
)

// A SealedBatch is a Batch whose edits are sealed.
type SealedBatch [][]*Sealed

// Write adds the groups that fit into one commit to a transaction, and returns the rest. Only package edit
// may call it, so that no write goes round the guard.
//
// There may have been other writes since the batch was planned. mayConflict says that those may have taken its values. A group
// that they have made invalid, or that stillHolds no longer accepts, is left out and returned as overtaken.
func Write(tx *changelog.Tx, batch SealedBatch, mayConflict bool, limits store.Limits, stillHolds func(*Sealed, Edit) bool,
) (rest, overtaken SealedBatch, _ error) {
	current := IndexOf(tx.Snapshot)
	var after *Index
	if mayConflict {
		after = current.scratch(0)
	}
	newSeq := current.nextSeq()
	count, ops, bytes := 0, 0, 0
	for i, planned := range batch {
		group, err := current.rebase(planned)
		if err != nil {
			return nil, nil, err
		}
		var edits []*Edit
		var records []*Record
		isValid := group != nil
		for j, sealed := range group {
			e := sealed.Open()
			edits, records = append(edits, &e), append(records, e.record(newSeq))
			isValid = isValid && stillHolds(planned[j], e)
			if e.Old == nil {
				newSeq++
			}
		}
		groupOps, groupBytes := cost(edits, limits)
		count, ops, bytes = count+len(edits), ops+groupOps, bytes+groupBytes
		if !limits.Allow(ops+changelog.OpsFor(count, bytes), bytes) {
			return batch[i:], overtaken, nil
		}
		if !isValid || after != nil && !after.take(edits, records) {
			overtaken = append(overtaken, planned)
			continue
		}
		for j, sealed := range group {
			sealed.write(tx, *edits[j], records[j].seq)
		}
	}
	return nil, overtaken, nil
}

// rebase returns the edits for this index's versions of their records. It returns nil if more than a power state has changed.
func (ix *Index) rebase(planned []*Sealed) (group []*Sealed, err error) {
	for _, s := range planned {
		if s.old == nil || ix.entries.get(uint64(s.old.seq)) == s.old {
			group = append(group, s)
			continue
		}
		e := s.Open()
		current := ix.at(e.Old.seq)
		if current == nil || current.Etag != e.Old.Etag || current.InstallEra != e.Old.InstallEra || !current.Given.EqualVT(e.Old.Given) {
			return nil, nil
		}
		rebased := *s
		rebased.old, rebased.opened = ix.EntryOf(current), nil
		if e.Next != nil {
			e.Next.Power = current.Power
			if rebased.body, err = e.record(0).encodeBody(); err != nil {
				return nil, err
			}
		}
		group = append(group, &rebased)
	}
	return group, nil
}

// take makes a group's edits in a scratch index, unless one of them then has a conflict.
func (ix *Index) take(group []*Edit, records []*Record) bool {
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
