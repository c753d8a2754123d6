// Package ledger keeps a store's content in memory, and is its only writer.
//
// Readers get an immutable Snapshot, so they never wait for the disk. A write is
// a function from a snapshot to ops. One goroutine runs the waiting writes in
// turn, each seeing those before it, commits their ops together, and only then
// publishes the result and answers them. Tables are built from the stored bytes
// alone, whether those come from a write here, from another daemon or from the
// disk at start-up, so memory cannot disagree with the store.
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

// storeTimeout bounds one attempt to commit or catch up.
const storeTimeout = time.Minute

// A Ledger is safe for concurrent use.
type Ledger struct {
	store   store.Store
	schemas []Schema
	log     *slog.Logger

	current atomic.Pointer[Snapshot]
	// advancing is held by whoever makes the next snapshot. It is a channel so
	// that a reader can stop waiting for it.
	advancing chan struct{}
	writes    chan *write
	followers followers

	stopping <-chan struct{}
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Open loads the tables from the store, which the caller closes after the ledger.
func Open(ctx context.Context, st store.Store, log *slog.Logger, schemas ...Schema) (*Ledger, error) {
	l := &Ledger{store: st, schemas: schemas, log: log, advancing: make(chan struct{}, 1), writes: make(chan *write)}
	snapshot, err := load(ctx, st, schemas)
	if err != nil {
		return nil, err
	}
	l.current.Store(snapshot)

	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.stopping = ctx.Done()
	l.running.Go(func() { l.commitWrites(ctx) })
	l.running.Go(func() { l.followStore(ctx) })
	l.running.Go(func() { l.reportFaults(ctx) })
	return l, nil
}

// Close ends all writing and following.
func (l *Ledger) Close() {
	l.stop()
	l.running.Wait()
	l.followers.dropAll(errClosed)
}

type freshKey struct{}

// Begin reads, and returns a context in which Read returns that snapshot. One
// request thus asks the store once, however many layers read.
func (l *Ledger) Begin(ctx context.Context) (context.Context, *Snapshot, error) {
	s, err := l.Read(ctx)
	if err != nil {
		return ctx, nil, err
	}
	return context.WithValue(ctx, freshKey{}, s), s, nil
}

// Read returns a snapshot with every write that any daemon acknowledged before the call.
func (l *Ledger) Read(ctx context.Context) (*Snapshot, error) {
	if s, ok := ctx.Value(freshKey{}).(*Snapshot); ok {
		return s, nil
	}
	before := l.current.Load()
	head, err := l.store.Head(ctx)
	if err != nil {
		return nil, unavailable(err)
	}
	// A snapshot with a higher revision may hold commits that a restore has undone.
	// It is trusted only if memory has passed through the head during this call.
	fresh := func(s *Snapshot) bool {
		return s.Head == head || before.Head.Revision <= head.Revision && s.descendsFrom(head)
	}
	if s := l.current.Load(); fresh(s) {
		return s, nil
	}
	err = l.advance(ctx, func() error {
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

// Scan reads a range that no table holds straight from the store.
func (l *Ledger) Scan(ctx context.Context, r store.Range, visit func(store.Op) error) error {
	if _, err := l.store.Scan(ctx, []store.Range{r}, visit); err != nil {
		return unavailable(err)
	}
	return nil
}

// advance runs step with the sole right to publish snapshots.
func (l *Ledger) advance(ctx context.Context, step func() error) error {
	select {
	case l.advancing <- struct{}{}:
		defer func() { <-l.advancing }()
		return step()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// catchUp publishes what the store has and memory lacks. It runs within advance.
func (l *Ledger) catchUp(ctx context.Context) error {
	commits, err := l.store.Since(ctx, l.current.Load().Head)
	if errors.Is(err, store.ErrGap) {
		return l.reload(ctx)
	}
	for _, commit := range commits {
		next := l.current.Load().draft()
		if next.apply(commit.Ops) != nil {
			return l.reload(ctx) // a later commit may have put it right, as the last of a restore does
		}
		l.publish(next.Snapshot, commit)
	}
	return err
}

func (l *Ledger) reload(ctx context.Context) error {
	// A reader's deadline may be too short for a reload ever to finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	snapshot, err := load(ctx, l.store, l.schemas)
	if err != nil {
		return err
	}
	if from, to := l.current.Swap(snapshot).Head.Revision, snapshot.Head.Revision; to < from {
		l.log.Error("the store has gone back in time: it was emptied, or restored from a copy", "from", from, "to", to)
	} else {
		l.log.Warn("reloaded the store", "from", from, "to", to)
	}
	l.followers.dropAll(fmt.Errorf("%w: the store was reloaded", ErrDropped))
	return nil
}

// followStore keeps followers up to date with other daemons' commits. When it
// cannot, it drops them, so that they go to a daemon that can.
func (l *Ledger) followStore(ctx context.Context) {
	if l.store.Moved() == nil {
		return
	}
	for lost := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-l.store.Moved():
		case <-time.After(time.Second): // a store that is gone says nothing
		}
		_, err := l.Read(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && !lost:
			l.log.Error("lost the store", "error", err)
		case err == nil && lost:
			l.log.Info("the store is back")
		}
		if lost = err != nil; lost {
			l.followers.dropAll(err)
		}
	}
}

// Check says what is wrong with a store that can still be read, or returns nil.
func (l *Ledger) Check() error {
	if checker, ok := l.store.(store.Checker); ok {
		return checker.Check()
	}
	return nil
}

// reportFaults logs when Check begins to fail, and when it passes again.
func (l *Ledger) reportFaults(ctx context.Context) {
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
