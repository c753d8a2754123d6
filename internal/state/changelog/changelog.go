// Package changelog keeps the log of changes: who did what, when and why, to any resource.
//
// A write is made through a Tx, which stores its entry in the same commit. So the log cannot miss a write, nor show one
// that did not happen. The writes that have the same change id are one change, however many commits they take.
//
// In the store, a change is one or more parts, numbered from 0:
//
//	changes  seq (8 bytes) + part (4 bytes) → a musterv1.Change, then its ChangeItems, each after its length as a uvarint
//
// The Change of a part counts only that part's items. Only these counts are kept in memory.
package changelog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const bucket store.Bucket = "changes"

// Schema must be passed to ledger.Open.
var Schema = ledger.Schema{Bucket: bucket, New: func() ledger.Table {
	const degree = 12 // small nodes, because each commit copies every node that it touches
	return &Log{entries: btree.NewMap[uint64, *Entry](degree), seqByID: btree.NewMap[string, uint64](degree)}
}}

// An Entry is one change, without its items. It never changes.
type Entry struct {
	Seq               uint64
	ID, Actor, Reason string
	Time              time.Time
	// Automatic is true if every write of the change was automatic.
	Automatic bool

	counts counts
	// The store has the parts from firstPart up to, and not including, endPart.
	firstPart, endPart uint32
	bytes              int
}

// Counts yields the counts of the change's items, in order of kind, action and cluster. They must not be changed.
func (e *Entry) Counts() iter.Seq2[string, *musterv1.ChangeCount] { return e.counts.Scan }

// beingDeleted reports whether the change has lost its first part. A large change takes several commits to delete.
func (e *Entry) beingDeleted() bool { return e.firstPart > 0 }

// A Log is all the changes, as of one snapshot.
type Log struct {
	entries *btree.Map[uint64, *Entry]
	seqByID *btree.Map[string, uint64]
	// The entries that are being deleted count in neither usage.
	manual, automatic usage
	beingDeleted      int
}

// Of returns the log of a snapshot.
func Of(s *ledger.Snapshot) *Log { return s.Table(bucket).(*Log) }

// Find returns the change with an id, or nil.
func (l *Log) Find(id string) *Entry {
	seq, _ := l.seqByID.Get(id)
	e, _ := l.entries.Get(seq)
	return e
}

// NewestFirst yields the changes whose Seq is at most from.
func (l *Log) NewestFirst(from uint64) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		l.entries.Descend(from, func(_ uint64, e *Entry) bool { return e.beingDeleted() || yield(e) })
	}
}

// Fork implements ledger.Table.
func (l *Log) Fork() ledger.Table {
	fork := *l
	fork.entries, fork.seqByID = l.entries.Copy(), l.seqByID.Copy()
	return &fork
}

var errDamaged = errors.New("not a part of a change")

// Apply implements ledger.Table. The parts of a change are added in order, and deleted in order.
func (l *Log) Apply(key string, value []byte) error {
	if len(key) != len(partKey(0, 0)) {
		return errDamaged
	}
	seq, part := binary.BigEndian.Uint64([]byte(key)), binary.BigEndian.Uint32([]byte(key[8:]))
	next := Entry{Seq: seq, Automatic: true, firstPart: part, endPart: part, counts: newCounts()}
	if old, ok := l.entries.Get(seq); ok {
		l.remove(old)
		next = *old
	}
	if len(value) == 0 {
		next.firstPart = part + 1
	} else {
		header := new(musterv1.Change)
		if _, err := consume(value, header); err != nil {
			return err
		}
		next.addPart(header, len(value))
	}
	if next.firstPart < next.endPart {
		l.add(&next)
	}
	return nil
}

func (e *Entry) addPart(header *musterv1.Change, bytes int) {
	if e.ID == "" {
		e.ID, e.Actor, e.Time = header.Id, header.Actor, header.Time.AsTime()
	}
	if e.Reason == "" {
		e.Reason = header.Reason
	}
	e.Automatic = e.Automatic && header.Automatic
	e.endPart++
	e.bytes += bytes
	e.counts = counts{e.counts.Copy()}
	for _, count := range header.Counts {
		e.counts.add(count)
	}
}

func (l *Log) add(e *Entry) {
	l.entries.Set(e.Seq, e)
	if e.beingDeleted() {
		l.beingDeleted++
		return
	}
	l.seqByID.Set(e.ID, e.Seq)
	l.usageOf(e).add(e, +1)
}

func (l *Log) remove(e *Entry) {
	l.entries.Delete(e.Seq)
	if e.beingDeleted() {
		l.beingDeleted--
		return
	}
	l.seqByID.Delete(e.ID)
	l.usageOf(e).add(e, -1)
}

func partKey(seq uint64, part uint32) string {
	return string(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, seq), part))
}

// consume decodes the first message of a part, and returns the rest.
func consume(data []byte, m proto.Message) (rest []byte, _ error) {
	encoded, n := protowire.ConsumeBytes(data)
	if n < 0 {
		return nil, errDamaged
	}
	return data[n:], proto.Unmarshal(encoded, m)
}

// counts has one ChangeCount for the items that are alike.
type counts struct {
	*btree.Map[string, *musterv1.ChangeCount]
}

func newCounts() counts { return counts{new(btree.Map[string, *musterv1.ChangeCount])} }

// add takes ownership of more. It changes no count that it has, because an older snapshot may share it.
func (c counts) add(more *musterv1.ChangeCount) {
	key := strings.Join([]string{more.Kind, more.Action, more.Cluster, more.FormerCluster}, "\x00")
	if known, ok := c.Get(key); ok {
		more.Count += known.Count
		more.FirstName = known.FirstName
		more.Fields = append(more.Fields, known.Fields...)
	}
	slices.Sort(more.Fields)
	more.Fields = slices.Compact(more.Fields)
	c.Set(key, more)
}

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
