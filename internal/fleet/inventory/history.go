package inventory

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// HistoryKept is how many entries a record's history has at most. They stay when their changes leave the log.
const HistoryKept = 100

// A history says where a record's latest items are in the change log, oldest first. Each is a uvarint: twice the
// distance from the position before it, plus 1 for a power state.
type history string

// A historyItem is a position, shifted left by one bit, which is set for a power state.
type historyItem uint64

func newHistoryItem(at changelog.Position, action musterv1.HistoryEntry_Action) historyItem {
	if action == musterv1.HistoryEntry_POWER {
		return historyItem(at)<<1 | 1
	}
	return historyItem(at) << 1
}

func (i historyItem) isPower() bool { return i&1 == 1 }

func historyOf(items []historyItem) history {
	encoded := make([]byte, 0, 32)
	var last historyItem
	for _, item := range items {
		encoded, last = binary.AppendUvarint(encoded, uint64(item-last)), item&^1
	}
	return history(encoded)
}

func (h history) items() (items []historyItem) {
	var last historyItem
	for rest := []byte(h); len(rest) > 0; {
		distance, n := binary.Uvarint(rest)
		if n <= 0 {
			break
		}
		item := last + historyItem(distance)
		items, last, rest = append(items, item), item&^1, rest[n:]
	}
	return items
}

func (h history) positions() (positions []changelog.Position) {
	for _, item := range h.items() {
		positions = append(positions, changelog.Position(item>>1))
	}
	return positions
}

// with adds an item. A full history loses its oldest, or its oldest power state if those are more than half of it.
// So a BMC whose state keeps flipping does not push out what people did.
func (h history) with(at changelog.Position, action musterv1.HistoryEntry_Action) history {
	items := append(h.items(), newHistoryItem(at, action))
	if len(items) > HistoryKept {
		oldest, others := 0, slices.DeleteFunc(slices.Clone(items), historyItem.isPower)
		if len(others) <= HistoryKept/2 {
			oldest = slices.IndexFunc(items, historyItem.isPower)
		}
		items = slices.Delete(items, oldest, oldest+1)
	}
	return historyOf(items)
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
	positions := r.history.positions()
	if req.PageToken != "" {
		positions = slices.DeleteFunc(positions, func(at changelog.Position) bool { return uint64(at) > start.Seq })
	}

	resp := new(musterv1.ListInstanceHistoryResponse)
	older := max(0, len(positions)-size)
	if older > 0 {
		resp.NextPageToken = page.Cursor{Seq: uint64(positions[older-1])}.Token(query)
	}
	err = changelog.ItemsAt(ctx, inv.ledger, positions[older:], func(change *musterv1.Change, item changelog.Item) {
		resp.Entries = append(resp.Entries, historyEntry(change, item))
	})
	if err != nil {
		return nil, err
	}
	slices.Reverse(resp.Entries)
	return resp, nil
}

func historyEntry(change *musterv1.Change, item changelog.Item) *musterv1.HistoryEntry {
	return &musterv1.HistoryEntry{
		Time: item.Time, Actor: change.Actor, Action: item.Edit, Changes: ChangesOf(item.ChangeItem),
		ChangeId: change.Id, Reason: change.Reason,
	}
}

// InHistory is for changelog.Trimmer.Outlives. A history needs an item's changes only as text.
func InHistory(s *ledger.Snapshot, item changelog.Item) *musterv1.ChangeItem {
	if item.Edit == musterv1.HistoryEntry_ACTION_UNSPECIFIED {
		return nil
	}
	r := IndexOf(s).First(record.ByID.Of(record.Fold(item.Id)), All)
	if r == nil || !slices.Contains(r.history.positions(), item.Position) {
		return nil
	}
	return &musterv1.ChangeItem{Id: item.Id, Changes: ChangesOf(item.ChangeItem)}
}
