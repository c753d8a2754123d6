package ledger

import (
	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/store"
)

// A Map describes a bucket whose values are found only by their keys, and holds no data itself. Write a Table only for
// a bucket that needs another index.
type Map[V any] struct {
	Bucket store.Bucket
	// Decode is never given an empty value. It must not keep its argument.
	Decode func([]byte) (V, error)
}

// Schema must be passed to Open.
func (m Map[V]) Schema() Schema {
	return Schema{Bucket: m.Bucket, New: func() Table { return tree[V]{new(btree.Map[string, V]), m.Decode} }}
}

// In returns the bucket's content. It is shared with every other reader, and must not be changed.
func (m Map[V]) In(s *Snapshot) *btree.Map[string, V] { return s.Table(m.Bucket).(tree[V]).values }

// Get returns one value, or the zero value if there is none.
func (m Map[V]) Get(s *Snapshot, key string) V {
	value, _ := m.In(s).Get(key)
	return value
}

// A tree is the Table of a Map. It is copy-on-write, so a fork costs nothing until it is changed.
type tree[V any] struct {
	values *btree.Map[string, V]
	decode func([]byte) (V, error)
}

func (t tree[V]) Fork() Table { return tree[V]{t.values.Copy(), t.decode} }

func (t tree[V]) Apply(key string, value []byte) error {
	if len(value) == 0 {
		t.values.Delete(key)
		return nil
	}
	decoded, err := t.decode(value)
	if err == nil {
		t.values.Set(key, decoded)
	}
	return err
}
