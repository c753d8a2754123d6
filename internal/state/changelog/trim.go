package changelog

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// DefaultRetention is a year and a month, so that a yearly audit finds the whole year.
const DefaultRetention = 400 * 24 * time.Hour

// The log is counted once it has grown by countEveryBytes, or else countEvery after the last count. Every search reads
// the parts that are not indexed yet.
const (
	countEveryBytes = 64 << 10
	countEvery      = time.Hour
)

// A checkpoint is how far the trimmers of a store have come.
type checkpoint struct {
	// Version counts their commits, so that only one of them works at a time.
	Version uint64
	// Counted is the last part that the accounts include, and Written is the log's end.written at the last count.
	Counted, Written uint64
	// Indexed is the last part that the index includes. If it is behind Counted, the next Trim catches up.
	Indexed uint64
	// Excess is how many bytes are known to be over the limits.
	Excess int64
	// Clock is for how long a daemon has run. Ages are measured by it, so that a wrong date erases nothing.
	Clock time.Duration
	Marks []mark
	Large largeChange `json:",omitzero"`
	// Histories is how many bytes the class history had after it was last swept.
	Histories int64
	// AccessLost is the latest time of a part about access that has left the log.
	AccessLost time.Time `json:",omitzero"`
}

// A mark says that the log ended at a part when the checkpoint's Clock showed a time, or earlier.
type mark struct {
	Clock time.Duration
	Part  uint64
}

// A Trimmer keeps the log within its limits. Every daemon runs one.
type Trimmer struct {
	Ledger    *ledger.Ledger
	Retention time.Duration
	// Outlives returns what a record's history needs of an item that leaves the log, or nil.
	Outlives func(*ledger.Snapshot, Item) *musterv1.ChangeItem
	// Limit, unless it is zero, replaces the limit of each class.
	Limit Limit

	version uint64        // that of the last checkpoint that it has seen
	waited  time.Duration // since then
}

// Run calls Trim every second, until ctx ends. After a failure it waits longer, and leaves the work to a daemon that may
// have come first. The ledger logs when the store is lost or full.
func (t *Trimmer) Run(ctx context.Context) {
	for pause, last := time.Second, time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		now := time.Now()
		err := t.Trim(ctx, now.Sub(last)) // Sub uses the monotonic clock
		pause, last = time.Second, now
		if err != nil {
			pause = 30 * time.Second
		}
	}
}

// Trim is told how much time has passed since its last call. It counts the new parts, and deletes those that are too old
// or too many. Most calls have nothing to do, and neither read nor write the store.
func (t *Trimmer) Trim(ctx context.Context, elapsed time.Duration) error {
	s := stateOf(t.Ledger.Latest())
	t.waited += elapsed
	if s.checkpoint.Version != t.version {
		t.version, t.waited = s.checkpoint.Version, 0
	}
	r := &round{Trimmer: t, checkpoint: s.checkpoint}
	r.Clock += t.waited
	r.Marks = slices.Clone(r.Marks)

	markEvery := t.Retention / 128
	mustCount := s.last > r.Counted && (s.written-r.Written >= countEveryBytes || t.waited >= min(countEvery, markEvery))
	expired := 0 // how many marks
	for expired < len(r.Marks) && r.Clock-r.Marks[expired].Clock >= t.Retention {
		expired++
	}
	if !mustCount && r.Indexed == r.Counted && expired == 0 && r.Excess == 0 {
		return nil
	}

	if err := r.readAccounts(ctx); err != nil {
		return err
	}
	if s.last > r.Indexed {
		if err := r.count(ctx, s.end, markEvery); err != nil {
			return err
		}
	}
	if expired > 0 {
		if err := r.expire(ctx, r.Marks[expired-1].Part); err != nil {
			return err
		}
		r.Marks = r.Marks[expired:]
	}
	if err := r.shrink(ctx); err != nil {
		return err
	}
	r.Excess = 0
	return r.commit(ctx)
}

