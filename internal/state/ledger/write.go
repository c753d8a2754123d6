package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/muster-ccm/muster/store"
)

// A commit takes no more writes once it has maxBatch of them, or maxBatchBytes. That limits its memory, and how long
// the first write waits for the others.
const (
	maxBatch      = 512
	maxBatchBytes = 4 << 20
)

// A Plan checks a write against a snapshot, and returns the ops to commit. It may run more than once, and only the
// last run counts. It must not keep the snapshot. It must not block, because every other write waits for it.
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

// Apply is like Write, for a plan that also returns a result. With validateOnly, the plan's ops are not committed.
func Apply[T any](
	ctx context.Context, l *Ledger, validateOnly bool, plan func(*Snapshot) (T, []store.Op, error),
) (T, error) {
	var result, none T
	err := l.Write(ctx, func(s *Snapshot) (ops []store.Op, err error) {
		result, ops, err = plan(s)
		if validateOnly {
			ops = nil
		}
		return ops, err
	})
	if err != nil {
		return none, err // do not read result here, because the plan may still be running
	}
	return result, nil
}

func (l *Ledger) commitWrites(ctx context.Context) {
	var queue []*write
	for {
		if len(queue) == 0 {
			select {
			case w := <-l.writes:
				queue = append(queue, w)
			case <-ctx.Done():
				return
			}
		}
		queue = l.fillQueue(queue)

		// A refused write also waits for the commit. It may have been refused because of an earlier write in the same
		// batch, and that write may yet fail.
		served, err := l.commitBatch(ctx, queue)
		if err != nil && !errors.Is(err, store.ErrFull) {
			err = unavailable(err)
		}
		for _, w := range queue[:served] {
			w.done <- cmp.Or(err, w.refusal)
		}
		queue = slices.Delete(queue, 0, served) // Delete clears the pointers, which frees large plans such as imports
	}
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

// commitBatch commits as many writes from the front of the queue as fit in one commit. It returns how many it
// handled. After a conflict with another daemon, it plans them again.
func (l *Ledger) commitBatch(ctx context.Context, queue []*write) (served int, err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	// A write that may use the store's reserve shares no commit with one that may not.
	mayUseReserve := queue[0].mayUseReserve
	if i := slices.IndexFunc(queue, func(w *write) bool { return w.mayUseReserve != mayUseReserve }); i >= 0 {
		queue = queue[:i]
	}
	if mayUseReserve {
		ctx = store.WithReserve(ctx)
	}
	release, err := l.store.Turn(ctx)
	if err != nil {
		return len(queue), err
	}
	defer release()

	for {
		served = len(queue)
		err = l.withPublishLock(ctx, func() error {
			if err := l.catchUp(ctx); err != nil {
				return err
			}
			next := l.current.Load().draft()
			ops, planned, err := l.planBatch(next, queue)
			served = planned
			if err != nil || len(ops) == 0 {
				return err
			}
			head, err := l.store.Commit(ctx, next.Head, ops)
			if err == nil {
				l.publish(next.Snapshot, store.Commit{Head: head, Ops: ops})
			}
			return err
		})
		if !errors.Is(err, store.ErrConflict) {
			return served, err
		}
	}
}

func (l *Ledger) planBatch(next draft, queue []*write) (batch []store.Op, planned int, err error) {
	limits, size := l.store.Limits(), 0
	for i, w := range queue {
		var ops []store.Op
		ops, w.refusal = l.runPlan(w, next.Snapshot)
		if w.refusal != nil {
			continue
		}
		opsSize := store.Size(ops)
		if !limits.Allow(len(ops), opsSize) {
			w.refusal = store.ErrTooLarge
			continue
		}
		size += opsSize
		if !limits.Allow(len(batch)+len(ops), size) {
			return batch, i, nil
		}
		if err := next.apply(ops); err != nil {
			return nil, i + 1, err
		}
		batch = append(batch, ops...)
		if size >= maxBatchBytes {
			return batch, i + 1, nil
		}
	}
	return batch, len(queue), nil
}

func (l *Ledger) runPlan(w *write, s *Snapshot) (ops []store.Op, err error) {
	select {
	case <-w.cancelled:
		return nil, context.Canceled
	default:
	}
	defer func() {
		if cause := recover(); cause != nil {
			l.log.Error("a write panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the write panicked: %v", cause)
		}
	}()
	return w.plan(s)
}
