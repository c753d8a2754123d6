package ledger

import (
	"encoding/json"
	"sync"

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
	return Schema{Bucket: m.Bucket, New: func() Table { return tree[V]{new(btree.Map[string, V]), m.Decode, new(derived)} }}
}

// In returns the bucket's content. It is shared with every other reader, and must not be changed.
func (m Map[V]) In(s *Snapshot) *btree.Map[string, V] { return s.Table(m.Bucket).(tree[V]).values }

// Get returns one value, or the zero value if there is none.
func (m Map[V]) Get(s *Snapshot, key string) V {
	value, _ := m.In(s).Get(key)
	return value
}

// Derive returns what compute makes of a bucket's content, and keeps that until the content changes. It suits an index of a
// bucket that seldom changes. A bucket has room for one such value, which is shared and must not be changed.
func Derive[V, T any](s *Snapshot, m Map[V], compute func(*btree.Map[string, V]) T) T {
	t := s.Table(m.Bucket).(tree[V])
	t.derived.once.Do(func() { t.derived.value = compute(t.values) })
	return t.derived.value.(T)
}

type derived struct {
	once  sync.Once
	value any
}

// A tree is the Table of a Map. It is copy-on-write, so a fork costs nothing until it is changed.
type tree[V any] struct {
	values  *btree.Map[string, V]
	decode  func([]byte) (V, error)
	derived *derived
}

func (t tree[V]) Fork() Table { return tree[V]{t.values.Copy(), t.decode, new(derived)} }

func (t tree[V]) Apply(key string, value []byte) error {
	*t.derived = derived{} // an earlier write of the same batch may have used it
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

// A JSONMap is a Map whose values are stored as JSON. They must be of a type that always encodes.
type JSONMap[V any] struct{ Map[V] }

// NewJSONMap describes a bucket.
func NewJSONMap[V any](bucket store.Bucket) JSONMap[V] {
	return JSONMap[V]{Map[V]{Bucket: bucket, Decode: func(value []byte) (v V, _ error) {
		err := json.Unmarshal(value, &v)
		return v, err
	}}}
}

// Put returns the op that stores a value.
func (m JSONMap[V]) Put(key string, v V) store.Op {
	value, _ := json.Marshal(v)
	return store.Op{Bucket: m.Bucket, Key: key, Value: value}
}