// count adds the new parts to their accounts, and to the index.
func (r *round) count(ctx context.Context, e end, markEvery time.Duration) error {
	var before *Part
	err := r.sweep(ctx, r.Indexed+1, e.last, func(p *Part) (more bool, err error) {
		if p.Number > r.Counted {
			r.book(p, p.weight)
			r.noteChange(p)
			r.Counted = p.Number
		}
		if !p.isHistory() {
			err = r.blockOf(p).add(p, before)
		}
		r.Indexed, before = p.Number, p
		return true, err
	})
	if err != nil {
		return err
	}
	if n := len(r.Marks); n == 0 || r.Marks[n-1].Clock < r.Clock {
		r.Marks = append(r.Marks, mark{Clock: r.Clock + markEvery})
	}
	r.Marks[len(r.Marks)-1].Part = e.last
	r.Counted, r.Indexed, r.Written, r.Excess = e.last, e.last, e.written, 0
	for _, bytes := range r.excess() {
		r.Excess += bytes
	}
	return nil
}

// expire takes the parts up to a number out of the log. Of those that had left it, it deletes what no history needs any more.
func (r *round) expire(ctx context.Context, last uint64) error {
	return r.sweep(ctx, 1, last, func(p *Part) (bool, error) { return true, r.keepHistory(p) })
}

// shrink brings each account within its limits. Once the class history has grown by a quarter, it also deletes what no
// record needs any more.
func (r *round) shrink(ctx context.Context) error {
	if err := r.takeOldest(ctx, r.excess()); err != nil {
		return err
	}
	r.Histories = min(r.Histories, r.historyBytes())
	if r.historyBytes() <= r.Histories+max(r.Histories/4, r.limitOf(history).Each) {
		return nil
	}
	err := r.sweep(ctx, 1, r.Counted, func(p *Part) (bool, error) {
		if !p.isHistory() {
			return true, nil
		}
		return true, r.keepHistory(p)
	})
	r.Histories = r.historyBytes()
	return err
}

func (r *round) historyBytes() (bytes int64) {
	for o, a := range r.accounts {
		if o.class == history {
			bytes += a.Bytes
		}
	}
	return bytes
}

func (r *round) limitOf(c class) Limit { return cmp.Or(r.Limit, c.limit()) }

// takeOldest removes the oldest parts of some accounts, until each has lost its excess.
func (r *round) takeOldest(ctx context.Context, excess map[owner]int64) error {
	first := r.Counted + 1
	for o := range excess {
		first = min(first, r.accounts[o].First)
	}
	return r.sweep(ctx, first, r.Counted, func(p *Part) (bool, error) {
		o := p.owner()
		if excess[o] == 0 {
			return true, nil
		}
		r.accounts[o].First = p.Number + 1
		excess[o] -= p.weight
		if excess[o] <= 0 {
			delete(excess, o)
		}
		return len(excess) > 0, r.keepHistory(p)
	})
}

// excess returns how many bytes each account must lose. A full class takes them from its largest accounts, so a token
// that has less than an equal share loses nothing. An eighth of a limit is freed at once, so that this is seldom needed.
func (r *round) excess() map[owner]int64 {
	owners, totals := map[class][]owner{}, map[class]int64{}
	for o := range r.accounts {
		if o.class != history {
			owners[o.class] = append(owners[o.class], o)
			totals[o.class] += r.countedBytes(o)
		}
	}
	excess := map[owner]int64{}
	for c, all := range owners {
		limit := r.limitOf(c)
		room := limit.All - limit.All/8
		slices.SortFunc(all, func(a, b owner) int { return cmp.Compare(r.countedBytes(a), r.countedBytes(b)) })
		for i, o := range all {
			has := r.countedBytes(o)
			keeps := has
			if has > limit.Each {
				keeps = limit.Each - limit.Each/8
			}
			if totals[c] > limit.All {
				keeps = min(keeps, room/int64(len(all)-i))
			}
			room -= keeps
			if keeps < has {
				excess[o] = has - keeps
			}
		}
	}
	return excess
}

// yieldToTrimmer delays a write while the log is far over its limits. On a store with small commits, a flood of writes
// could otherwise add parts faster than a trimmer can delete them.
func yieldToTrimmer(ctx context.Context, l *ledger.Ledger) {
	const farOver = 64 << 20
	if stateOf(l.Latest()).checkpoint.Excess > farOver && l.Limits() != (store.Limits{}) {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
	}
}
