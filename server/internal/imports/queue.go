package imports

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

// MaxWaiting is how many imports may wait for their turn.
const MaxWaiting = 8

const retryDelay = 30 * time.Second

// A Queue lets one large import run at a time, since each may take most of the daemon's memory.
type Queue struct {
	turn    *semaphore.Weighted // is held while an import runs
	waiting atomic.Int32
}

// NewQueue returns an empty queue.
func NewQueue() *Queue { return &Queue{turn: semaphore.NewWeighted(1)} }

// A Ticket is one import's place in the queue. A small import never waits.
type Ticket struct {
	queue   *Queue
	running bool
}

// Ticket returns a ticket that does not wait yet.
func (q *Queue) Ticket() *Ticket { return &Ticket{queue: q} }

// Wait returns once it is this import's turn.
func (t *Ticket) Wait(ctx context.Context) error {
	if t.queue.turn.TryAcquire(1) {
		t.running = true
		return nil
	}
	defer t.queue.waiting.Add(-1)
	if t.queue.waiting.Add(1) > MaxWaiting {
		st, err := status.Newf(codes.Unavailable, "%d large imports are already waiting for their turn; try again in %s",
			MaxWaiting, retryDelay).WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(retryDelay)})
		if err != nil {
			return err
		}
		return st.Err()
	}
	if t.queue.turn.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	t.running = true
	return nil
}

// Leave lets the next import run, if this one had its turn.
func (t *Ticket) Leave() {
	if t.running {
		t.queue.turn.Release(1)
	}
}
