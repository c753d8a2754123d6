package etcd

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/muster-ccm/muster/store"
)

func (s *Store) headKey() string { return s.data + "_head" }

// A storedHead is the value of the head's key.
type storedHead struct {
	store.Head
	format      uint64
	parentNonce uint64
}

// parent returns the head that this one replaced, if it is known.
func (h storedHead) parent() (_ store.Head, known bool) {
	return store.Head{Revision: h.Revision - 1, Nonce: h.parentNonce}, h.format >= 2
}

func (h storedHead) encode() string {
	if h.format == 1 {
		return encodeNumbers(h.format, h.Revision, h.Nonce)
	}
	return encodeNumbers(h.format, h.Revision, h.Nonce, h.parentNonce)
}

func encodeNumbers(numbers ...uint64) string {
	var value []byte
	for _, n := range numbers {
		value = binary.BigEndian.AppendUint64(value, n)
	}
	return string(value)
}

func decodeHead(value []byte) (storedHead, error) {
	var h storedHead
	rest := value
	for _, field := range []*uint64{&h.format, &h.Revision, &h.Nonce, &h.parentNonce} {
		if len(rest) >= 8 {
			*field, rest = binary.BigEndian.Uint64(rest), rest[8:]
		}
	}
	if err := store.CheckFormat(h.format); err != nil && len(value) >= 8 {
		return storedHead{}, err
	}
	if h.encode() != string(value) {
		return storedHead{}, errors.New("its head is damaged")
	}
	return h, nil
}

// headIs returns the transaction conditions that hold if the stored head equals head. They ignore the parent's nonce.
func (s *Store) headIs(head store.Head, format uint64) []clientv3.Cmp {
	key, start := s.headKey(), encodeNumbers(format, head.Revision, head.Nonce)
	switch {
	case head == store.Head{}:
		return []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(key), "=", 0)}
	case format == 1:
		return []clientv3.Cmp{clientv3.Compare(clientv3.Value(key), "=", start)}
	default: // etcd cannot match a prefix of a value, so check that the value lies in the prefix's range
		return []clientv3.Cmp{
			clientv3.Compare(clientv3.Value(key), ">", start),
			clientv3.Compare(clientv3.Value(key), "<", clientv3.GetPrefixRangeEnd(start)),
		}
	}
}

// trackFormat remembers the head's format, and fails if it is lower than before. A daemon migrates only when it
// starts, so it must not serve a store that has gone back to an older format.
func (s *Store) trackFormat(format uint64) error {
	if highest := s.format.Load(); format < highest {
		return fmt.Errorf("etcd has gone back from format %d to format %d, probably to a snapshot from before an upgrade; "+
			"restart this daemon to migrate it again, or run the earlier muster", highest, format)
	}
	s.format.Store(format)
	return nil
}

// Format implements store.Store.
func (s *Store) Format(ctx context.Context) (uint64, error) {
	at, err := s.position(ctx)
	return at.format, err
}

// A position is the store's head, as it was at one etcd revision.
type position struct {
	head      store.Head
	format    uint64
	revision  int64 // the etcd revision at which the head was read
	committed int64 // the etcd revision at which the head was written
}

// A headReader lets many callers share one read of the head. A caller always waits for the next read. It never joins
// a running read, because that read may have missed a commit that the caller already knows about.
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

// position returns the current head, from a read that starts after the call.
func (s *Store) position(ctx context.Context) (position, error) {
	s.heads.mu.Lock()
	read := s.heads.next
	if read == nil {
		read = &headRead{done: make(chan struct{})}
		s.heads.next = read
		s.heads.wake <- struct{}{} // never blocks: readHeads receives from wake before it clears next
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

// readHeads runs the reads that position asks for, one at a time, until the store is closed.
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

		read.at, read.err = s.readPosition(s.closing)
		if read.err == nil {
			read.err = s.trackFormat(read.at.format)
		}
		close(read.done)
	}
}

