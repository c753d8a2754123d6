package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/muster-ccm/muster/store"
)

// ErrDropped is returned by Follow when the follower has missed commits. The follower must then start again.
var ErrDropped = errors.New("the watch has missed changes")

// maxLag is how many commits a follower may leave unread before it is dropped. Writers never wait for a follower.
const maxLag = 4096

// A Step is one commit, with the snapshots before and after it.
type Step struct {
	Before, After *Snapshot
	Ops           []store.Op
}

// Follow calls start with an up-to-date snapshot, like the one that Read returns. It then calls step for each later
// commit. It returns when start or step fails, when ctx ends, when the store is unavailable, or with ErrDropped.
func (l *Ledger) Follow(ctx context.Context, start func(*Snapshot) error, step func(Step) error) error {
	if _, err := l.Read(ctx); err != nil {
		return err
	}
	f := &follower{steps: make(chan *Step, maxLag)}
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
		case s, ok := <-f.steps:
			if !ok {
				return f.reason
			}
			err = step(*s)
		case <-l.stopping:
			err = errClosed
		case <-ctx.Done():
			err = ctx.Err()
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
	steps  chan *Step
	reason error // set before steps is closed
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
	for f := range fs.all {
		select {
		case f.steps <- step:
		default:
			fs.dropLocked(f, fmt.Errorf("%w: it fell %d commits behind", ErrDropped, maxLag))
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

func (fs *followers) dropLocked(f *follower, reason error) {
	delete(fs.all, f)
	f.reason = reason
	close(f.steps)
}
