package bolt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"go.etcd.io/bbolt"

	"github.com/muster-ccm/muster/store"
)

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	return s.commit(ctx, base, ops, false)
}

// Upgrade implements store.Upgrader.
func (s *Store) Upgrade(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	return s.commit(ctx, base, ops, true)
}

func (s *Store) commit(ctx context.Context, base store.Head, ops []store.Op, upgrade bool) (store.Head, error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.suspect {
		if err := s.reopen(); err != nil {
			return store.Head{}, err
		}
	}
	if err := cmp.Or(s.checkPath(), s.checkNotOverwritten()); err != nil {
		return store.Head{}, err
	}
	if head, err := s.Head(ctx); err != nil {
		return store.Head{}, err
	} else if head != base {
		return store.Head{}, store.ErrConflict
	}

	next := base.Next()
	err := s.db.Update(func(tx *bbolt.Tx) error { return write(tx, next, store.Coalesce(ops), upgrade) })
	if err != nil {
		return store.Head{}, s.recoverFrom(err, base)
	}
	s.head.Store(&next)
	// If the file was deleted or replaced meanwhile, the next start would not find this commit.
	if err := s.checkPath(); err != nil {
		return store.Head{}, err
	}
	return next, nil
}

// recoverFrom finds out what became of a commit that failed, and returns the error for it.
func (s *Store) recoverFrom(failure error, base store.Head) error {
	s.suspect = true
	if m, err := s.readMeta(); err == nil {
		s.head.Store(&m.head) // the commit may have happened all the same
	}
	err := s.reopen()
	if err == nil && *s.head.Load() == base && outOfRoom(failure) {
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
		bucket.FillPercent = 1 // new keys come in sequence, so a page that splits is finished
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

// outOfRoom goes by the text, because bbolt does not wrap all of its errors.
func outOfRoom(err error) bool {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if strings.Contains(err.Error(), errno.Error()) {
			return true
		}
	}
	return false
}
