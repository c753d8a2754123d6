package ledger

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/muster-ccm/muster/store"
)

// A Table is one bucket, decoded and indexed.
type Table interface {
	// Fork returns a copy that can be changed while the original is being read.
	// It is called for every commit, so it should be cheap. Two forks of one table may be changed at the same time.
	Fork() Table
	// Apply sets a key, or deletes it if the value is empty. It must not keep value.
	Apply(key string, value []byte) error
}

// A BulkTable is a Table that applies many ops faster together than one by one.
type BulkTable interface {
	// ApplyAll is given ops of the table's bucket, in order. It may keep their values, which never change.
	ApplyAll(ops []store.Op) error
}

// A SharingTable is a Table whose forks all add to something that they share.
type SharingTable interface {
	// Detach has a fork keep what it adds to itself, so that a trial leaves nothing behind.
	Detach()
}

// minBulk is how many ops are worth an ApplyAll, and maxBulk is the most that one gets.
const minBulk, maxBulk = 256, 4096

// A Schema declares a bucket that the ledger keeps in memory. Buckets without a Schema can still be written and
// scanned.
type Schema struct {
	Bucket store.Bucket
	New    func() Table
}

// A Snapshot is every table as of one head. It never changes once published.
type Snapshot struct {
	Head   store.Head
	tables map[store.Bucket]Table
	// ancestors are the nonces of the heads just before Head, the newest first. Zero means unknown.
	ancestors [16]uint64
}

// descendsFrom reports whether head is known to be one of the snapshot's recent ancestors.
func (s *Snapshot) descendsFrom(head store.Head) bool {
	distance := s.Head.Revision - head.Revision
	recent := 1 <= distance && distance <= uint64(len(s.ancestors))
	return head.Nonce != 0 && recent && s.ancestors[distance-1] == head.Nonce
}

// setHead sets the snapshot's head, and records the parent as its newest ancestor.
func (s *Snapshot) setHead(parent *Snapshot, head store.Head) {
	s.Head, s.ancestors[0] = head, parent.Head.Nonce
	copy(s.ancestors[1:], parent.ancestors[:])
}

// Table returns a bucket's table, which must not be changed.
func (s *Snapshot) Table(bucket store.Bucket) Table { return s.tables[bucket] }

// With returns what the snapshot would be after some ops, for a plan to look at. Nothing is stored.
func (s *Snapshot) With(ops ...store.Op) (*Snapshot, error) {
	if len(ops) == 0 {
		return s, nil
	}
	d := s.draft()
	d.isTrial = true
	return d.Snapshot, d.apply(ops)
}

// A draft is a snapshot that is still being built. It forks a table the first time that it changes the table.
type draft struct {
	*Snapshot
	shared map[store.Bucket]Table // the tables that have not been forked yet
	// isTrial is set for one that will never be published.
	isTrial bool
}

// forking is held during a Fork, because copying a B-tree writes to the original. The writer may plan on a snapshot
// while a reader applies another daemon's commit to it.
var forking sync.Mutex

func (s *Snapshot) draft() draft {
	return draft{Snapshot: &Snapshot{Head: s.Head, tables: maps.Clone(s.tables)}, shared: maps.Clone(s.tables)}
}

func (d draft) apply(ops []store.Op) error {
	bulk := backlog{}
	for _, op := range ops {
		if table, ok := d.shared[op.Bucket]; ok {
			forking.Lock()
			d.tables[op.Bucket] = table.Fork()
			forking.Unlock()
			delete(d.shared, op.Bucket)
			if fork, ok := d.tables[op.Bucket].(SharingTable); ok && d.isTrial {
				fork.Detach()
			}
		}
		var err error
		if len(ops) >= minBulk && d.isBulk(op.Bucket) {
			err = d.applyLater(bulk, op)
		} else {
			err = d.applyOne(op)
		}
		if err != nil {
			return err
		}
	}
	return d.applyAll(bulk)
}

func (d draft) applyOne(op store.Op) error {
	if table, ok := d.tables[op.Bucket]; ok {
		if err := table.Apply(op.Key, op.Value); err != nil {
			return fmt.Errorf("entry %q of %s: %w", op.Key, op.Bucket, err)
		}
	}
	return nil
}

// A backlog has the ops that wait for an ApplyAll.
type backlog map[store.Bucket][]store.Op

func (d draft) isBulk(bucket store.Bucket) bool {
	_, is := d.tables[bucket].(BulkTable)
	return is
}

func (d draft) applyLater(bulk backlog, op store.Op) error {
	bulk[op.Bucket] = append(bulk[op.Bucket], op)
	if len(bulk[op.Bucket]) < maxBulk {
		return nil
	}
	return d.applyAll(bulk)
}

func (d draft) applyAll(bulk backlog) error {
	defer clear(bulk)
	for bucket, ops := range bulk {
		if err := d.tables[bucket].(BulkTable).ApplyAll(ops); err != nil {
			return fmt.Errorf("%s: %w", bucket, err)
		}
	}
	return nil
}

func emptyDraft(schemas []Schema) draft {
	d := draft{Snapshot: &Snapshot{tables: map[store.Bucket]Table{}}}
	for _, schema := range schemas {
		d.tables[schema.Bucket] = schema.New()
	}
	return d
}

// Decode returns the snapshot of a store that holds just these entries.
func Decode(entries []store.Op, schemas ...Schema) (*Snapshot, error) {
	d := emptyDraft(schemas)
	return d.Snapshot, d.apply(entries)
}

func load(ctx context.Context, st store.Store, schemas []Schema) (*Snapshot, error) {
	d := emptyDraft(schemas)
	var ranges []store.Range
	for _, schema := range schemas {
		ranges = append(ranges, store.Range{Bucket: schema.Bucket})
	}
	bulk := backlog{}
	head, err := st.Scan(ctx, ranges, func(op store.Op) error {
		if !d.isBulk(op.Bucket) {
			return d.applyOne(op)
		}
		op.Value = bytes.Clone(op.Value)
		return d.applyLater(bulk, op)
	})
	if err != nil {
		return nil, err
	}
	d.Head = head
	return d.Snapshot, d.applyAll(bulk)
}
