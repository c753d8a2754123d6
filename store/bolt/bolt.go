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
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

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

	// commitMu guards the next three fields.
	file        *os.File // the file that db reads and writes
	size        int64    // its size when it was last checked; bbolt never shrinks it
	needsReopen bool     // a commit failed, and the file has not been reopened since

	overwritten atomic.Bool // another program has written to the file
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

func scan(
	ctx context.Context, bucket store.Bucket, cursor *bbolt.Cursor, prefix []byte, visit func(store.Op) error,
) error {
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
