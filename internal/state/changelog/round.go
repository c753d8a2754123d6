package changelog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// An owner is one token's share of one class.
type owner struct {
	class class
	actor string
}

func (p *Part) owner() owner { return owner{p.class, p.Header.Actor} }

// An account is how much of the log an owner takes.
type account struct {
	Bytes int64
	// First is a number before which it has no part.
	First uint64
	// Latest is what its latest request has written.
	Latest run `json:",omitzero"`
}

// A request is told by its change's id and its time. Many requests may have the same id.
type request struct {
	ID       string
	UnixNano int64
}

func (p *Part) request() request { return request{p.Header.Id, p.Header.Time.AsTime().UnixNano()} }

// A run is the parts of one request that follow each other in an account.
type run struct {
	request
	Bytes int64
}

// A round is one Trim. Each of its commits leaves the accounts in agreement with the parts, so it may stop at any time.
type round struct {
	*Trimmer
	checkpoint
	accounts map[owner]*account

	// What the next commit is to store.
	ops     []store.Op
	bytes   int
	changed map[owner]bool
	removed map[string][]uint64 // the numbers of the parts that leave the log, by change id
	blocks  map[string]*block
}

func (r *round) readAccounts(ctx context.Context) error {
	r.accounts, r.changed = map[owner]*account{}, map[owner]bool{}
	r.removed, r.blocks = map[string][]uint64{}, map[string]*block{}
	return r.Ledger.Scan(ctx, []store.Range{{Bucket: usageBucket}}, func(op store.Op) error {
		a := new(account)
		r.accounts[owner{class(op.Key[0]), op.Key[1:]}] = a
		return json.Unmarshal(op.Value, a)
	})
}

// book adds bytes to the account of a part.
func (r *round) book(p *Part, bytes int64) {
	o := p.owner()
	a := cmp.Or(r.accounts[o], &account{First: p.Number})
	a.Bytes += bytes
	if bytes > 0 {
		a.First = min(a.First, p.Number)
	}
	r.accounts[o], r.changed[o] = a, true
}

// blockOf returns a part's block of the index, for the next commit to store.
func (r *round) blockOf(p *Part) *block {
	key := blockKey(p.Number)
	if r.blocks[key] == nil {
		stored := cmp.Or(index.Get(r.Ledger.Latest(), key), &block{earliest: math.MaxInt64})
		r.blocks[key] = &block{stored.earliest, slices.Clone(stored.entries)}
	}
	return r.blocks[key]
}

// sweep visits the parts from first to last, until visit returns false.
func (r *round) sweep(ctx context.Context, first, last uint64, visit func(*Part) (more bool, _ error)) error {
	if len(r.ops) > 0 { // the sweep must read what an earlier one has done
		if err := r.commit(ctx); err != nil {
			return err
		}
	}
	for parts, err := range walk(ctx, r.Ledger, first, last) {
		if err != nil {
			return err
		}
		for _, p := range parts {
			more, err := visit(p)
			if err == nil {
				err = r.commitIfFull(ctx)
			}
			if err != nil || !more {
				return err
			}
		}
	}
	return nil
}

// keepHistory takes a part out of the log, and keeps of it only what the records' histories need.
func (r *round) keepHistory(p *Part) error {
	items, err := p.Items()
	if err != nil {
		return err
	}
	snapshot := r.Ledger.Latest()
	var kept []byte
	next, dropped := Position(p.Number*itemsPerPart), false
	for _, item := range items {
		item.ChangeItem = r.Outlives(snapshot, item)
		if item.ChangeItem == nil {
			dropped = true
			continue
		}
		kept = append(kept, make([]byte, item.Position-next)...)
		kept, err = appendItem(kept, item)
		if err != nil {
			return err
		}
		next = item.Position + 1
	}
	if p.isHistory() && !dropped {
		return nil
	}
	return r.replace(p, kept)
}

// replace deletes a part, or makes it one of the class history with these items.
func (r *round) replace(p *Part, items []byte) (err error) {
	r.book(p, -p.weight)
	if at := p.Header.Time.AsTime(); p.isAboutAccess() && at.After(r.AccessLost) {
		r.AccessLost = at
	}
	if !p.isHistory() {
		r.ops = append(r.ops, store.Op{Bucket: idsBucket, Key: p.idKey()})
		r.removed[p.Header.Id] = append(r.removed[p.Header.Id], p.Number)
		r.blockOf(p).remove(p)
	}
	op := store.Op{Bucket: partsBucket, Key: numberKey(p.Number)}
	if len(items) > 0 {
		p.class, p.items, p.Header.Counts = history, items, nil
		op, err = p.op()
		r.book(p, weightOf(op.Value))
	}
	r.ops, r.bytes = append(r.ops, op), r.bytes+len(op.Value)
	return err
}

// commitIfFull commits unless there is room for one more part. Other writes wait for a commit, so it is never large.
func (r *round) commitIfFull(ctx context.Context) error {
	const maxOps, opsOfOneMore = 1000, 7
	ops, bytes := len(r.ops)+len(r.changed)+len(r.removed)+len(r.blocks)+opsOfOneMore, r.bytes
	for _, b := range r.blocks {
		bytes += 4 * len(b.entries)
	}
	if ops < maxOps && bytes < 4*bytesPerPart && r.Ledger.Limits().Allow(ops, 0) {
		return nil
	}
	return r.commit(ctx)
}

var errOvertaken = errors.New("another daemon is trimming the log")

func (r *round) commit(ctx context.Context) error {
	ops, err := r.markPartial(ctx)
	if err != nil {
		return err
	}
	ops = append(ops, r.ops...)
	for o := range r.changed {
		op := store.Op{Bucket: usageBucket, Key: string([]byte{byte(o.class)}) + o.actor}
		if r.accounts[o].Bytes > 0 {
			op.Value, _ = json.Marshal(r.accounts[o]) // numbers always encode
		}
		ops = append(ops, op)
	}
	for key, b := range r.blocks {
		ops = append(ops, b.op(key))
	}
	base := r.Version
	r.Version++
	value, _ := json.Marshal(r.checkpoint)
	ops = append(ops, store.Op{Bucket: stateBucket, Key: checkpointKey, Value: value})

	counted := r.Counted
	err = r.Ledger.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
		// A store that has been emptied or restored may have the same version, and a shorter log.
		if now := stateOf(s); now.checkpoint.Version != base || now.last < counted {
			return nil, errOvertaken
		}
		return ops, nil
	})
	if err != nil {
		return err
	}
	r.version, r.waited = r.Version, 0
	r.ops, r.bytes = nil, 0
	clear(r.changed)
	clear(r.removed)
	clear(r.blocks)
	return nil
}

// markPartial returns the ops that mark the changes which lose some of their parts. The mark is on the first part that
// stays, and so moves on when that one leaves.
func (r *round) markPartial(ctx context.Context) (ops []store.Op, _ error) {
	var ranges []store.Range
	for _, id := range slices.Sorted(maps.Keys(r.removed)) {
		ranges = append(ranges, store.Range{Bucket: idsBucket, Prefix: idPrefix(id), Limit: len(r.removed[id]) + 1})
	}
	marked := ""
	err := r.Ledger.Scan(ctx, ranges, func(op store.Op) error {
		if id := idOf(op.Key); id != marked && !slices.Contains(r.removed[id], numberOf(op.Key)) {
			ops = append(ops, store.Op{Bucket: idsBucket, Key: op.Key, Value: []byte(partial + string(op.Value[1:]))})
			marked = id
		}
		return nil
	})
	return ops, err
}
