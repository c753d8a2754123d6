package ledger

import (
	"context"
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

// A batch is the writes of one commit.
type batch struct {
	// queue has the writes in order. The first plannedCount are in the batch, and the others wait.
	queue        []*write
	plannedCount int
	isFull       bool

	// base is what the batch is planned on, or nil if it has not begun. next is base with ops applied.
	base *Snapshot
	next draft
	ops  []store.Op
	size int
	// err is set if a table has refused an op. That fails the whole batch.
	err error
}

func newBatch(base *Snapshot, queue []*write) *batch {
	return &batch{queue: queue, base: base, next: base.draft()}
}

func (b *batch) planned() []*write { return b.queue[:b.plannedCount] }

// following returns the batch that comes after this one, with the writes that this one has no room for.
func (b *batch) following() *batch {
	base := b.base
	if len(b.ops) > 0 && b.err == nil {
		base = b.next.Snapshot
	}
	// The copy lets go of the planned writes, which may be as large as an import.
	return newBatch(base, slices.Clone(b.queue[b.plannedCount:]))
}

// plan adds waiting writes to a batch until it is full.
func (l *Ledger) plan(b *batch) {
	limits := l.store.Limits()
	for !b.isFull && b.plannedCount < len(b.queue) {
		w := b.queue[b.plannedCount]
		if w.mayUseReserve != b.queue[0].mayUseReserve { // such writes share no commit
			b.isFull = true
			return
		}
		ops, refusal := l.runPlan(w, b.next.Snapshot)
		size := store.Size(ops)
		if refusal == nil && !limits.Allow(len(ops), size) {
			refusal = store.ErrTooLarge
		}
		if refusal == nil && !limits.Allow(len(b.ops)+len(ops), b.size+size) {
			b.isFull = true
			return
		}
		if refusal == nil {
			b.ops, b.size = append(b.ops, ops...), b.size+size
			b.err = b.next.apply(ops)
		}
		w.refusal = refusal
		b.plannedCount++
		b.isFull = b.err != nil || b.plannedCount == maxBatch || b.size >= maxBatchBytes
	}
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
