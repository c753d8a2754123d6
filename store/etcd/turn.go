package etcd

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
)

// leaseSeconds is how long the other daemons must wait if a daemon dies while it holds the write lock.
const leaseSeconds = 5

// A writeLock is the lock behind Store.Turn. It is an etcd mutex, which belongs to this process's lease.
type writeLock struct {
	client *clientv3.Client
	prefix string
	// localLock holds a value while this process holds or waits for the etcd mutex. It guards session and idleTimer.
	localLock chan struct{}
	session   atomic.Pointer[concurrency.Session]
	// idleTimer revokes the session's lease after this process has stopped writing. etcd may be restored from a
	// snapshot that was taken while this process held the mutex. The mutex is then released only when the lease ends.
	idleTimer *time.Timer
}

// Turn implements store.Store.
func (s *Store) Turn(ctx context.Context) (func(), error) {
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	select {
	case s.writeLock.localLock <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for {
		mutex, err := s.writeLock.lock(ctx)
		if err == nil {
			// Unlock in the background, so that the replies to the writers are not delayed.
			return func() { go s.writeLock.unlock(mutex) }, nil
		}
		go closeSession(s.writeLock.session.Swap(nil))
		retry := !isRejected(err) && s.closing.Err() == nil && waitToRetry(ctx)
		if !retry {
			<-s.writeLock.localLock
			return nil, fmt.Errorf("wait for the write lock in etcd: %w", explainNoSpace(err))
		}
	}
}

func (l *writeLock) lock(ctx context.Context) (*concurrency.Mutex, error) {
	session := l.session.Load()
	if session == nil || session.Ctx().Err() != nil {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		lease, err := l.client.Grant(attempt, leaseSeconds)
		if err != nil {
			return nil, err
		}
		session, err = concurrency.NewSession(l.client, concurrency.WithLease(lease.ID), concurrency.WithTTL(1))
		if err != nil {
			return nil, err
		}
		l.session.Store(session)
	}

	// After a failure, mutex.Lock cleans up without a deadline, so it may return long after its context has ended.
	// That is why it runs in its own goroutine.
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), leaseSeconds*time.Second+attemptTimeout)
	defer cancel()
	mutex, locked := concurrency.NewMutex(session, l.prefix), make(chan error, 1)
	go func() { locked <- mutex.Lock(ctx) }()
	select {
	case err := <-locked:
		return mutex, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *writeLock) unlock(mutex *concurrency.Mutex) {
	ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
	defer cancel()
	if err := mutex.Unlock(ctx); err != nil {
		l.revokeLease()
	}
	if l.idleTimer != nil {
		l.idleTimer.Stop()
	}
	l.idleTimer = time.AfterFunc(leaseSeconds*time.Second, l.revokeLeaseIfIdle)
	<-l.localLock
}

func (l *writeLock) revokeLeaseIfIdle() {
	select {
	case l.localLock <- struct{}{}:
		session := l.session.Swap(nil)
		<-l.localLock
		closeSession(session)
	default:
	}
}

// revokeLease removes this process from the mutex's queue, whether it holds the mutex or is waiting for it.
func (l *writeLock) revokeLease() { closeSession(l.session.Swap(nil)) }

func closeSession(session *concurrency.Session) {
	if session != nil {
		_ = session.Close() // tries for one second, as set by WithTTL; if that fails, the lease expires by itself
	}
}
