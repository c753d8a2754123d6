package server

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	maxWaitingImports = 8
	importRetryDelay  = 30 * time.Second
)

// An importQueue lets one large import run at a time, since each may take most of the daemon's memory.
type importQueue struct {
	running chan struct{} // is full while an import runs
	waiting atomic.Int32
}

func newImportQueue() *importQueue { return &importQueue{running: make(chan struct{}, 1)} }

// An importTicket is one import's place in the queue. A small import never takes its place.
type importTicket struct {
	queue   *importQueue
	running bool
}

func (q *importQueue) ticket() *importTicket { return &importTicket{queue: q} }

// wait returns once it is this import's turn.
func (t *importTicket) wait(ctx context.Context) error {
	select {
	case t.queue.running <- struct{}{}:
		t.running = true
		return nil
	default:
	}
	defer t.queue.waiting.Add(-1)
	if t.queue.waiting.Add(1) > maxWaitingImports {
		st, err := status.Newf(codes.Unavailable, "%d large imports are already waiting for their turn; try again in %s",
			maxWaitingImports, importRetryDelay).WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(importRetryDelay)})
		if err != nil {
			return err
		}
		return st.Err()
	}
	select {
	case t.queue.running <- struct{}{}:
		t.running = true
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// leave lets the next import run, if this one had its turn.
func (t *importTicket) leave() {
	if t.running {
		<-t.queue.running
	}
}
