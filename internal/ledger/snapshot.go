package ledger

import (
	"context"
	"fmt"
	"maps"

	"github.com/muster-ccm/muster/store"
)

// A Table is one bucket, decoded and indexed.
type Table interface {
	// Fork returns a copy that can be changed while the original is being read.
	// It is called for every commit, so it should be cheap.
	Fork() Table
	// Apply sets a key, or deletes it if the value is empty. It must not keep value.
	Apply(key string, value []byte) error
}

// A Schema says that a bucket is kept in memory. Other buckets can be written
// and scanned all the same.
type Schema struct {
	Bucket store.Bucket
	New    func() Table
}

// A Snapshot is every table as of one head. It never changes once published.
type Snapshot struct {
	Head   store.Head
	tables map[store.Bucket]Table
}

// Table returns a bucket's table, which must not be changed.
func (s *Snapshot) Table(bucket store.Bucket) Table { return s.tables[bucket] }

// A draft is a snapshot in the making. It forks a table when first changing it.
type draft struct {
	*Snapshot
	shared map[store.Bucket]Table
}

func (s *Snapshot) draft() draft {
	return draft{&Snapshot{Head: s.Head, tables: maps.Clone(s.tables)}, maps.Clone(s.tables)}
}

func (d draft) apply(ops []store.Op) error {
	for _, op := range ops {
		if table, ok := d.shared[op.Bucket]; ok {
			d.tables[op.Bucket] = table.Fork()
			delete(d.shared, op.Bucket)
		}
		if table, ok := d.tables[op.Bucket]; ok {
			if err := table.Apply(op.Key, op.Value); err != nil {
				return fmt.Errorf("entry %q of %s: %w", op.Key, op.Bucket, err)
			}
		}
	}
	return nil
}

func blank(schemas []Schema) draft {
	d := draft{Snapshot: &Snapshot{tables: map[store.Bucket]Table{}}}
	for _, schema := range schemas {
		d.tables[schema.Bucket] = schema.New()
	}
	return d
}

// Decode returns the snapshot of a store that holds just these entries.
func Decode(entries []store.Op, schemas ...Schema) (*Snapshot, error) {
	d := blank(schemas)
	return d.Snapshot, d.apply(entries)
}

func load(ctx context.Context, st store.Store, schemas []Schema) (*Snapshot, error) {
	d := blank(schemas)
	var ranges []store.Range
	for _, schema := range schemas {
		ranges = append(ranges, store.Range{Bucket: schema.Bucket})
	}
	head, err := st.Scan(ctx, ranges, func(op store.Op) error { return d.apply([]store.Op{op}) })
	d.Head = head
	return d.Snapshot, err
}
