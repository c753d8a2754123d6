package inventory

import (
	"fmt"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// AddSourceFields is for a migration. It returns the ops that make each record with a source remember what find returns,
// unless the record remembers something already. Nothing else of a record changes.
func AddSourceFields(entries []store.Op, find func(*musterv1.Instance, []*musterv1.HistoryEntry) []string) (ops []store.Op, _ error) {
	histories := readOldHistories(entries)
	for _, entry := range entries {
		if entry.Bucket != instancesBucket {
			continue
		}
		seq, err := decodeKey(entry.Key)
		if err != nil {
			return nil, err
		}
		r, err := decodeRecord(seq, entry.Value)
		if err != nil {
			return nil, fmt.Errorf("record %d: %w", seq, err)
		}
		if r.Source == "" || r.Given != nil {
			continue
		}
		r.Given = &musterv1.SourceFields{Given: find(r.Instance, histories[entry.Key+r.Id])}
		if len(r.Given.Given) == 0 {
			continue
		}
		op, err := r.encode()
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}
