package changelog

import (
	"context"
	"iter"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// partsPerRead bounds how long a reader keeps the store busy, and its memory: with bytesPerPart, to about 8 MiB.
const partsPerRead = 128

func readParts(ctx context.Context, l *ledger.Ledger, ranges ...store.Range) (parts []*Part, _ error) {
	err := l.Scan(ctx, ranges, func(op store.Op) error {
		p, err := decodePart(op)
		parts = append(parts, p)
		return err
	})
	return parts, err
}

// readNumbered returns the parts with these ascending numbers, as far as the log still has them.
func readNumbered(ctx context.Context, l *ledger.Ledger, numbers []uint64) ([]*Part, error) {
	var ranges []store.Range
	for i, number := range numbers {
		if i == 0 || number > numbers[i-1]+1 {
			ranges = append(ranges, store.Range{Bucket: partsBucket, From: numberKey(number)})
		}
		ranges[len(ranges)-1].To = numberKey(number + 1)
	}
	return readParts(ctx, l, ranges...)
}

// NewestFirst yields the parts of a snapshot that a query needs, some at a time. It begins at the number from, and stops
// when all the earlier parts were written before the query's Since.
func NewestFirst(ctx context.Context, l *ledger.Ledger, s *ledger.Snapshot, from uint64, q Query) iter.Seq2[[]*Part, error] {
	return func(yield func([]*Part, error) bool) {
		var numbers []uint64
		read := func() (more bool) {
			slices.Reverse(numbers)
			parts, err := readNumbered(ctx, l, numbers)
			numbers = nil
			isLast := len(parts) > 0 && int64(parts[0].latest) < q.Since.Unix()
			slices.Reverse(parts)
			return yield(slices.DeleteFunc(parts, (*Part).isHistory), err) && err == nil && !isLast
		}
		size := partsPerRead / 8 // most readers want only the first few
		for number := range q.search().candidates(s, from) {
			numbers = append(numbers, number)
			if len(numbers) < size {
				continue
			}
			if !read() {
				return
			}
			size = min(2*size, partsPerRead)
		}
		if len(numbers) > 0 {
			read()
		}
	}
}

// Start returns the time of the oldest part that is not automatic, or the zero time. Earlier releases kept the automatic
// ones for longer than the others, so those do not show how far back the log is complete.
func Start(ctx context.Context, l *ledger.Ledger, s *ledger.Snapshot) (time.Time, error) {
	first := stateOf(s).checkpoint.Indexed + 1
	for key, b := range index.In(s).Scan {
		if found := b.partsWith([]term{termOf(notAutomatic, "")}); found != 0 {
			first = numberOf(key) + uint64(bits.TrailingZeros64(uint64(found)))
			break
		}
	}
	for parts, err := range walk(ctx, l, first, stateOf(s).last) {
		if err != nil {
			return time.Time{}, err
		}
		for _, p := range parts {
			if !p.isHistory() && !p.Header.Automatic {
				return p.Header.Time.AsTime(), nil
			}
		}
	}
	return time.Time{}, nil
}

// walk yields the parts from first to last, some at a time. Each read is for a span of numbers, because etcd takes
// time for every key of a range. The span grows where the log has gaps.
func walk(ctx context.Context, l *ledger.Ledger, first, last uint64) iter.Seq2[[]*Part, error] {
	return func(yield func([]*Part, error) bool) {
		for span := uint64(partsPerRead / 8); first <= last; {
			end := min(first+span, last+1)
			parts, err := readParts(ctx, l, store.Range{Bucket: partsBucket, From: numberKey(first), To: numberKey(end), Limit: partsPerRead})
			if !yield(parts, err) || err != nil {
				return
			}
			if len(parts) == partsPerRead {
				first, span = parts[len(parts)-1].Number+1, partsPerRead
			} else {
				first, span = end, 2*span
			}
		}
	}
}

// AccessLost returns the time up to which items about access have left the log. It is zero if none has.
func AccessLost(s *ledger.Snapshot) time.Time { return stateOf(s).checkpoint.AccessLost }

// VisitItems is for a migration. It visits the log's items among a store's entries, oldest first.
func VisitItems(entries []store.Op, visit func(actor string, item Item)) error {
	ops := slices.DeleteFunc(slices.Clone(entries), func(op store.Op) bool { return op.Bucket != partsBucket })
	slices.SortFunc(ops, func(a, b store.Op) int { return strings.Compare(a.Key, b.Key) })
	for _, op := range ops {
		p, err := decodePart(op)
		if err != nil {
			return err
		}
		items, err := p.Items()
		if err != nil {
			return err
		}
		for _, item := range items {
			visit(p.Header.Actor, item)
		}
	}
	return nil
}

func (p *Part) isHistory() bool { return p.class == history }

// A Change says where the parts of a change are.
type Change struct {
	ID, Actor string
	// Partial is true if some of its parts have left the log.
	Partial bool
	// Numbers are those of its parts, in order.
	Numbers []uint64
}

// Find returns the changes that have these distinct ids. An id has several if tokens began to use it at the same moment.
func Find(ctx context.Context, l *ledger.Ledger, ids ...string) (map[string][]*Change, error) {
	var ranges []store.Range
	for _, id := range ids {
		ranges = append(ranges, store.Range{Bucket: idsBucket, Prefix: idPrefix(id)})
	}
	found := map[string][]*Change{}
	err := l.Scan(ctx, ranges, func(op store.Op) error {
		id, actor := idOf(op.Key), string(op.Value[1:])
		i := slices.IndexFunc(found[id], func(c *Change) bool { return c.Actor == actor })
		if i < 0 {
			i, found[id] = len(found[id]), append(found[id], &Change{ID: id, Actor: actor})
		}
		c := found[id][i]
		c.Partial = c.Partial || string(op.Value[:1]) == partial
		c.Numbers = append(c.Numbers, numberOf(op.Key))
		return nil
	})
	return found, err
}

// ErrLeaving says that a part has left the log since Find.
var ErrLeaving = refusal.New(refusal.NotFound, "the change is just leaving the log")

// Parts yields a change's parts in order, beginning with the one that has a position.
func (c *Change) Parts(ctx context.Context, l *ledger.Ledger, from Position) iter.Seq2[*Part, error] {
	return func(yield func(*Part, error) bool) {
		start, _ := slices.BinarySearch(c.Numbers, from.part())
		for numbers := range slices.Chunk(c.Numbers[start:], partsPerRead/4) {
			parts, err := readNumbered(ctx, l, numbers)
			if err == nil && (len(parts) < len(numbers) || slices.ContainsFunc(parts, (*Part).isHistory)) {
				err = ErrLeaving
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, p := range parts {
				if !yield(p, nil) {
					return
				}
			}
		}
	}
}

// Items visits a change's items in order. It begins at a position, and stops when visit returns false.
func (c *Change) Items(ctx context.Context, l *ledger.Ledger, from Position, visit func(Item) bool) error {
	for p, err := range c.Parts(ctx, l, from) {
		if err != nil {
			return err
		}
		items, err := p.itemsAt(func(at Position) bool { return at >= from })
		if err != nil {
			return err
		}
		for _, item := range items {
			if !visit(item) {
				return nil
			}
		}
	}
	return nil
}

// ItemsAt visits the items at these ascending positions, as far as they are still stored, each with its part's header.
func ItemsAt(ctx context.Context, l *ledger.Ledger, positions []Position, visit func(*musterv1.Change, Item)) error {
	var numbers []uint64
	for _, at := range positions {
		numbers = append(numbers, at.part())
	}
	parts, err := readNumbered(ctx, l, slices.Compact(numbers))
	if err != nil {
		return err
	}
	for _, p := range parts {
		items, err := p.itemsAt(func(at Position) bool { return slices.Contains(positions, at) })
		if err != nil {
			return err
		}
		for _, item := range items {
			visit(p.Header, item)
		}
	}
	return nil
}

// openFor is how long writes may join a change.
const openFor = 24 * time.Hour

// CheckID refuses a change id that a caller has chosen, if its writes may not join the change that has it.
func CheckID(ctx context.Context, l *ledger.Ledger, caller auth.Caller, now time.Time) error {
	var numbers []uint64
	err := l.Scan(ctx, []store.Range{{Bucket: idsBucket, Prefix: idPrefix(caller.ChangeID), Limit: 1}}, func(op store.Op) error {
		numbers = append(numbers, numberOf(op.Key))
		return nil
	})
	if err != nil || len(numbers) == 0 {
		return err
	}
	first, err := readNumbered(ctx, l, numbers)
	switch {
	case err != nil || len(first) == 0 || first[0].isHistory():
		return err
	case first[0].Header.Actor != caller.Name:
		return refusal.OfField(refusal.Taken, changeid.Header, "%s belongs to another caller; use a new id", caller.ChangeID)
	case now.Sub(first[0].Header.Time.AsTime()) > openFor:
		return refusal.OfField(refusal.Taken, changeid.Header, "%s began more than a day ago; use a new id", caller.ChangeID)
	}
	return nil
}
