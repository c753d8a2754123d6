package inventory

import (
	"context"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// historyKept is how many entries a record keeps. The bound is per record, so
// that a large import erases nobody's past; and a purge must be able to delete
// them all within etcd's 128 operations.
const historyKept = 100

func (r *Record) appendHistory(entry *musterv1.HistoryEntry) ([]store.Op, error) {
	value, err := proto.Marshal(entry)
	ops := []store.Op{{Bucket: historyBucket, Key: r.historyKey(r.changes), Value: value}}
	if r.changes > historyKept {
		ops = append(ops, store.Op{Bucket: historyBucket, Key: r.historyKey(r.changes - historyKept)})
	}
	return ops, err
}

// erase returns the ops that delete the record and its history.
func (r *Record) erase() []store.Op {
	ops := []store.Op{{Bucket: instancesBucket, Key: seqKey(r.seq)}}
	for age := range min(r.changes, historyKept) {
		ops = append(ops, store.Op{Bucket: historyBucket, Key: r.historyKey(r.changes - age)})
	}
	return ops
}

// History returns a record's changes, newest first.
func (inv *Inventory) History(ctx context.Context, caller auth.Caller, req *musterv1.ListInstanceHistoryRequest) (*musterv1.ListInstanceHistoryResponse, error) {
	_, r, err := Lookup(ctx, inv.ledger, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	query := "history of " + r.Id
	size, start, err := page.Read(req, query, historyKept)
	if err != nil {
		return nil, err
	}
	if req.PageToken == "" {
		start.Seq = r.changes
	}

	var entries []*musterv1.HistoryEntry
	var numbers []uint64
	prefix := r.historyPrefix()
	err = inv.ledger.Scan(ctx, store.Range{Bucket: historyBucket, Prefix: prefix}, func(op store.Op) error {
		n := binary.BigEndian.Uint64([]byte(op.Key[len(prefix):]))
		if n > start.Seq {
			return nil
		}
		entry := new(musterv1.HistoryEntry)
		entries, numbers = append(entries, entry), append(numbers, n)
		return proto.Unmarshal(op.Value, entry)
	})
	if err != nil {
		return nil, err
	}

	older := max(0, len(entries)-size)
	resp := &musterv1.ListInstanceHistoryResponse{Entries: entries[older:]}
	slices.Reverse(resp.Entries)
	if older > 0 {
		resp.NextPageToken = page.Cursor{Seq: numbers[older-1]}.Token(query)
	}
	return resp, nil
}
