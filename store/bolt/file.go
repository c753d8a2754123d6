package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"
)

func openDatabase(path string, options bbolt.Options) (*bbolt.DB, error) {
	options.Timeout = time.Second // the default is to wait for ever
	options.FreelistType = bbolt.FreelistMapType
	// Start with a large memory map. Each time the file outgrows the map, bbolt waits for all readers and copies the
	// whole transaction.
	options.InitialMmapSize = 1 << 30
	db, err := bbolt.Open(path, 0o600, &options)
	if errors.Is(err, berrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is %w", path, ErrLocked)
	}
	if err == nil {
		db.AllocSize = 1 << 20 // with a map this large, the default would grow the file by 16 MiB at a time
	}
	return db, err
}

// open opens the file and passes it to bbolt. It closes the previous handle only after the file has been opened
// again, so that reads keep working if the file has become unwritable.
func (s *Store) open() error {
	file, err := os.OpenFile(s.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && !os.SameFile(info, s.openedFile) {
		err = s.errGone("replaced by another file")
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}

	s.dbMu.Lock()
	defer s.dbMu.Unlock()
	if s.db != nil {
		_ = s.db.Close() // the old handle is discarded even if closing it fails
	}
	db, err := openDatabase(s.path, bbolt.Options{
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		return err
	}
	s.db, s.file, s.size = db, file, info.Size()
	return db.View(func(tx *bbolt.Tx) error {
		m, err := readMeta(tx)
		s.head.Store(&m.head)
		return err
	})
}

// reopen discards bbolt's in-memory state and reads the file again. After a failed write or fsync, only the file
// shows whether the commit happened.
func (s *Store) reopen() error {
	if err := s.checkPath(); err != nil {
		return err
	}
	// Give up only if the file was overwritten. Any other error may come from a broken handle, which reopening fixes.
	err := s.checkNotOverwritten()
	if s.overwritten.Load() {
		return err
	}
	err = s.open()
	s.needsReopen = err != nil
	return err
}

func (s *Store) readMeta() (m meta, err error) {
	s.dbMu.RLock()
	defer s.dbMu.RUnlock()
	err = s.db.View(func(tx *bbolt.Tx) (err error) {
		m, err = readMeta(tx)
		return err
	})
	return m, err
}

// Check implements store.Checker. It fails if the daemon would not find its commits after a restart, since bbolt
// keeps writing to a file that has been deleted. It also fails while commits are refused for lack of room.
func (s *Store) Check() error {
	if err := s.checkPath(); err != nil {
		return err
	}
	if err := s.checkUnlessCommitting(); err != nil {
		return err
	}
	return s.checkRoom()
}

// checkUnlessCommitting runs checkNotOverwritten. If a commit is running, it skips the check instead of
// waiting, because the commit makes the same check.
func (s *Store) checkUnlessCommitting() error {
	if s.overwritten.Load() {
		return s.errOverwritten()
	}
	if !s.commitMu.TryLock() {
		return nil
	}
	defer s.commitMu.Unlock()
	return s.checkNotOverwritten()
}

// checkPath fails if the path no longer leads to the open file.
func (s *Store) checkPath() error {
	info, err := os.Stat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s.errGone("deleted or moved")
	case err == nil && !os.SameFile(info, s.openedFile):
		return s.errGone("replaced by another file")
	default:
		return err
	}
}

// checkNotOverwritten fails if another program has changed the open file in place, as cp does. The caller must hold
// commitMu.
func (s *Store) checkNotOverwritten() error {
	head := s.head.Load()
	if head == nil {
		return fs.ErrClosed
	}
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	// Check the size first, because reading past the end of a memory-mapped file crashes the process.
	if info.Size() >= s.size && !s.overwritten.Load() {
		s.size = info.Size()
		if m, err := s.readMeta(); err != nil || m.head == *head {
			return err
		}
	}
	s.overwritten.Store(true)
	return s.errOverwritten()
}

func (s *Store) errGone(how string) error {
	return fmt.Errorf("%s was %s while the daemon ran, so a write would be lost; "+
		"move it back, or save the inventory with muster backup before you stop the daemon", s.path, how)
}

func (s *Store) errOverwritten() error {
	return fmt.Errorf("%s was overwritten while the daemon ran; restart the daemon to serve what the file now holds, "+
		"or first save the records in its memory with muster export", s.path)
}
