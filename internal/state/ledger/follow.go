package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/muster-ccm/muster/store"
)

// ErrDropped is returned by Follow when the follower has missed commits. The follower must then start again.
var ErrDropped = errors.New("the watch has missed changes")

// A follower is dropped when the commits that it has left unread weigh more than maxBacklog. Followers share those
// commits, so the limit also holds for all of them together. Writers never wait for a follower.
const (
	maxBacklog = 32 << 20
	// minWeight stands for the parts of the indexes that even the smallest commit copies.
	minWeight = 8 << 10
	// maxWeight lets a follower read one commit of any size, such as an import.
	maxWeight = maxBacklog / 2
)

// A Step is one commit, with the snapshots before and after it.
type Step struct {
	Before, After *Snapshot
	Ops           []store.Op
}

func (s *Step) weight() int64 { return int64(min(max(store.Size(s.Ops), minWeight), maxWeight)) }

// Follow calls start with an up-to-date snapshot, like the one that Read returns. It then calls step for each later
// commit. It returns when start or step fails, when ctx ends, when the store is unavailable, or with ErrDropped.
func (l *Ledger) Follow(ctx context.Context, start func(*Snapshot) error, step func(Step) error) error {
	ctx, drop := context.WithCancelCause(ctx)
	defer drop(nil)
	return l.FollowUntilDropped(ctx, drop, start, step)
}

// FollowUntilDropped is Follow for a start or a step that may take long. drop must cancel ctx, and is called as soon as
// the follower is dropped. They should then return, because their snapshots keep old records in memory.
func (l *Ledger) FollowUntilDropped(
	ctx context.Context, drop context.CancelCauseFunc, start func(*Snapshot) error, step func(Step) error,
) error {
	if _, err := l.Read(ctx); err != nil {
		return err
	}
	f := &follower{steps: make(chan *Step, maxBacklog/minWeight), drop: drop}
	defer l.followers.remove(f)
	var first *Snapshot
	err := l.withPublishLock(ctx, func() error {
		first = l.current.Load()
		l.followers.add(f)
		return nil
	})
	if err == nil {
		err = start(first)
	}
	for err == nil {
		select {
		case s := <-f.steps:
			f.backlog.Add(-s.weight())
			// A drop discards steps, so this one may come after a gap.
			if err = context.Cause(ctx); err == nil {
				err = step(*s)
			}
		case <-l.stopping:
			err = errClosed
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return err
}

// publish makes next visible to readers and followers. next must be the current snapshot with commit applied. The
// caller must hold publishLock.
func (l *Ledger) publish(next *Snapshot, commit store.Commit) {
	next.setHead(l.current.Load(), commit.Head)
	before := l.current.Swap(next)
	l.followers.send(&Step{Before: before, After: next, Ops: commit.Ops})
}

type follower struct {
	steps   chan *Step
	backlog atomic.Int64 // the weight of steps
	drop    context.CancelCauseFunc
}

type followers struct {
	mu  sync.Mutex
	all map[*follower]struct{}
}

func (fs *followers) add(f *follower) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.all[f] = struct{}{}
}

func (fs *followers) send(step *Step) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	weight := step.weight()
	for f := range fs.all {
		if f.backlog.Add(weight) > maxBacklog {
			fs.dropLocked(f, fmt.Errorf("%w: it fell %d MiB behind", ErrDropped, maxBacklog>>20))
		} else {
			f.steps <- step // it has room for the most steps that weigh maxBacklog
		}
	}
}

func (fs *followers) remove(f *follower) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	delete(fs.all, f)
}

func (fs *followers) dropAll(reason error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for f := range fs.all {
		fs.dropLocked(f, reason)
	}
}

// dropLocked frees the backlog at once, because the follower may be blocked on its client for long.
func (fs *followers) dropLocked(f *follower, reason error) {
	delete(fs.all, f)
	f.drop(reason)
	for {
		select {
		case <-f.steps:
		default:
			return
		}
	}
}
