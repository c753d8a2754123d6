package inventory

import (
	"context"
	"encoding/binary"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/table"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// HistoryKept is how many entries a record keeps. The bound is per record, so
// that a large import erases nobody's past; and a purge must be able to delete
// them all within etcd's 128 operations.
const HistoryKept = 100

func (r *Record) appendHistory(entry *musterv1.HistoryEntry) ([]store.Op, error) {
	value, err := proto.Marshal(entry)
	ops := []store.Op{{Bucket: historyBucket, Key: r.historyKey(r.changes), Value: value}}
	if r.changes > HistoryKept {
		ops = append(ops, store.Op{Bucket: historyBucket, Key: r.historyKey(r.changes - HistoryKept)})
	}
	return ops, err
}

// erase returns the ops that delete the record and its history.
func (r *Record) erase() []store.Op {
	ops := []store.Op{{Bucket: instancesBucket, Key: seqKey(r.seq)}}
	for age := range min(r.changes, HistoryKept) {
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
	size, start, err := page.Read(req, query, HistoryKept)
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

// FormerBoards has the hardware that a record had before its system UUID last changed, under the record's id.
// A source knows serials and MACs but no UUID. With this, a sync can tell that it still describes the old board.
var FormerBoards = table.NewRows[*musterv1.Hardware]("former-boards")

// changesBoard reports whether an edit gives a record a new system UUID in place of its old UUID, serial or MACs.
// A record that a source has made has no old UUID.
func (e Edit) changesBoard() bool {
	if e.Old == nil || e.Next.GetHardware().GetSystemUuid() == "" {
		return false
	}
	old, next := e.Old.Hardware, e.Next.Hardware
	if old.GetSystemUuid() != "" {
		return smbios.DifferentUUIDs(old.SystemUuid, next.SystemUuid)
	}
	kept := record.HardwareIdentifiers(next)
	return slices.ContainsFunc(record.HardwareIdentifiers(old), func(id record.Identifier) bool { return !slices.Contains(kept, id) })
}

func (e Edit) writeFormerBoard(tx *changelog.Tx) {
	switch {
	case e.changesBoard():
		tx.Put(FormerBoards.Bucket, e.Old.Id, e.Old.Hardware)
	case e.Next == nil && FormerBoards.Get(tx.Snapshot, e.Old.Id) != nil: // a purge deletes the row
		tx.Write(store.Op{Bucket: FormerBoards.Bucket, Key: e.Old.Id})
	}
}
