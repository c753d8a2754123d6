package inventory

import (
	"cmp"
	"iter"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A position is a record's place in a listing.
type position struct {
	name string
	seq  uint64
}

func (a position) less(b position) bool {
	return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.seq, b.seq)) < 0
}

// An Index is all the records, as of one snapshot. Its trees are copy-on-write,
// so a fork costs nothing until it is changed.
type Index struct {
	records     *btree.Map[uint64, *Record] // by seq
	listing     *btree.BTreeG[position]     // only Apply keeps it up to date
	places      *btree.BTreeG[place]        // the same
	shapes      *btree.BTreeG[shapeSlot]    // the same
	counts      [record.Retired + 1]int
	pending     *btree.Map[string, int] // how many records are pending, by cluster
	active      *btree.Map[string, int] // the same for active ones
	identifiers int                     // how many the records have

	// Forks share these.
	secondary *secondaryIndex
	interner  *interner
	forking   *sync.Mutex // copying a tree writes to it, and an import forks while the writer does
}

func newIndex() *Index {
	const degree = 12 // small nodes, because each commit copies every node that it touches
	return &Index{
		records:   btree.NewMap[uint64, *Record](degree),
		listing:   btree.NewBTreeGOptions(position.less, btree.Options{Degree: degree, NoLocks: true}),
		places:    btree.NewBTreeGOptions(place.less, btree.Options{Degree: degree, NoLocks: true}),
		shapes:    btree.NewBTreeGOptions(shapeSlot.less, btree.Options{Degree: degree, NoLocks: true}),
		pending:   new(btree.Map[string, int]),
		active:    new(btree.Map[string, int]),
		secondary: newSecondaryIndex(nil),
		interner:  &interner{map[string]map[string]string{}, map[string]*musterv1.SourceFields{}},
		forking:   new(sync.Mutex),
	}
}

// Fork implements ledger.Table.
func (ix *Index) Fork() ledger.Table {
	ix.forking.Lock()
	defer ix.forking.Unlock()
	fork := *ix
	fork.records, fork.listing, fork.pending = ix.records.Copy(), ix.listing.Copy(), ix.pending.Copy()
	fork.active, fork.places, fork.shapes = ix.active.Copy(), ix.places.Copy(), ix.shapes.Copy()
	return &fork
}

// scratch returns a fork in which to try edits. It adds nothing to the shared secondary index. It can find
// records by their identifiers, but cannot list them.
func (ix *Index) scratch() *Index {
	fork := ix.Fork().(*Index)
	fork.secondary, fork.listing, fork.places, fork.shapes = newSecondaryIndex(ix.secondary), nil, nil, nil
	return fork
}

// Apply implements ledger.Table.
func (ix *Index) Apply(key string, value []byte) error {
	seq, err := decodeKey(key)
	if err != nil {
		return err
	}
	var next *Record
	if len(value) > 0 {
		next, err = decodeRecord(seq, value)
		if err != nil {
			return err
		}
		ix.interner.intern(next)
		next.Text = compact(next.Instance)
	}
	old := ix.at(seq)
	ix.movePlace(old, next)
	ix.moveShape(old, next)
	if old != nil {
		ix.remove(old)
		ix.listing.Delete(position{old.Name, seq})
	}
	if next != nil {
		ix.add(next)
		ix.listing.Set(position{next.Name, seq})
	}
	// Rebuild the secondary index once most of it is stale. Older snapshots keep the old one.
	if ix.secondary.size > 2*ix.identifiers+64 {
		ix.secondary, ix.identifiers = newSecondaryIndex(nil), 0
		for _, r := range ix.records.Scan {
			ix.addIdentifiers(r)
		}
	}
	return nil
}

func (ix *Index) add(r *Record) {
	ix.count(r, +1)
	ix.records.Set(r.seq, r)
	ix.addIdentifiers(r)
}

func (ix *Index) addIdentifiers(r *Record) {
	record.EachIdentifier(r.Instance, func(id record.Identifier) {
		ix.secondary.add(hashOf(id), r)
		ix.identifiers++
	})
}

func (ix *Index) remove(r *Record) {
	ix.count(r, -1)
	ix.records.Delete(r.seq)
	record.EachIdentifier(r.Instance, func(record.Identifier) { ix.identifiers-- })
}

func (ix *Index) count(r *Record, change int) {
	ix.counts[r.State] += change
	if r.Retired() {
		return
	}
	byCluster := ix.pending
	if r.Active() {
		byCluster = ix.active
	}
	if n, _ := byCluster.Get(r.Cluster); n+change > 0 {
		byCluster.Set(r.Cluster, n+change)
	} else {
		byCluster.Delete(r.Cluster)
	}
}

// ActiveByCluster yields each cluster that has active records, with their number.
func (ix *Index) ActiveByCluster() iter.Seq2[string, int] { return ix.active.Scan }

// PendingByCluster does the same for pending records.
func (ix *Index) PendingByCluster() iter.Seq2[string, int] { return ix.pending.Scan }

// PendingIn returns how many of a cluster's records wait for approval.
func (ix *Index) PendingIn(cluster string) int {
	n, _ := ix.pending.Get(cluster)
	return n
}

// at returns the record with a seq, or nil.
func (ix *Index) at(seq uint64) *Record {
	r, _ := ix.records.Get(seq)
	return r
}

func (ix *Index) nextSeq() uint64 {
	last, _, _ := ix.records.Max()
	return last + 1
}

// from yields the records in order of name, starting at a position.
func (ix *Index) from(start position) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		ix.listing.Ascend(start, func(p position) bool { return yield(ix.at(p.seq)) })
	}
}

// All yields every record, in order of name.
func (ix *Index) All() iter.Seq[*Record] { return ix.from(position{}) }

// Backward yields every record, in reverse order of name.
func (ix *Index) Backward() iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		ix.listing.Reverse(func(p position) bool { return yield(ix.at(p.seq)) })
	}
}

// ChangedSince returns both versions of each record that has been added, changed or purged
// since an earlier index. A new power state does not count, because it moves no etag.
func (ix *Index) ChangedSince(earlier *Index) (changed []*Record) {
	if ix == earlier {
		return nil
	}
	for _, pair := range [][2]*Index{{ix, earlier}, {earlier, ix}} {
		for seq, r := range pair[0].records.Scan {
			other := pair[1].at(seq)
			if other != r && (other == nil || other.Etag != r.Etag) {
				changed = append(changed, r)
			}
		}
	}
	return changed
}
