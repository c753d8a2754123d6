// Package store is the interface between the muster daemon and its storage.
//
// A store is a linear history of commits over a few buckets of keys. It knows nothing about records or their rules. A
// daemon reads the store into memory and checks each write against that copy. It then commits the write on the
// condition that no other commit was made in the meantime (optimistic concurrency). This condition is enough for
// several daemons to share a store. So each rule is written once, in the packages that use this one.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Format is the version of everything stored: the layout of each kind of store, and the encoding of every key and
// value. A release that stores anything new raises it, so a daemon never meets a stored field that it does not know.
const Format = 3

// A Store holds a daemon's data. It is safe for concurrent use.
type Store interface {
	// Head returns a head that was current at some moment during the call.
	Head(ctx context.Context) (Head, error)

	// Scan calls visit for each entry of each range, in key order. It reads one consistent state, and returns the
	// head of that state. visit must copy any value that it keeps, and should return quickly.
	Scan(ctx context.Context, ranges []Range, visit func(Op) error) (Head, error)

	// Commit applies ops atomically and in order, and returns the new head once they are durable. It returns
	// ErrConflict if base is not the current head.
	//
	// After ErrConflict, ErrTooLarge or ErrFull, nothing was written. After any other error the commit may or may not
	// have happened; call Head to find out.
	Commit(ctx context.Context, base Head, ops []Op) (Head, error)

	// Format returns the format of the stored data, which may be an older one. Opening a store and committing to it do
	// not change the format, so an older muster can still use it.
	Format(ctx context.Context) (uint64, error)

	// Upgrade works like Commit, and also marks the store as having the current Format. After that, an older muster
	// can neither open the store nor commit to it.
	Upgrade(ctx context.Context, base Head, ops []Op) (Head, error)

	// Since returns the commits that were made after base, oldest first. It returns ErrGap if it does not have all of
	// them, or if base is not in the store's history.
	Since(ctx context.Context, base Head) ([]Commit, error)

	// Moved returns a channel that receives a value after another process may have committed. It returns nil for a
	// store that cannot be shared.
	Moved() <-chan struct{}

	// Turn takes a write lock that is shared between processes, and waits while another process holds it. The lock
	// only provides fairness: without it, a busy writer could starve a slow one. Commit is safe without it.
	Turn(ctx context.Context) (release func(), err error)

	// Limits returns the most that one commit may hold.
	Limits() Limits

	// Close releases the store. Later calls fail.
	Close() error
}

type reserveKey struct{}

// WithReserve marks a write that takes someone's access away, and so must work on a full disk. A store may keep room
// that only such a commit can use.
func WithReserve(ctx context.Context) context.Context {
	return context.WithValue(ctx, reserveKey{}, true)
}

// MayUseReserve reports whether a context comes from WithReserve.
func MayUseReserve(ctx context.Context) bool { return ctx.Value(reserveKey{}) != nil }

// A Checker is a Store that can detect that it needs repair, even while reads still work.
type Checker interface {
	// Check returns an error that says what is wrong with the store, or nil. It returns quickly.
	Check() error
}

// A BackupKeeper is a Store that outlives the disks of its daemons, and so keeps the backup from before a migration.
type BackupKeeper interface {
	// KeepBackup stores a file in place of the last one, where neither Scan nor Since sees it. It returns ErrConflict if
	// base is not the current head.
	KeepBackup(ctx context.Context, base Head, file []byte) error
}

// A Head identifies the state of a store after one commit. A store with no commits has the zero Head.
type Head struct {
	// Revision counts commits.
	Revision uint64
	// Nonce is a random number, chosen for each commit. After a store is restored from a copy, its revisions repeat.
	// The nonce keeps the new heads different from the old ones.
	Nonce uint64
}

// A Bucket is a namespace for keys. Its name consists of lower-case letters.
type Bucket string

// An Op sets a key to a value, or deletes the key if the value is empty. A key may contain any bytes, and must not be
// empty.
type Op struct {
	Bucket Bucket
	Key    string
	Value  []byte
}

// A Range is the keys of one bucket that start with a prefix. The zero Range is
// every key of every bucket.
type Range struct {
	Bucket Bucket
	Prefix string
	// From and To, unless they are empty, narrow a bucket's range to the keys that are at least From, and less than To.
	From, To string
	// Limit, unless it is zero, narrows a bucket's range to its first keys.
	Limit int
}

// Everything makes Scan read the whole store.
var Everything = []Range{{}}

// A Commit is one step of a store's history.
type Commit struct {
	Head Head
	Ops  []Op
}

// Callers check for these errors with errors.Is.
var (
	ErrConflict = errors.New("another commit came first")
	ErrGap      = errors.New("the store does not have the commits since that head")
	ErrTooLarge = errors.New("the change is too large for one commit")
	ErrFull     = errors.New("the store has no room")
)

// CheckFormat returns an error if this version of muster can neither read nor migrate the format.
func CheckFormat(format uint64) error {
	if format < 1 || format > Format {
		return fmt.Errorf("it has format %d, and this muster reads formats 1 to %d; "+
			"run the muster that wrote it, or a later one", format, Format)
	}
	return nil
}

// Limits is the most that one commit may hold. A zero field means no limit.
type Limits struct {
	Ops   int
	Bytes int
}

// Allow reports whether a commit of that many ops and bytes is within the limits.
func (l Limits) Allow(ops, bytes int) bool {
	return (l.Ops == 0 || ops <= l.Ops) && (l.Bytes == 0 || bytes <= l.Bytes)
}

// Fit returns how many of the first ops fit in one commit. It counts the first op even if that is too large.
func (l Limits) Fit(ops []Op) int {
	size := 0
	for i := range ops {
		size += Size(ops[i : i+1])
		if i > 0 && !l.Allow(i+1, size) {
			return i
		}
	}
	return len(ops)
}

// Size returns the size of ops in bytes, counted as Limits counts it.
func Size(ops []Op) int {
	size := 0
	for _, op := range ops {
		size += len(op.Bucket) + len(op.Key) + len(op.Value)
	}
	return size
}

// Coalesce returns the last op for each key, sorted by bucket and key. Both stores need this: bbolt takes quadratic
// time for unsorted inserts, and etcd refuses a transaction that puts a key twice.
func Coalesce(ops []Op) []Op {
	// Sorting the positions is quicker than a stable sort of the ops.
	order := make([]int, len(ops))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &ops[i], &ops[j]
		if a.Bucket != b.Bucket {
			return strings.Compare(string(a.Bucket), string(b.Bucket))
		}
		return cmp.Or(strings.Compare(a.Key, b.Key), j-i)
	})
	sorted := make([]Op, len(ops))
	for at, i := range order {
		sorted[at] = ops[i]
	}
	return slices.CompactFunc(sorted, func(a, b Op) bool { return a.Bucket == b.Bucket && a.Key == b.Key })
}

// Next returns a head for the commit that follows h. Each call picks a new random nonce.
func (h Head) Next() Head {
	return Head{Revision: h.Revision + 1, Nonce: rand.Uint64()}
}
