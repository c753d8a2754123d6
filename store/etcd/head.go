package etcd

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"sync"

	"github.com/muster-ccm/muster/store"
)

func (s *Store) headKey() string { return s.data + "_head" }

func encodeHead(head store.Head) string {
	var value []byte
	for _, n := range []uint64{store.Format, head.Revision, head.Nonce} {
		value = binary.BigEndian.AppendUint64(value, n)
	}
	return string(value)
}

func decodeHead(value []byte) (store.Head, error) {
	if len(value) >= 8 {
		if err := store.CheckFormat(binary.BigEndian.Uint64(value)); err != nil {
			return store.Head{}, err
		}
	}
	if len(value) != 24 {
		return store.Head{}, errors.New("its head is damaged")
	}
	return store.Head{Revision: binary.BigEndian.Uint64(value[8:]), Nonce: binary.BigEndian.Uint64(value[16:])}, nil
}

// A position is the head as of one of etcd's own revisions.
type position struct {
	head      store.Head
	revision  int64 // when it was read
	committed int64 // when it was written
}

// A headReader lets many callers share one read. Each joins the next read and
// never the running one, which may have missed a commit that the caller knows of.
type headReader struct {
	wake chan struct{}
	mu   sync.Mutex
	next *headRead
}

type headRead struct {
	done chan struct{}
	at   position
	err  error
}

// Head implements store.Store.
func (s *Store) Head(ctx context.Context) (store.Head, error) {
	at, err := s.position(ctx)
	return at.head, err
}

func (s *Store) position(ctx context.Context) (position, error) {
	s.heads.mu.Lock()
	read := s.heads.next
	if read == nil {
		read = &headRead{done: make(chan struct{})}
		s.heads.next = read
		s.heads.wake <- struct{}{} // there is room: the last one was taken before next was cleared
	}
	s.heads.mu.Unlock()

	select {
	case <-read.done:
		return read.at, read.err
	case <-s.closing.Done():
		return position{}, fs.ErrClosed
	case <-ctx.Done():
		return position{}, ctx.Err()
	}
}

func (s *Store) readHeads() {
	for {
		select {
		case <-s.heads.wake:
		case <-s.closing.Done():
			return
		}
		s.heads.mu.Lock()
		read := s.heads.next
		s.heads.next = nil
		s.heads.mu.Unlock()

		resp, err := s.get(s.closing, s.headKey())
		if read.err = err; err == nil {
			read.at.revision = resp.Header.Revision
			for _, kv := range resp.Kvs {
				read.at.committed = kv.ModRevision
				read.at.head, read.err = decodeHead(kv.Value)
			}
		}
		close(read.done)
	}
}
