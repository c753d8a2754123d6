// Package store is the interface between muster and its disk.
//
// A store is one history of commits over a few buckets of keys. It holds no
// rules. A daemon reads it into memory, checks each write against what it has
// read, and commits on the condition that nothing came in between. That is all
// it takes for several daemons to share a store, so each rule is written once,
// above this package.
package store

import (
	"context"
	"errors"
	"fmt"
)

// Format is the version of everything stored: the layout of each kind of store,
// and the encoding of every key and value. A change that an older muster would
// misread needs a new number, and a migration from the old one.
const Format = 2

// A Store is safe for concurrent use.
type Store interface {
	// Head returns a head that was current at some moment during the call.
	Head(ctx context.Context) (Head, error)

	// Scan visits each range in key order, all as of the head that it returns.
	// The visitor must copy any value that it keeps, and should be quick.
	Scan(ctx context.Context, ranges []Range, visit func(Op) error) (Head, error)

	// Commit applies ops in order, all or none, and returns the new head once
	// they are durable. It returns ErrConflict unless base is the head. After
	// ErrConflict, ErrTooLarge or ErrFull nothing was written. After any other
	// error, only Head can tell.
	Commit(ctx context.Context, base Head, ops []Op) (Head, error)

	// Since returns the commits that lead from base to the head, or ErrGap.
	Since(ctx context.Context, base Head) ([]Commit, error)

	// Moved receives after another process may have committed. It is nil for a
	// store that cannot be shared.
	Moved() <-chan struct{}

	// Turn waits until other processes are done committing. Without turns a busy
	// writer could starve a slow one. Safety never depends on them.
	Turn(ctx context.Context) (release func(), err error)

	// Limits returns the most that one commit may hold.
	Limits() Limits

	// Close releases the store. Later calls fail.
	Close() error
}

// An Upgrader is a Store that may hold data of an earlier format. Opening it and
// committing to it leave the format as it is, so that an earlier muster can go on using it.
type Upgrader interface {
	// Format returns the format of the stored data.
	Format(ctx context.Context) (uint64, error)

	// Upgrade is Commit, and also marks the store as having the current Format.
	// From then on no earlier muster opens the store, or commits to it.
	Upgrade(ctx context.Context, base Head, ops []Op) (Head, error)
}

// A Checker is a Store that can be readable and yet need repair.
type Checker interface {
	// Check says what is wrong with the store, or returns nil. It is quick.
	Check() error
}

// A Head names the state of a store after one commit. The zero Head is that of
// a store with no commits.
type Head struct {
	// Revision counts commits.
	Revision uint64
	// Nonce is random for each commit. Revisions repeat after a store is
	// restored from a copy; heads do not.
	Nonce uint64
}

// A Bucket is a space of keys. Its name consists of lower-case letters.
type Bucket string

// An Op gives a key a value, or deletes the key if the value is empty. A key is
// any bytes, and not empty.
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
}

// Everything is the ranges for a scan of the whole store.
var Everything = []Range{{}}

// A Commit is one step of a store's history.
type Commit struct {
	Head Head
	Ops  []Op
}

// The errors that callers act on.
var (
	ErrConflict = errors.New("another commit came first")
	ErrGap      = errors.New("the store does not have the commits since that head")
	ErrTooLarge = errors.New("the change is too large for one commit")
	ErrFull     = errors.New("the store has no room")
)

// CheckFormat refuses data that this version of muster can neither read nor migrate.
func CheckFormat(format uint64) error {
	if format < 1 || format > Format {
		return fmt.Errorf("it has format %d, and this muster reads formats 1 to %d; run the muster that wrote it, or a later one",
			format, Format)
	}
	return nil
}
