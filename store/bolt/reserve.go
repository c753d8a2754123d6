package bolt

import (
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/muster-ccm/muster/store"
)

// The reserve is zeros after the last page that bbolt uses. The disk has already given the file those blocks, so a
// commit can use them when the disk is full, and no other program can take them first.
//
// Even a small commit rewrites the entries next to its own, which may be large. So the reserve is twice the data,
// within these bounds.
const (
	minReserve = 256 << 10
	maxReserve = 16 << 20
	// reserveStep is how much more is written each time, so that most commits write no zeros.
	reserveStep = 256 << 10
)

// keepReserve makes sure that the reserve is still whole after a commit of that size. The caller must hold commitMu.
func (s *Store) keepReserve(size int) error {
	var used int64
	err := s.db.View(func(tx *bbolt.Tx) error {
		used = tx.Size()
		return nil
	})
	data := used + int64(size)
	needed := data + min(max(2*data, minReserve), maxReserve)
	if err != nil || s.reserveEnd >= needed && !s.full.Load() {
		return err
	}
	before, err := s.file.Stat()
	if err != nil {
		return err
	}
	zeros, end := make([]byte, reserveStep), needed+reserveStep
	for s.reserveEnd = max(s.reserveEnd, used); s.reserveEnd < end; s.reserveEnd += reserveStep {
		if _, err := s.file.WriteAt(zeros, s.reserveEnd); err != nil {
			// A commit that does not fit must not keep the disk's last blocks from other programs.
			s.reserveEnd = min(s.reserveEnd, before.Size())
			_ = s.file.Truncate(before.Size())
			return err
		}
	}
	s.full.Store(false)
	return nil
}

// checkRoom fails from the first commit that found no room, until there is room again.
func (s *Store) checkRoom() error {
	if s.full.Load() && s.commitMu.TryLock() {
		defer s.commitMu.Unlock()
		if !s.needsReopen && s.checkNotOverwritten() == nil {
			if err := s.keepReserve(0); err != nil && !isOutOfSpace(err) {
				return err
			}
		}
	}
	if s.full.Load() {
		return fmt.Errorf("%w: the disk of %s is full; make room", store.ErrFull, s.path)
	}
	return nil
}

// noteFull returns the error of a commit that has written nothing, for lack of room.
func (s *Store) noteFull(cause error) error {
	s.full.Store(true)
	return fmt.Errorf("%w: %w", store.ErrFull, cause)
}
