package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"

	"github.com/muster-ccm/muster/store"
)

// commitTimeout is how long to keep trying while etcd is in trouble.
const commitTimeout = 20 * time.Second

// Limits implements store.Store. etcd's defaults are 128 operations, of which
// the head takes one, and 1.5 MiB, of which prefixes and framing take some.
func (s *Store) Limits() store.Limits { return store.Limits{Ops: 127, Bytes: 5 << 18} }

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	format := s.format.Load()
	return s.commit(ctx, base, format, format, ops)
}

// Upgrade implements store.Upgrader.
func (s *Store) Upgrade(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	head, err := s.commit(ctx, base, s.format.Load(), store.Format, ops)
	if err == nil {
		_, err = s.position(ctx) // which notes the new format for the next commit
	}
	return head, err
}

func (s *Store) commit(ctx context.Context, base store.Head, baseFormat, format uint64, ops []store.Op) (store.Head, error) {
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

	// A transaction that failed may have been applied, or may yet be. Sending the
	// same one again is safe, as only one of them can find the head at base.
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

		// The nonce of whatever followed base tells whose commit it was.
		switch commits, sinceErr := s.Since(ctx, base); {
		case len(commits) > 0 && commits[0].Head == next:
			return next, nil
		case len(commits) > 0:
			return store.Head{}, store.ErrConflict
		case sinceErr == nil && first && refused(err):
			return store.Head{}, explain(err)
		case errors.Is(sinceErr, store.ErrGap) || s.closing.Err() != nil || !pause(ctx):
			return store.Head{}, fmt.Errorf("etcd has not said whether the write happened: %w", errors.Join(err, sinceErr))
		}
	}
}

// refused reports whether etcd has decided against a request, so that it will not apply it later.
func refused(err error) bool {
	e, ok := errors.AsType[rpctypes.EtcdError](err)
	return errors.Is(err, rpctypes.ErrNoSpace) || ok && (e.Code() == codes.InvalidArgument || e.Code() == codes.PermissionDenied)
}

func explain(err error) error {
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return fmt.Errorf("%w: %w (compact and defragment etcd, then disarm its alarm)", store.ErrFull, err)
	}
	return err
}
