package changelog

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	// itemsPerPart lets a reader fetch one page of a large change, and not all of it.
	itemsPerPart = 500
	// openFor is how long writes may join a change. An id that is used for ever would make one entry grow for ever.
	openFor = 24 * time.Hour
)

// OpsFor returns how many ops the log adds to a commit that has so many items.
func OpsFor(items int) int { return (items + itemsPerPart - 1) / itemsPerPart }

// A Tx collects what one write commits: its ops, and the items that say what they do.
// Its Snapshot does not show those ops.
type Tx struct {
	*ledger.Snapshot
	Caller auth.Caller

	ops   []store.Op
	parts []*part
	err   error
}

type part struct {
	items  []byte
	length int
	counts counts
}

// Write adds ops to the commit.
func (tx *Tx) Write(ops ...store.Op) { tx.ops = append(tx.ops, ops...) }

// Put adds the op that stores a message. A message with no field set is deleted. If the message cannot be encoded,
// the whole write fails.
func (tx *Tx) Put(bucket store.Bucket, key string, m proto.Message) (value []byte) {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	tx.err = cmp.Or(tx.err, err)
	tx.Write(store.Op{Bucket: bucket, Key: key, Value: value})
	return value
}

// Log adds an item to the caller's change. The item must hold no secret.
func (tx *Tx) Log(item *musterv1.ChangeItem) {
	if len(tx.parts) == 0 || tx.parts[len(tx.parts)-1].length == itemsPerPart {
		tx.parts = append(tx.parts, &part{counts: newCounts()})
	}
	p := tx.parts[len(tx.parts)-1]
	p.items = tx.appendMessage(p.items, item)
	p.length++

	count := &musterv1.ChangeCount{
		Kind: item.Kind, Action: item.Action, Cluster: item.Cluster, FormerCluster: item.FormerCluster,
		Count: 1, FirstName: item.Name,
	}
	for _, change := range item.Changes {
		count.Fields = append(count.Fields, change.Field)
	}
	p.counts.add(count)
}

func (tx *Tx) appendMessage(to []byte, m proto.Message) []byte {
	encoded, err := proto.Marshal(m)
	tx.err = cmp.Or(tx.err, err)
	return protowire.AppendBytes(to, encoded)
}

// Apply is ledger.Apply for a write that belongs in the log. A caller without a change id gets a new one.
func Apply[T any](ctx context.Context, l *ledger.Ledger, caller auth.Caller, validateOnly bool,
	plan func(*Tx) (T, error),
) (T, error) {
	caller = WithID(caller)
	return ledger.Apply(ctx, l, validateOnly, func(s *ledger.Snapshot) (T, []store.Op, error) {
		tx := &Tx{Snapshot: s, Caller: caller}
		result, err := plan(tx)
		if err == nil && len(tx.parts) > 0 {
			err = tx.writeParts(time.Now())
		}
		return result, tx.ops, cmp.Or(err, tx.err)
	})
}

// WithID gives a caller a change id, unless it has one. Use it to make one change of several writes.
func WithID(caller auth.Caller) auth.Caller {
	if caller.ChangeID == "" {
		caller.ChangeID = changeid.New()
	}
	return caller
}

func (tx *Tx) writeParts(now time.Time) error {
	caller, log := tx.Caller, Of(tx.Snapshot)
	lastSeq, _, _ := log.entries.Max()
	seq, number := lastSeq+1, uint32(0)
	switch begun := log.Find(caller.ChangeID); {
	case begun == nil:
	case begun.Actor != caller.Name:
		return refusal.OfField(refusal.Taken, changeid.Header, "%s belongs to another token; use a new id", begun.ID)
	case now.Sub(begun.Time) > openFor:
		return refusal.OfField(refusal.Taken, changeid.Header, "%s began more than a day ago; use a new id", begun.ID)
	default:
		seq, number = begun.Seq, begun.endPart
	}
	for _, p := range tx.parts {
		header := tx.appendMessage(nil, &musterv1.Change{
			Id: caller.ChangeID, Time: timestamppb.New(now.Truncate(time.Microsecond)), Actor: caller.Name,
			Reason: caller.Reason, Automatic: caller.Automatic, Counts: p.counts.Values(),
		})
		tx.Write(store.Op{Bucket: bucket, Key: partKey(seq, number), Value: append(header, p.items...)})
		p.items = nil
		number++
	}
	return nil
}
