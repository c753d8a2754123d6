package store

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// Limits is the most that one commit may hold. A zero field means no limit.
type Limits struct {
	Ops   int
	Bytes int
}

// Allow reports whether a commit of that many ops and bytes is within the limits.
func (l Limits) Allow(ops, bytes int) bool {
	return (l.Ops == 0 || ops <= l.Ops) && (l.Bytes == 0 || bytes <= l.Bytes)
}

// Size returns the size of ops in bytes, counted as Limits counts it.
func Size(ops []Op) int {
	size := 0
	for _, op := range ops {
		size += len(op.Bucket) + len(op.Key) + len(op.Value)
	}
	return size
}

// Coalesce returns the last op for each key, sorted by bucket and key. Both stores need this: bbolt takes quadratic
// time for unsorted inserts, and etcd refuses a transaction that puts a key twice.
func Coalesce(ops []Op) []Op {
	byKey := func(a, b Op) int {
		return cmp.Or(cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.Key, b.Key))
	}
	ops = slices.Clone(ops)
	slices.Reverse(ops)
	slices.SortStableFunc(ops, byKey)
	return slices.CompactFunc(ops, func(a, b Op) bool { return byKey(a, b) == 0 })
}

// Next returns a head for the commit that follows h. Each call picks a new random nonce.
func (h Head) Next() Head {
	return Head{Revision: h.Revision + 1, Nonce: rand.Uint64()}
}