func (s *Store) readPosition(ctx context.Context, options ...clientv3.OpOption) (position, error) {
	resp, err := s.get(ctx, s.headKey(), options...)
	if err != nil {
		return position{}, err
	}
	at := position{format: store.Format, revision: resp.Header.Revision}
	if len(resp.Kvs) == 0 {
		return at, nil
	}
	head, err := decodeHead(resp.Kvs[0].Value)
	at.head, at.format, at.committed = head.Head, head.format, resp.Kvs[0].ModRevision
	return at, err
}

var errPositionGone = errors.New("etcd was compacted or restored during the scan; try again")

// maxHeldBytes is how much of the whole store Scan reads before it calls visit.
const maxHeldBytes = 16 << 20

// Scan implements store.Store. It holds back what it reads until the end. That lets it start again if etcd is compacted or
// restored, and no longer has the revision that Scan was reading. The whole store may not fit into memory, so a long scan of
// that calls visit early, and then fails instead of starting again.
func (s *Store) Scan(ctx context.Context, ranges []store.Range, visit func(store.Op) error) (store.Head, error) {
	for {
		at, err := s.position(ctx)
		if err != nil {
			return store.Head{}, err
		}
		var held []store.Op
		heldBytes, hasVisited := 0, false
		visitHeld := func() (err error) {
			for i := 0; err == nil && i < len(held); i++ {
				err = visit(held[i])
			}
			held, heldBytes, hasVisited = nil, 0, true
			return err
		}
		if slices.Equal(ranges, store.Everything) {
			err = s.readPages(ctx, ranges[0], at.revision, func(page []store.Op) error {
				held, heldBytes = append(held, page...), heldBytes+store.Size(page)
				if heldBytes > maxHeldBytes {
					return visitHeld()
				}
				return nil
			})
		} else {
			held, err = s.readRanges(ctx, ranges, at.revision)
		}
		err = s.checkStillAt(ctx, at, err)
		if err == nil {
			return at.head, visitHeld()
		}
		if hasVisited || !errors.Is(err, errPositionGone) {
			return at.head, err
		}
	}
}

// checkStillAt is given the error of a read at a position. A restored etcd reuses its revision numbers. So it reads the
// head at that revision again, and checks that it is still the same.
func (s *Store) checkStillAt(ctx context.Context, at position, err error) error {
	var after position
	if err == nil {
		after, err = s.readPosition(ctx, clientv3.WithRev(at.revision))
	}
	revisionGone := errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrFutureRev)
	if revisionGone || err == nil && after.head != at.head {
		return errPositionGone
	}
	return err
}

// readRanges reads several ranges at a time, because a caller may ask for hundreds of single keys.
func (s *Store) readRanges(ctx context.Context, ranges []store.Range, revision int64) ([]store.Op, error) {
	results := make([][]store.Op, len(ranges))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, r := range ranges {
		group.Go(func() error {
			return s.readPages(ctx, r, revision, func(page []store.Op) error {
				results[i] = append(results[i], page...)
				return nil
			})
		})
	}
	err := group.Wait()
	return slices.Concat(results...), err
}

func (s *Store) readPages(ctx context.Context, r store.Range, revision int64, take func([]store.Op) error) error {
	const pageSize = 1000
	from, end := s.data, clientv3.GetPrefixRangeEnd(s.data)
	if r.Bucket != "" {
		from, end = s.key(r.Bucket, max(r.Prefix, r.From)), clientv3.GetPrefixRangeEnd(s.key(r.Bucket, r.Prefix))
	}
	if r.To != "" {
		end = min(end, s.key(r.Bucket, r.To))
	}
	left := cmp.Or(r.Limit, math.MaxInt)
	for more := from < end; more && left > 0; {
		page, err := s.get(ctx, from, clientv3.WithRange(end), clientv3.WithRev(revision), clientv3.WithLimit(int64(min(pageSize, left))))
		if err != nil {
			return err
		}
		var ops []store.Op
		for _, kv := range page.Kvs {
			if op, isEntry := s.decodeEntry(kv.Key, kv.Value); isEntry {
				ops = append(ops, op)
			}
			from = string(kv.Key) + "\x00"
		}
		if err := take(ops); err != nil {
			return err
		}
		left, more = left-len(ops), page.More
	}
	return nil
}
