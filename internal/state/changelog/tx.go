package changelog

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A Tx collects what one write commits: its ops, and the items that say what they do.
// Its Snapshot does not show those ops, until Advance is called.
type Tx struct {
	*ledger.Snapshot
	Caller auth.Caller
	// Time is that of the write. A request that takes several commits gives them all the same one.
	Time time.Time

	header *musterv1.Change
	writer Writer
	// shown is how many of the ops the Snapshot shows.
	shown int
}

// Advance has the Snapshot show the ops so far, for a write whose parts build on each other.
func (tx *Tx) Advance() (err error) {
	tx.Snapshot, err = tx.With(tx.writer.ops[tx.shown:]...)
	tx.shown = len(tx.writer.ops)
	return err
}

// Write adds ops to the commit.
func (tx *Tx) Write(ops ...store.Op) { tx.writer.ops = append(tx.writer.ops, ops...) }

// Put adds the op that stores a message. A message with no field set is deleted. If the message cannot be encoded,
// the whole write fails.
func (tx *Tx) Put(bucket store.Bucket, key string, m proto.Message) (value []byte) {
	value, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	tx.writer.err = cmp.Or(tx.writer.err, err)
	tx.Write(store.Op{Bucket: bucket, Key: key, Value: value})
	return value
}

// Log adds an item to the caller's change. The item must hold no secret.
func (tx *Tx) Log(item *musterv1.ChangeItem) { tx.log(Item{ChangeItem: item}) }

// LogRecord is Log for the write of a record, whose history is to show the item with this action and time.
func (tx *Tx) LogRecord(item *musterv1.ChangeItem, edit musterv1.HistoryEntry_Action, at *timestamppb.Timestamp) Position {
	return tx.log(Item{ChangeItem: item, OfRecord: true, Edit: edit, Time: at})
}

func (tx *Tx) log(item Item) Position {
	if tx.header == nil {
		c := &tx.Caller
		tx.writer.end = stateOf(tx.Snapshot).end
		tx.header = &musterv1.Change{
			Id: c.ChangeID, Time: timestamppb.New(tx.Time.Truncate(time.Microsecond)),
			Actor: c.Name, Reason: c.Reason, Automatic: c.Automatic,
		}
		if c.Address != "" {
			tx.header.Addresses = []string{c.Address}
		}
		if c.Credential != "" {
			tx.header.Credentials = []string{c.Credential}
		}
	}
	return tx.writer.Add(tx.header, item)
}

// Apply is ledger.Apply for a write that belongs in the log. A caller without a change id gets a new one.
func Apply[T any](ctx context.Context, l *ledger.Ledger, caller auth.Caller, validateOnly bool,
	plan func(*Tx) (T, error),
) (T, error) {
	caller = WithID(caller)
	yieldToTrimmer(ctx, l)
	return ledger.Apply(ctx, l, validateOnly, func(s *ledger.Snapshot) (T, []store.Op, error) {
		tx := &Tx{Snapshot: s, Caller: caller, Time: time.Now()}
		result, err := plan(tx)
		if err != nil {
			return result, nil, err
		}
		ops, err := tx.writer.Finish()
		return result, ops, err
	})
}

// OpsOf returns the ops that add a change to the log. They are valid only in the commit that follows the snapshot.
func OpsOf(s *ledger.Snapshot, caller auth.Caller, items ...*musterv1.ChangeItem) ([]store.Op, error) {
	tx := &Tx{Snapshot: s, Caller: WithID(caller), Time: time.Now()}
	for _, item := range items {
		tx.Log(item)
	}
	return tx.writer.Finish()
}

// WithID gives a caller a change id, unless it has one. Use it to make one change of several writes.
func WithID(caller auth.Caller) auth.Caller {
	if caller.ChangeID == "" {
		caller.ChangeID = changeid.New()
	}
	return caller
}
