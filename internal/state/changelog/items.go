package changelog

import (
	"bytes"
	"context"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A Position is an item's place in its change. The first item has the Position 0.
type Position uint64

// Items reads a change's items from the store, in the order in which they were made. It begins at
// a position, and stops when visit returns false.
func (e *Entry) Items(ctx context.Context, l *ledger.Ledger, from Position, visit func(Position, *musterv1.ChangeItem) bool) error {
	for number := from / itemsPerPart; number < Position(e.endPart); number++ {
		rest, err := e.readPart(ctx, l, uint32(number))
		if err != nil {
			return err
		}
		for at := number * itemsPerPart; len(rest) > 0; at++ {
			item := new(musterv1.ChangeItem)
			rest, err = consume(rest, item)
			if err != nil || at >= from && !visit(at, item) {
				return err
			}
		}
	}
	return nil
}

// readPart returns the encoded items of one part.
func (e *Entry) readPart(ctx context.Context, l *ledger.Ledger, number uint32) ([]byte, error) {
	var value []byte
	err := l.Scan(ctx, store.Range{Bucket: bucket, Prefix: partKey(e.Seq, number)}, func(op store.Op) error {
		value = bytes.Clone(op.Value)
		return nil
	})
	if err != nil {
		return nil, err
	}
	header := new(musterv1.Change)
	items, err := consume(value, header)
	if err != nil || header.Id != e.ID {
		return nil, refusal.New(refusal.NotFound, "the change %s has just left the log", e.ID)
	}
	return items, nil
}
