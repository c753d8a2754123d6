package etcd

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/muster-ccm/muster/store"
)

var errPositionGone = errors.New("etcd was compacted or restored during the scan")

// Scan implements store.Store. It reads everything before it calls visit. That lets it start again if etcd is
// compacted or restored, and no longer has the revision that Scan was reading.
func (s *Store) Scan(ctx context.Context, ranges []store.Range, visit func(store.Op) error) (store.Head, error) {
	for {
		at, err := s.position(ctx)
		if err != nil {
			return store.Head{}, err
		}
		ops, err := s.readAt(ctx, ranges, at)
		if errors.Is(err, errPositionGone) {
			continue
		}
		for i := 0; err == nil && i < len(ops); i++ {
			err = visit(ops[i])
		}
		return at.head, err
	}
}

// readAt returns the entries as of a position. A restored etcd reuses its revision numbers. So at the end, readAt
// reads the head at that revision again and checks that it is still the same.
func (s *Store) readAt(ctx context.Context, ranges []store.Range, at position) ([]store.Op, error) {
	var after position
	ops, err := s.readPages(ctx, ranges, at.revision)
	if err == nil {
		after, err = s.readPosition(ctx, clientv3.WithRev(at.revision))
	}
	revisionGone := errors.Is(err, rpctypes.ErrCompacted) || errors.Is(err, rpctypes.ErrFutureRev)
	if revisionGone || err == nil && after.head != at.head {
		return nil, errPositionGone
	}
	return ops, err
}

func (s *Store) readPages(ctx context.Context, ranges []store.Range, revision int64) (ops []store.Op, err error) {
	const pageSize = 1000
	for _, r := range ranges {
		from := s.data
		if r.Bucket != "" {
			from = s.key(r.Bucket, r.Prefix)
		}
		end := clientv3.GetPrefixRangeEnd(from)
		for more := true; more; {
			page, err := s.get(ctx, from,
				clientv3.WithRange(end), clientv3.WithRev(revision), clientv3.WithLimit(pageSize))
			if err != nil {
				return nil, err
			}
			for _, kv := range page.Kvs {
				if op, isEntry := s.decodeEntry(kv.Key, kv.Value); isEntry {
					ops = append(ops, op)
				}
				from = string(kv.Key) + "\x00"
			}
			more = page.More
		}
	}
	return ops, nil
}
