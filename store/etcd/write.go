package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"google.golang.org/grpc/codes"

	"github.com/muster-ccm/muster/store"
)

// commitTimeout is how long a write keeps retrying while etcd is unavailable.
const commitTimeout = 20 * time.Second

// Limits implements store.Store. By default etcd allows 128 operations and 1.5 MiB in a transaction. The head takes
// one of the operations, and key prefixes and framing take some of the bytes.
func (s *Store) Limits() store.Limits { return store.Limits{Ops: 127, Bytes: 5 << 18} }

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	format := s.format.Load()
	return s.commit(ctx, base, format, format, ops)
}

// Upgrade implements store.Store.
func (s *Store) Upgrade(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	head, err := s.commit(ctx, base, s.format.Load(), store.Format, ops)
	if err == nil {
		_, err = s.position(ctx) // reading the head updates s.format for the next commit
	}
	return head, err
}

func (s *Store) commit(
	ctx context.Context, base store.Head, baseFormat, format uint64, ops []store.Op,
) (store.Head, error) {
	if !s.Limits().Allow(len(ops), store.Size(ops)) {
		return store.Head{}, store.ErrTooLarge
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()

	next := base.Next()
	atBase := s.headIs(base, baseFormat)
	stored := storedHead{Head: next, format: format, parentNonce: base.Nonce}
	writes := []clientv3.Op{clientv3.OpPut(s.headKey(), stored.encode())}
	for _, op := range store.Coalesce(ops) {
		if len(op.Value) == 0 {
			writes = append(writes, clientv3.OpDelete(s.key(op.Bucket, op.Key)))
		} else {
			writes = append(writes, clientv3.OpPut(s.key(op.Bucket, op.Key), string(op.Value)))
		}
	}

	// A transaction that returned an error may have been applied, or may still be applied later. Sending it again is
	// safe, because only one of the attempts can find the head at base.
	for first := true; ; first = false {
		attempt, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), attemptTimeout)
		resp, err := s.client.Txn(attempt).If(atBase...).Then(writes...).Commit()
		cancel()
		switch {
		case err == nil && resp.Succeeded:
			return next, nil
		case err == nil && first:
			return store.Head{}, store.ErrConflict
		}

		// Look at the commit that followed base. Its nonce shows whether it is this commit or another one.
		commits, sinceErr := s.Since(ctx, base)
		switch {
		case len(commits) > 0 && commits[0].Head == next:
			return next, nil
		case len(commits) > 0:
			return store.Head{}, store.ErrConflict
		case sinceErr == nil && first && isRejected(err):
			return store.Head{}, explainNoSpace(err)
		}

		retry := !errors.Is(sinceErr, store.ErrGap) && s.closing.Err() == nil && waitToRetry(ctx)
		if !retry {
			cause := errors.Join(err, sinceErr)
			return store.Head{}, fmt.Errorf("etcd has not said whether the write happened: %w", cause)
		}
	}
}

// isRejected reports whether etcd has definitely rejected a request, and so will not apply it later.
func isRejected(err error) bool {
	e, ok := errors.AsType[rpctypes.EtcdError](err)
	return errors.Is(err, rpctypes.ErrNoSpace) ||
		ok && (e.Code() == codes.InvalidArgument || e.Code() == codes.PermissionDenied)
}

// explainNoSpace turns etcd's "database space exceeded" error into store.ErrFull, and says how to fix it.
func explainNoSpace(err error) error {
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return fmt.Errorf("%w: %w (compact and defragment etcd, then disarm its alarm)", store.ErrFull, err)
	}
	return err
}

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
