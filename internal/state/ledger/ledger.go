// Package ledger keeps a store's content in memory. Within a daemon, it is the only writer of the store.
//
// Readers get an immutable Snapshot, so they never wait for the disk.
//
// A write is a function, called a Plan, that takes a snapshot and returns ops. One goroutine runs the waiting writes
// in order, and each write sees the changes of those before it. The goroutine commits their ops together. Only after
// the commit is the new snapshot published, and do the writers get their replies. While the store works on one commit,
// the goroutine plans the next on top of it.
//
// Tables are built only from the stored bytes. That is so for a write in this daemon, for a write in another daemon,
// and for loading at start-up. Memory therefore cannot disagree with the store.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster-ccm/muster/store"
)

// ErrUnavailable wraps any failure to reach the store. A write that fails with
// it may have happened.
var ErrUnavailable = errors.New("the store is unavailable")

var errClosed = fmt.Errorf("%w: the daemon is stopping", ErrUnavailable)

// storeTimeout is the time limit for one attempt to commit or to reload.
const storeTimeout = time.Minute

// A Ledger is the in-memory copy of one store. It is safe for concurrent use.
type Ledger struct {
	store   store.Store
	schemas []Schema
	log     *slog.Logger

	current atomic.Pointer[Snapshot]
	// publishLock is held by the goroutine that builds the next snapshot. It is a channel instead of a mutex, so that
	// a reader can stop waiting when its context ends.
	publishLock chan struct{}
	writes      chan *write
	followers   followers

	stopping <-chan struct{}
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Open loads the tables from the store. The caller must close the ledger first, and then the store.
func Open(ctx context.Context, st store.Store, log *slog.Logger, schemas ...Schema) (*Ledger, error) {
	l := &Ledger{
		store: st, schemas: schemas, log: log,
		publishLock: make(chan struct{}, 1), writes: make(chan *write),
		followers: followers{all: map[*follower]struct{}{}},
	}
	snapshot, err := load(ctx, st, schemas)
	if err != nil {
		return nil, err
	}
	l.current.Store(snapshot)

	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.stopping = ctx.Done()
	l.running.Go(func() { l.commitWrites(ctx) })
	l.running.Go(func() { l.followStore(ctx) })
	l.running.Go(func() { l.logCheckFailures(ctx) })
	return l, nil
}

// Close stops accepting writes, and ends every call of Follow.
func (l *Ledger) Close() {
	l.stop()
	l.running.Wait()
	l.followers.dropAll(errClosed)
}

type snapshotKey struct{}

// Begin reads a snapshot, and returns a context in which Read always returns that snapshot. A request that calls
// Begin asks the store only once, however many layers call Read.
func (l *Ledger) Begin(ctx context.Context) (context.Context, *Snapshot, error) {
	s, err := l.Read(ctx)
	if err != nil {
		return ctx, nil, err
	}
	return context.WithValue(ctx, snapshotKey{}, s), s, nil
}

// Read returns a snapshot that includes every write that any daemon acknowledged before the call.
func (l *Ledger) Read(ctx context.Context) (*Snapshot, error) {
	if s, ok := ctx.Value(snapshotKey{}).(*Snapshot); ok {
		return s, nil
	}
	before := l.current.Load()
	head, err := l.store.Head(ctx)
	if err != nil {
		return nil, unavailable(err)
	}
	// A snapshot with a higher revision than the store's head may hold commits that a restore has undone. Trust such
	// a snapshot only if it descends from that head, and memory was not already past the head when this call began.
	fresh := func(s *Snapshot) bool {
		return s.Head == head || before.Head.Revision <= head.Revision && s.descendsFrom(head)
	}
	if s := l.current.Load(); fresh(s) {
		return s, nil
	}
	err = l.withPublishLock(ctx, func() error {
		if fresh(l.current.Load()) {
			return nil
		}
		return l.catchUp(ctx)
	})
	if err != nil {
		return nil, unavailable(err)
	}
	return l.current.Load(), nil
}

// Latest returns the newest snapshot in memory, which may lag behind another daemon.
func (l *Ledger) Latest() *Snapshot { return l.current.Load() }

// Limits returns the most that one write may hold.
func (l *Ledger) Limits() store.Limits { return l.store.Limits() }

// Scan reads ranges directly from the store. It is for buckets that are not kept in memory.
func (l *Ledger) Scan(ctx context.Context, ranges []store.Range, visit func(store.Op) error) error {
	if _, err := l.store.Scan(ctx, ranges, visit); err != nil {
		return unavailable(err)
	}
	return nil
}

// withPublishLock runs step while holding publishLock.
func (l *Ledger) withPublishLock(ctx context.Context, step func() error) error {
	select {
	case l.publishLock <- struct{}{}:
		defer func() { <-l.publishLock }()
		return step()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// catchUp applies and publishes the store's commits that are not yet in memory. The caller must hold publishLock.
func (l *Ledger) catchUp(ctx context.Context) error {
	commits, err := l.store.Since(ctx, l.current.Load().Head)
	if errors.Is(err, store.ErrGap) {
		return l.reload(ctx)
	}
	for _, commit := range commits {
		next := l.current.Load().draft()
		if err := next.apply(commit.Ops); err != nil {
			// A later commit may have made the data valid again. For example, the last commit of a restore does.
			return l.reload(ctx)
		}
		l.publish(next.Snapshot, commit)
	}
	return err
}

// reload reads the whole store again, and drops all followers. The caller must hold publishLock.
func (l *Ledger) reload(ctx context.Context) error {
	// Ignore the caller's deadline. If it were shorter than a reload takes, no reload would ever finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	snapshot, err := load(ctx, l.store, l.schemas)
	if err != nil {
		return err
	}
	previous := l.current.Swap(snapshot)
	from, to := previous.Head.Revision, snapshot.Head.Revision
	if to < from {
		l.log.Error("the store has gone back in time: it was emptied, or restored from a copy", "from", from, "to", to)
	} else {
		l.log.Warn("reloaded the store", "from", from, "to", to)
	}
	l.followers.dropAll(fmt.Errorf("%w: the store was reloaded", ErrDropped))
	return nil
}

// followStore keeps followers up to date with other daemons' commits. While the store is unreachable it drops the
// followers, so that their clients can connect to a daemon that reaches the store.
func (l *Ledger) followStore(ctx context.Context) {
	if l.store.Moved() == nil {
		return
	}
	for lost := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-l.store.Moved():
		case <-time.After(time.Second): // also poll, because Moved does not signal that the store is unreachable
		}
		_, err := l.Read(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && !lost:
			l.log.Error("lost the store", "error", err)
		case err == nil && lost:
			l.log.Info("the store is back")
		}
		lost = err != nil
		if lost {
			l.followers.dropAll(err)
		}
	}
}

// Check returns an error if the store needs repair even though reads still work. See store.Checker.
func (l *Ledger) Check() error {
	if checker, ok := l.store.(store.Checker); ok {
		return checker.Check()
	}
	return nil
}

// logCheckFailures logs when Check begins to fail, and when it passes again.
func (l *Ledger) logCheckFailures(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		err := l.Check()
		if err != nil && !failing {
			l.log.Error("the store takes no writes", "error", err)
		} else if err == nil && failing {
			l.log.Info("the store takes writes again")
		}
		failing = err != nil
	}
}

func unavailable(err error) error { return fmt.Errorf("%w: %w", ErrUnavailable, err) }
