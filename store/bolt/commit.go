package bolt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"go.etcd.io/bbolt"

	"github.com/muster-ccm/muster/store"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	return s.commit(ctx, base, ops, false)
}

// Upgrade implements store.Store.
func (s *Store) Upgrade(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	return s.commit(ctx, base, ops, true)
}

func (s *Store) commit(ctx context.Context, base store.Head, ops []store.Op, upgrade bool) (store.Head, error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.needsReopen {
		if err := s.reopen(); err != nil {
			return store.Head{}, err
		}
	}
	if err := cmp.Or(s.checkPath(), s.checkNotOverwritten()); err != nil {
		return store.Head{}, err
	}
	head, err := s.Head(ctx)
	if err != nil {
		return store.Head{}, err
	}
	if head != base {
		return store.Head{}, store.ErrConflict
	}

	next := base.Next()
	err = s.db.Update(func(tx *bbolt.Tx) error { return write(tx, next, store.Coalesce(ops), upgrade) })
	if err != nil {
		return store.Head{}, s.handleFailedCommit(err, base)
	}
	s.head.Store(&next)
	// If the file was deleted or replaced during the commit, the daemon would not find the commit after a restart.
	if err := s.checkPath(); err != nil {
		return store.Head{}, err
	}
	return next, nil
}

// handleFailedCommit reopens the file to find out whether a failed commit was written. It returns the error for the
// caller, which wraps ErrFull only if the commit is known not to have been written.
func (s *Store) handleFailedCommit(failure error, base store.Head) error {
	s.needsReopen = true
	if m, err := s.readMeta(); err == nil {
		s.head.Store(&m.head) // the commit may have been written despite the error
	}
	err := s.reopen()
	if err == nil && *s.head.Load() == base && isOutOfSpace(failure) {
		return fmt.Errorf("%w: %w", store.ErrFull, failure)
	}
	return errors.Join(fmt.Errorf("write %s: %w", s.path, failure), err)
}

func write(tx *bbolt.Tx, head store.Head, ops []store.Op, upgrade bool) error {
	m, err := readMeta(tx)
	if err != nil {
		return err
	}
	m.head = head
	if upgrade {
		m.format = store.Format
	}
	for _, op := range ops {
		name, key := []byte(op.Bucket), []byte(op.Key)
		bucket, err := tx.CreateBucketIfNotExists(name)
		if err != nil {
			return err
		}
		bucket.FillPercent = 1 // new keys come in ascending order, so a split page needs no room for more
		if old := bucket.Get(key); old != nil {
			m.digest -= hashEntry(name, key, old)
		}
		if len(op.Value) == 0 {
			err = bucket.Delete(key)
		} else {
			m.digest += hashEntry(name, key, op.Value)
			err = bucket.Put(key, op.Value)
		}
		if err != nil {
			return err
		}
	}
	return m.write(tx)
}

// isOutOfSpace matches the error's text, because bbolt does not wrap all of its errors.
func isOutOfSpace(err error) bool {
	mentioned := func(errno syscall.Errno) bool { return strings.Contains(err.Error(), errno.Error()) }
	return slices.ContainsFunc([]syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}, mentioned)
}
