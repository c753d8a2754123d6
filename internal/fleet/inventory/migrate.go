package inventory

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// AddSourceFields is for a migration. It returns the ops that make each record with a source remember what find returns,
// unless the record remembers something already. Nothing else of a record changes.
func AddSourceFields(entries []store.Op, find func(*musterv1.Instance, []*musterv1.HistoryEntry) []string) (ops []store.Op, _ error) {
	encodedHistory := map[string][][]byte{} // by the record's historyPrefix
	for _, entry := range entries {
		if entry.Bucket == historyBucket {
			prefix := entry.Key[:max(0, len(entry.Key)-len(seqKey(0)))]
			encodedHistory[prefix] = append(encodedHistory[prefix], entry.Value)
		}
	}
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
		var history []*musterv1.HistoryEntry
		for _, value := range encodedHistory[r.historyPrefix()] {
			if change := new(musterv1.HistoryEntry); proto.Unmarshal(value, change) == nil { // a damaged one must not stop the daemon
				history = append(history, change)
			}
		}
		r.Given = &musterv1.SourceFields{Given: find(r.Instance, history)}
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
