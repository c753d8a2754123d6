// Package bolt keeps a store in one bbolt file, for one process.
//
// In format 1 each store bucket is a bbolt bucket of the same name, and the
// bucket "_meta" holds four big-endian 64-bit numbers:
//
//	format    store.Format
//	revision  the head's revision
//	nonce     the head's nonce
//	digest    the sum, modulo 2^64, of the hash of every entry in the other buckets
//
// bbolt checksums none of its data, so the digest is what notices a flipped bit
// or a lost entry. An entry's hash is the XXH64 of its bucket, a zero byte, its
// key's length as a uvarint, its key and its value.
package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"github.com/muster-ccm/muster/store"
)

// The reasons why Open refuses a file, which it then leaves as it was.
var (
	ErrLocked  = errors.New("in use by another process")
	ErrDamaged = errors.New("damaged")
)

// Store implements store.Store.
type Store struct {
	path string
	// lock is held from Open to Close. bbolt's own lapses between verifying the
	// file and opening it, and whenever the file is reopened.
	lock *flock.Flock
	head atomic.Pointer[store.Head] // nil once closed

	commitMu sync.Mutex
	dbMu     sync.RWMutex // held for writing only to replace db
	db       *bbolt.DB
	suspect  bool // a commit failed, and the file has not been reopened since
}

var _ store.Store = (*Store)(nil)

// Open verifies and opens the file at path, or creates it if there is none.
func Open(path string) (*Store, error) {
	s := &Store{path: path, lock: flock.New(path + ".lock")}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	} else if !locked {
		return nil, fmt.Errorf("%s is %w", path, ErrLocked)
	}

	_, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = create(path)
	case err == nil:
		err = verify(path)
	}
	if err == nil {
		err = s.open()
	}
	if err != nil {
		return nil, errors.Join(err, s.lock.Unlock())
	}
	return s, nil
}

func openFile(path string, readOnly bool) (*bbolt.DB, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout:      time.Second, // the default is to wait for ever
		ReadOnly:     readOnly,
		FreelistType: bbolt.FreelistMapType,
		// Each time that it outgrows its map, bbolt waits for readers, and copies all of a transaction.
		InitialMmapSize: 1 << 30,
	})
	if errors.Is(err, berrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is %w", path, ErrLocked)
	}
	if err == nil {
		db.AllocSize = 1 << 20 // with so large a map, the file would grow by 16 MiB at a time
	}
	return db, err
}

func (s *Store) open() error {
	db, err := openFile(s.path, false)
	if err != nil {
		return err
	}
	s.db = db
	return db.View(func(tx *bbolt.Tx) error {
		m, err := readMeta(tx)
		s.head.Store(&m.head)
		return err
	})
}

// reopen forgets what bbolt believes about the file. After a failed write or
// fsync, only the file knows whether the commit happened.
func (s *Store) reopen() error {
	s.dbMu.Lock()
	defer s.dbMu.Unlock()
	_ = s.db.Close() // the handle is discarded whatever it says
	err := s.open()
	s.suspect = err != nil
	return err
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
	s.dbMu.RLock()
	defer s.dbMu.RUnlock()
	var m meta
	err := s.db.View(func(tx *bbolt.Tx) (err error) {
		if m, err = readMeta(tx); err != nil {
			return err
		}
		for _, r := range ranges {
			err := tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
				if string(name) == metaBucket || r.Bucket != "" && string(r.Bucket) != string(name) {
					return nil
				}
				return scan(ctx, store.Bucket(name), bucket.Cursor(), []byte(r.Prefix), visit)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return m.head, err
}

func scan(ctx context.Context, bucket store.Bucket, cursor *bbolt.Cursor, prefix []byte, visit func(store.Op) error) error {
	for k, v := cursor.Seek(prefix); k != nil && bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := visit(store.Op{Bucket: bucket, Key: string(k), Value: v}); err != nil {
			return err
		}
	}
	return nil
}

// Commit implements store.Store.
func (s *Store) Commit(ctx context.Context, base store.Head, ops []store.Op) (store.Head, error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.suspect {
		if err := s.reopen(); err != nil {
			return store.Head{}, err
		}
	}
	if head, err := s.Head(ctx); err != nil {
		return store.Head{}, err
	} else if head != base {
		return store.Head{}, store.ErrConflict
	}

	next := base.Next()
	err := s.db.Update(func(tx *bbolt.Tx) error { return write(tx, next, store.Coalesce(ops)) })
	if err == nil {
		s.head.Store(&next)
		return next, nil
	}
	if reopenErr := s.reopen(); reopenErr != nil {
		return store.Head{}, errors.Join(err, reopenErr)
	}
	if *s.head.Load() == base && outOfRoom(err) {
		return store.Head{}, fmt.Errorf("%w: %w", store.ErrFull, err)
	}
	return store.Head{}, fmt.Errorf("write %s: %w", s.path, err)
}

func write(tx *bbolt.Tx, head store.Head, ops []store.Op) error {
	m, err := readMeta(tx)
	if err != nil {
		return err
	}
	m.head = head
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

// Since implements store.Store. The only writer has seen every commit, so none are kept.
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
	s.suspect = false
	return errors.Join(s.db.Close(), s.lock.Unlock())
}
