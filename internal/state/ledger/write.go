package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/muster-ccm/muster/store"
)

// A Plan checks a write against a snapshot, and returns the ops to commit. It may run more than once, and only the
// last run counts. It must not keep the snapshot. It must not block, because every other write waits for it. Nor may
// it read the store, which may not have the snapshot's latest writes yet.
type Plan func(*Snapshot) ([]store.Op, error)

type write struct {
	cancelled     <-chan struct{}
	plan          Plan
	mayUseReserve bool
	refusal       error // from the last run of plan
	done          chan error
}

// Write runs plan on the latest snapshot, and returns once its ops are durable and visible to readers. If ctx ends
// first, the write may still happen, and plan may still be running.
func (l *Ledger) Write(ctx context.Context, plan Plan) error {
	w := &write{cancelled: ctx.Done(), plan: plan, mayUseReserve: store.MayUseReserve(ctx), done: make(chan error, 1)}
	select {
	case l.writes <- w:
	case <-l.stopping:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-w.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Apply is like Write, for a plan that also returns a result. With validateOnly, the plan runs on the latest snapshot
// in the caller's goroutine, so it delays no write, and its ops are dropped.
func Apply[T any](
	ctx context.Context, l *Ledger, validateOnly bool, plan func(*Snapshot) (T, []store.Op, error),
) (T, error) {
	var result, none T
	run := func(s *Snapshot) (ops []store.Op, err error) {
		result, ops, err = plan(s)
		return ops, err
	}
	var err error
	if !validateOnly {
		err = l.Write(ctx, run)
	} else if _, err = l.Read(ctx); err == nil {
		_, err = run(l.Latest())
	}
	if err != nil {
		return none, err // do not read result here, because the plan may still be running
	}
	return result, nil
}

func (l *Ledger) commitWrites(ctx context.Context) {
	for b := new(batch); ; b = l.commitBatch(ctx, b) {
		if len(b.queue) > 0 {
			continue
		}
		b = new(batch) // an idle writer keeps no old snapshot in memory
		select {
		case w := <-l.writes:
			b.queue = append(b.queue, w)
		case <-ctx.Done():
			return
		}
	}
}

// commitBatch commits a batch, and meanwhile plans the following one on top of it. It returns that one.
func (l *Ledger) commitBatch(ctx context.Context, b *batch) (following *batch) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	unlock, err := l.lockStore(ctx)
	b.queue = l.fillQueue(b.queue)
	if err != nil {
		answer(b.queue, err)
		return new(batch)
	}
	// The plans count only if they saw the store as it is. Another daemon may have committed since, or the batch
	// before this one may have found no room.
	if current := l.current.Load(); b.base != current {
		b = newBatch(current, b.queue)
	}
	l.plan(b)
	following = b.following()

	committed := make(chan error, 1)
	go func() {
		err := l.commit(ctx, b)
		unlock()
		if !errors.Is(err, store.ErrConflict) {
			answer(b.planned(), err)
		}
		committed <- err
	}()
	err = l.planUntil(following, committed)
	switch {
	case errors.Is(err, store.ErrConflict):
		return &batch{queue: slices.Concat(b.planned(), following.queue)}
	case err != nil && !errors.Is(err, store.ErrFull): // the store is in doubt, so nothing is built on it
		answer(following.queue, err)
		return new(batch)
	default:
		return following
	}
}

// lockStore takes this daemon's turn to write and publishLock, and brings memory up to date.
func (l *Ledger) lockStore(ctx context.Context) (unlock func(), _ error) {
	endTurn, err := l.store.Turn(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case l.publishLock <- struct{}{}:
	case <-ctx.Done():
		endTurn()
		return nil, ctx.Err()
	}
	unlock = func() {
		<-l.publishLock
		endTurn()
	}
	if err := l.catchUp(ctx); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// fillQueue adds the writes that are already waiting, up to maxBatch. It does not block.
func (l *Ledger) fillQueue(queue []*write) []*write {
	for len(queue) < maxBatch {
		select {
		case w := <-l.writes:
			queue = append(queue, w)
		default:
			return queue
		}
	}
	return queue
}

// planUntil plans writes as they arrive, until the commit before theirs has ended. It returns that commit's error.
func (l *Ledger) planUntil(b *batch, committed <-chan error) error {
	for {
		l.plan(b)
		writes := l.writes
		if b.isFull {
			writes = nil
		}
		select {
		case w := <-writes:
			b.queue = append(b.queue, w)
		case err := <-committed:
			return err
		}
	}
}

// commit stores and publishes a batch. The caller must hold publishLock.
func (l *Ledger) commit(ctx context.Context, b *batch) error {
	if b.err != nil || len(b.ops) == 0 {
		return b.err
	}
	if b.queue[0].mayUseReserve {
		ctx = store.WithReserve(ctx)
	}
	head, err := l.store.Commit(ctx, b.base.Head, b.ops)
	if err == nil {
		l.publish(b.next.Snapshot, store.Commit{Head: head, Ops: b.ops})
	}
	return err
}

// answer replies to writes whose commit has ended. A refused write waits for that too. It may have been refused because
// of an earlier write, which may yet fail.
func answer(writes []*write, err error) {
	if err != nil && !errors.Is(err, store.ErrFull) {
		err = unavailable(err)
	}
	for _, w := range writes {
		w.done <- cmp.Or(err, w.refusal)
	}
}
