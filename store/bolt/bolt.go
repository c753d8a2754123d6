// Package bolt keeps a store in one bbolt file, for one process.
//
// Each store bucket is a bbolt bucket of the same name, and the
// bucket "_meta" holds four big-endian 64-bit numbers:
//
//	format    the format of the data; see store.Format
//	revision  the head's revision
//	nonce     the head's nonce
//	digest    the sum, modulo 2^64, of the hash of every entry in the other buckets
//
// bbolt has no checksums for its data, so muster uses the digest to detect a flipped bit or a lost entry. An entry's
// hash is the XXH64 of its bucket, a zero byte, its key's length as a uvarint, its key and its value.
package bolt

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"

	"github.com/muster-ccm/muster/store"
)

// Open wraps these errors when it refuses a file. It does not change such a file.
var (
	ErrLocked  = errors.New("in use by another process")
	ErrDamaged = errors.New("damaged")
)

// Store implements store.Store.
type Store struct {
	path string
	// openedFile identifies the file that Open opened, so that the store notices if another file takes its path.
	openedFile fs.FileInfo
	// lock is held from Open to Close. bbolt's own lock is not enough, because it is released between verifying the
	// file and opening it, and whenever the file is reopened.
	lock *flock.Flock
	head atomic.Pointer[store.Head] // nil once closed

	commitMu sync.Mutex
	dbMu     sync.RWMutex // held for writing only to replace db
	db       *bbolt.DB

	// commitMu guards the next four fields.
	file        *os.File // the file that db reads and writes
	size        int64    // its size when it was last checked; bbolt never shrinks it
	needsReopen bool     // a commit failed, and the file has not been reopened since
	reserveEnd  int64    // the file is known to have its blocks on the disk up to here

	overwritten atomic.Bool // another program has written to the file
	full        atomic.Bool // a commit found no room, and none has been made since
}

var _ interface {
	store.Store
	store.Checker
} = (*Store)(nil)

// Open verifies and opens the file at path, or creates it if there is none.
func Open(path string) (*Store, error) {
	s := &Store{path: path, lock: flock.New(path + ".lock")}
	locked, err := s.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	if !locked {
		return nil, fmt.Errorf("%s is %w", path, ErrLocked)
	}

	_, err = os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = create(path)
	case err == nil:
		err = verify(path)
	}
	if err == nil {
		s.openedFile, err = os.Stat(path)
	}
	if err == nil {
		err = s.open()
	}
	if err != nil {
		return nil, errors.Join(err, s.lock.Unlock())
	}
	return s, nil
}

// Head implements store.Store.
func (s *Store) Head(context.Context) (store.Head, error) {
	if head := s.head.Load(); head != nil {
		return *head, nil
	}
	return store.Head{}, fs.ErrClosed
}

// Scan implements store.Store.
func (s *Store) Scan(ctx context.Context, ranges []store.Range, visit func(store.Op) error) (store.Head, error) {
	if err := s.checkUnlessCommitting(); err != nil {
		return store.Head{}, err
	}
	s.dbMu.RLock()
	defer s.dbMu.RUnlock()
	var m meta
	err := s.db.View(func(tx *bbolt.Tx) (err error) {
		m, err = readMeta(tx)
		if err != nil {
			return err
		}
		// A long scan is for a start or a backup, which read each page only once.
		const releaseEvery = 4 << 20
		unreleased := 0
		visitAndRelease := func(op store.Op) error {
			unreleased += len(op.Value)
			if unreleased > releaseEvery {
				releasePages(tx)
				unreleased = 0
			}
			return visit(op)
		}
		for _, r := range ranges {
			err := tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
				if string(name) == metaBucket || r.Bucket != "" && string(r.Bucket) != string(name) {
					return nil
				}
				return scan(ctx, store.Bucket(name), bucket.Cursor(), r, visitAndRelease)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return m.head, err
}

func scan(ctx context.Context, bucket store.Bucket, cursor *bbolt.Cursor, r store.Range, visit func(store.Op) error) error {
	prefix, visited := []byte(r.Prefix), 0
	for k, v := cursor.Seek([]byte(max(r.Prefix, r.From))); k != nil && bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
		if r.To != "" && string(k) >= r.To || r.Limit > 0 && visited == r.Limit {
			break
		}
		visited++
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := visit(store.Op{Bucket: bucket, Key: string(k), Value: v}); err != nil {
			return err
		}
	}
	return nil
}

// Format implements store.Store.
func (s *Store) Format(context.Context) (uint64, error) {
	m, err := s.readMeta()
	return m.format, err
}

// Since implements store.Store. It keeps no commits, because this process is the only writer and has seen them all.
func (s *Store) Since(ctx context.Context, base store.Head) ([]store.Commit, error) {
	head, err := s.Head(ctx)
	if err == nil && head != base {
		err = store.ErrGap
	}
	return nil, err
}

// Moved implements store.Store.
func (s *Store) Moved() <-chan struct{} { return nil }

// Turn implements store.Store.
func (s *Store) Turn(context.Context) (func(), error) { return func() {}, nil }

// Limits implements store.Store.
func (s *Store) Limits() store.Limits { return store.Limits{} }

// Close implements store.Store.
func (s *Store) Close() error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.head.Store(nil)
	s.needsReopen = false
	return errors.Join(s.db.Close(), s.lock.Unlock())
}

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

	if !store.MayUseReserve(ctx) {
		err = s.keepReserve(store.Size(ops))
	}
	if err != nil && isOutOfSpace(err) {
		return store.Head{}, s.noteFull(err)
	}
	next := base.Next()
	if err == nil {
		err = s.db.Update(func(tx *bbolt.Tx) error { return write(tx, next, store.Coalesce(ops), upgrade) })
	}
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
		return s.noteFull(failure)
	}
	return errors.Join(fmt.Errorf("write %s: %w", s.path, failure), err)
}

func write(tx *bbolt.Tx, head store.Head, ops []store.Op, upgrade bool) error {
	m, err := readMeta(tx)
	if err != nil {
		return err
	}
	if head.Revision%256 == 0 { // each write maps the pages around its own, so in time they would map the whole file
		releasePages(tx)
	}
	m.head = head
	if upgrade {
		m.format = store.Format
	}
	var name []byte
	var bucket *bbolt.Bucket
	for _, op := range ops {
		if string(name) != string(op.Bucket) {
			name = []byte(op.Bucket)
			if bucket, err = tx.CreateBucketIfNotExists(name); err != nil {
				return err
			}
			bucket.FillPercent = 1 // new keys come in ascending order, so a split page needs no room for more
		}
		key := []byte(op.Key)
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
