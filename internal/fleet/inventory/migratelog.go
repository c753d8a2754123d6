package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/migrate"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Formats 1 and 2 stored a change twice:
//
//	history  the record's key + id + "/" + n (8 bytes) → musterv1.HistoryEntry, for its nth change
//	changes  seq (8 bytes) + part (4 bytes)            → a musterv1.Change, then its ChangeItems, each after its length
const (
	oldHistory store.Bucket = "history"
	oldChanges store.Bucket = "changes"
)

// readOldHistories returns the entries by the record's key and id, oldest first. A damaged one must not stop the daemon.
func readOldHistories(entries []store.Op) map[string][]*musterv1.HistoryEntry {
	histories := map[string][]*musterv1.HistoryEntry{}
	for _, op := range entries {
		if op.Bucket != oldHistory {
			continue
		}
		entry, key := new(musterv1.HistoryEntry), op.Key[:max(0, len(op.Key)-len("/12345678"))]
		if proto.Unmarshal(op.Value, entry) == nil {
			histories[key] = append(histories[key], entry)
		}
	}
	return histories
}

// A movedItem is on its way into the log.
type movedItem struct {
	changelog.Item
	header *musterv1.Change
	order  int // if only a history has it: its place there
}

// readOldChanges leaves out a change that has lost its first part, because that one was being deleted.
func readOldChanges(entries []store.Op) (items []*movedItem, _ error) {
	begun := ""
	for _, op := range entries {
		if op.Bucket != oldChanges {
			continue
		}
		if seq, isFirst := strings.CutSuffix(op.Key, "\x00\x00\x00\x00"); isFirst {
			begun = seq
		} else if begun == "" || !strings.HasPrefix(op.Key, begun) {
			continue
		}
		header := new(musterv1.Change)
		rest, err := consume(op.Value, header)
		for err == nil && len(rest) > 0 {
			item := new(musterv1.ChangeItem)
			rest, err = consume(rest, item)
			ofRecord := item.Kind == Kind && !IsMention(item)
			items = append(items, &movedItem{Item: changelog.Item{ChangeItem: item, OfRecord: ofRecord}, header: header})
		}
		if err != nil {
			return nil, fmt.Errorf("change %x: %w", op.Key, err)
		}
	}
	return items, nil
}

func consume(data []byte, m proto.Message) (rest []byte, _ error) {
	encoded, n := protowire.ConsumeBytes(data)
	if n < 0 {
		return nil, protowire.ParseError(n)
	}
	return data[n:], proto.Unmarshal(encoded, m)
}

// MergeHistoryAndChanges is a migration to format 3, in which both are in the change log.
//
// Its ops write the log and the records' headers, which depend only on the old buckets. They then leave a note, so that a
// second run does not work from what the deletions have left of those.
func MergeHistoryAndChanges(entries []store.Op) ([]store.Op, error) {
	note := store.Op{Bucket: migrate.Bucket, Key: "log is written", Value: []byte{1}}
	var deletions []store.Op
	isWritten := false
	for _, op := range entries {
		if op.Bucket == oldHistory || op.Bucket == oldChanges {
			deletions = append(deletions, store.Op{Bucket: op.Bucket, Key: op.Key})
		}
		isWritten = isWritten || op.Bucket == note.Bucket && op.Key == note.Key
	}
	if len(deletions) == 0 && !isWritten {
		return nil, nil
	}
	deletions = append(deletions, store.Op{Bucket: note.Bucket, Key: note.Key})
	if isWritten {
		return deletions, nil
	}
	ops, err := writeLog(entries)
	return append(append(ops, note), deletions...), err
}

func writeLog(entries []store.Op) ([]store.Op, error) {
	logged, err := readOldChanges(entries)
	if err != nil {
		return nil, err
	}
	loggedByID := map[string][]*movedItem{}
	for _, item := range logged {
		if item.OfRecord {
			loggedByID[item.Id] = append(loggedByID[item.Id], item)
		}
	}

	type movedRecord struct {
		key      string
		instance []byte
		history  []*movedItem
	}
	var records []movedRecord
	var unlogged []*movedItem
	histories := readOldHistories(entries)
	for _, op := range entries {
		if op.Bucket != instancesBucket {
			continue
		}
		in := new(musterv1.Instance)
		_, _, instance, err := cutHeader(op.Value)
		if err := cmp.Or(err, proto.Unmarshal(instance, in)); err != nil {
			return nil, fmt.Errorf("record %x: %w", op.Key, err)
		}
		older, newer := matchHistory(in.Id, histories[op.Key+in.Id], loggedByID[in.Id])
		unlogged = append(unlogged, older...)
		records = append(records, movedRecord{op.Key, instance, slices.Concat(older, newer)})
	}

	ops, err := writeItems(unlogged, logged)
	for _, r := range records {
		var items []historyItem
		for _, item := range r.history {
			items = append(items, newHistoryItem(item.Position, item.Edit))
		}
		ops = append(ops, store.Op{Bucket: instancesBucket, Key: r.key, Value: append(appendHeader(nil, historyOf(items), 0), r.instance...)})
	}
	return ops, err
}

// matchHistory returns the items of a record's history. Its newer entries are those that a logged item shows exactly,
// and in the same order. The older ones get items of their own.
func matchHistory(id string, history []*musterv1.HistoryEntry, logged []*movedItem) (older, newer []*movedItem) {
	for len(history) > 0 && len(logged) > 0 {
		entry, item := history[len(history)-1], logged[len(logged)-1]
		shown := changelog.Item{ChangeItem: item.ChangeItem, OfRecord: true, Edit: entry.Action, Time: entry.Time}
		if !proto.Equal(historyEntry(item.header, shown), entry) {
			break
		}
		item.Item = shown
		newer = append(newer, item)
		history, logged = history[:len(history)-1], logged[:len(logged)-1]
	}
	slices.Reverse(newer)
	for i, entry := range history {
		item := changelog.Item{ChangeItem: &musterv1.ChangeItem{Id: id, Changes: entry.Changes}, Edit: entry.Action, Time: entry.Time}
		older = append(older, &movedItem{item, &musterv1.Change{Id: entry.ChangeId, Actor: entry.Actor, Reason: entry.Reason}, i})
	}
	return older, newer
}

// writeItems gives each item its position. The items that only histories have come first, and share parts where they can.
func writeItems(unlogged, logged []*movedItem) ([]store.Op, error) {
	compareHeaders := func(a, b *musterv1.Change) int {
		return cmp.Or(strings.Compare(a.Id, b.Id), strings.Compare(a.Actor, b.Actor), strings.Compare(a.Reason, b.Reason))
	}
	slices.SortStableFunc(unlogged, func(a, b *movedItem) int { return cmp.Or(a.order-b.order, compareHeaders(a.header, b.header)) })
	var w changelog.Writer
	for i, item := range unlogged {
		if i > 0 && compareHeaders(item.header, unlogged[i-1].header) == 0 {
			item.header = unlogged[i-1].header
		}
		item.Position = w.AddHistory(item.header, item.Item)
	}
	for _, item := range logged {
		item.Position = w.Add(item.header, item.Item)
	}
	return w.Finish()
}
