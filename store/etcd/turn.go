package etcd

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// leaseSeconds is how long a daemon that dies during its turn holds up the others.
const leaseSeconds = 5

type turns struct {
	client *clientv3.Client
	prefix string
	// free is full while this process holds or awaits the turn. It guards session and idle.
	free    chan struct{}
	session atomic.Pointer[concurrency.Session]
	// idle gives up the session's lease when this process has stopped writing. etcd may be
	// restored from a snapshot that shows it in its turn, and only the lease's end ends that turn.
	idle *time.Timer
}

// Turn implements store.Store.
func (s *Store) Turn(ctx context.Context) (func(), error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	select {
	case s.turns.free <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		mutex, err := s.turns.lock(ctx)
		if err == nil {
			return func() { go s.turns.unlock(mutex) }, nil // the writers' answers need not wait for it
		}
		go revoke(s.turns.session.Swap(nil))
		if refused(err) || s.closing.Err() != nil || !pause(ctx) {
			<-s.turns.free
			return nil, fmt.Errorf("wait for a turn to write to etcd: %w", explain(err))
		}
	}
}

func (t *turns) lock(ctx context.Context) (*concurrency.Mutex, error) {
	session := t.session.Load()
	if session == nil || session.Ctx().Err() != nil {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		lease, err := t.client.Grant(attempt, leaseSeconds)
		if err != nil {
			return nil, err
		}
		if session, err = concurrency.NewSession(t.client, concurrency.WithLease(lease.ID), concurrency.WithTTL(1)); err != nil {
			return nil, err
		}
		t.session.Store(session)
	}

	// Lock cleans up after a failure with no deadline, so it may outlast its context.
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), leaseSeconds*time.Second+attemptTimeout)
	defer cancel()
	mutex, locked := concurrency.NewMutex(session, t.prefix), make(chan error, 1)
	go func() { locked <- mutex.Lock(ctx) }()
	select {
	case err := <-locked:
		return mutex, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (t *turns) unlock(mutex *concurrency.Mutex) {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	if mutex.Unlock(ctx) != nil {
		t.resign()
	}
	if t.idle != nil {
		t.idle.Stop()
	}
	t.idle = time.AfterFunc(leaseSeconds*time.Second, t.resignIfIdle)
	<-t.free
}

func (t *turns) resignIfIdle() {
	select {
	case t.free <- struct{}{}:
		session := t.session.Swap(nil)
		<-t.free
		revoke(session)
	default:
	}
}

// resign gives up this process's place in the queue, whatever it is.
func (t *turns) resign() { revoke(t.session.Swap(nil)) }

func revoke(session *concurrency.Session) {
	if session != nil {
		_ = session.Close() // it tries for a second, as WithTTL says; failing that, the lease expires
	}
}
