package inventory

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// An Index is all the records, as of one snapshot. Its parts are copy-on-write, so a fork costs little until it is changed.
type Index struct {
	entries     slots
	withNotes   slots
	listing     *btree.BTreeG[*Entry] // by name
	places      *btree.BTreeG[*Entry] // the live ones, by zone and rack
	shapes      *btree.BTreeG[shapeSlot]
	counts      [record.Retired + 1]int
	pending     *btree.Map[string, int] // how many records are pending, by cluster
	active      *btree.Map[string, int] // the same for active ones
	identifiers int                     // how many the records have

	// Forks share these.
	secondary *secondaryIndex
	summaries *summaries

	// tried is set in a scratch index. It has the records that take the place of entries, and nil for those that are gone.
	tried map[uint64]*Record
}

var _ ledger.Loader = (*Index)(nil)

func compareNames(a, b *Entry) int {
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return cmp.Compare(a.seq, b.seq)
}

// newTree takes entries in any order, and sorts them.
func newTree[T any](compare func(a, b T) int, items ...T) *btree.BTreeG[T] {
	const degree = 16 // small nodes, because each commit copies every node that it touches
	tree := btree.NewBTreeGOptions(func(a, b T) bool { return compare(a, b) < 0 }, btree.Options{Degree: degree, NoLocks: true})
	slices.SortFunc(items, compare)
	for _, item := range items {
		tree.Load(item)
	}
	return tree
}

func newIndex() *Index {
	return &Index{
		listing:   newTree(compareNames),
		places:    newTree(comparePlaces),
		shapes:    newTree(compareShapeSlots),
		pending:   new(btree.Map[string, int]),
		active:    new(btree.Map[string, int]),
		secondary: newSecondaryIndex(nil),
		summaries: newSummaries(),
	}
}

// Fork implements ledger.Table.
func (ix *Index) Fork() ledger.Table {
	fork := *ix
	fork.entries, fork.withNotes = ix.entries.fork(), ix.withNotes.fork()
	fork.listing, fork.places, fork.shapes = ix.listing.Copy(), ix.places.Copy(), ix.shapes.Copy()
	fork.pending, fork.active = ix.pending.Copy(), ix.active.Copy()
	return &fork
}

// scratch returns an index in which to try edits. It can find records by their identifiers, but cannot list them.
func (ix *Index) scratch() *Index {
	return &Index{entries: ix.entries, secondary: newSecondaryIndex(ix.secondary), tried: map[uint64]*Record{}}
}

// replace swaps two versions of a record in a scratch index. Either may be none.
func (ix *Index) replace(old, next *Record) {
	if old != nil {
		ix.tried[old.seq] = nil
	}
	if next != nil && next.Instance != nil {
		ix.tried[next.seq] = next
		ix.addIdentifiers(next)
	}
}

// Load implements ledger.Loader.
func (ix *Index) Load(key string, value []byte) error {
	_, _, err := ix.store(key, value)
	return err
}

// Loaded implements ledger.Loader.
func (ix *Index) Loaded() {
	all := slices.Collect(ix.entries.all)
	live := slices.DeleteFunc(slices.Clone(all), func(e *Entry) bool { return !e.Live() })
	var sorting sync.WaitGroup
	sorting.Go(func() { ix.listing = newTree(compareNames, all...) })
	ix.places = newTree(comparePlaces, live...)
	sorting.Wait()
}

// Apply implements ledger.Table.
func (ix *Index) Apply(key string, value []byte) error {
	old, next, err := ix.store(key, value)
	if err != nil {
		return err
	}
	if old != nil {
		ix.listing.Delete(old)
		ix.places.Delete(old)
	}
	if next != nil {
		ix.listing.Set(next)
	}
	if next != nil && next.Live() {
		ix.places.Set(next)
	}
	// Rebuild the secondary index once most of it is stale. Older snapshots keep the old one.
	if ix.secondary.len() > 2*ix.identifiers+64 {
		ix.secondary, ix.identifiers = newSecondaryIndex(nil), 0
		for e := range ix.entries.all {
			ix.addIdentifiers(e.Record())
		}
	}
	return nil
}

// store updates all but listing and places. It returns the entries before and after, either of which may be nil.
func (ix *Index) store(key string, value []byte) (old, next *Entry, _ error) {
	seq, err := decodeKey(key)
	if err != nil {
		return nil, nil, err
	}
	if old = ix.entries.get(seq); old != nil {
		r := old.Record()
		record.EachIdentifier(r.Instance, func(record.Identifier) { ix.identifiers-- })
		ix.count(old.Summary, r, -1)
		if r.Notes != "" {
			ix.withNotes.set(seq, nil)
		}
	}
	if len(value) > 0 {
		r, err := decodeRecord(seq, value)
		if err != nil {
			return nil, nil, err
		}
		next = newEntry(value, r, ix.summaries.of(r))
		ix.addIdentifiers(r)
		ix.count(next.Summary, r, +1)
		if r.Notes != "" {
			ix.withNotes.set(seq, next)
		}
	}
	ix.entries.set(seq, next)
	return old, next, nil
}

func (ix *Index) addIdentifiers(r *Record) {
	record.EachIdentifier(r.Instance, func(id record.Identifier) {
		ix.secondary.add(hashOf(id), r)
		ix.identifiers++
	})
}

func (ix *Index) count(s *Summary, r *Record, change int) {
	ix.counts[s.State] += change
	if !s.Live() {
		return
	}
	byCluster := ix.pending
	if s.Active() {
		byCluster = ix.active
		ix.countMember(s, r, change)
	}
	if n, _ := byCluster.Get(s.Cluster); n+change > 0 {
		byCluster.Set(s.Cluster, n+change)
	} else {
		byCluster.Delete(s.Cluster)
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
	if r, isTried := ix.tried[seq]; isTried {
		return r
	}
	return ix.entries.get(seq).Record()
}

func (ix *Index) nextSeq() uint64 { return ix.entries.last + 1 }

// Unsorted yields every entry, in the order that is quickest. Decode only those whose other fields you need.
func (ix *Index) Unsorted() iter.Seq[*Entry] { return ix.entries.all }

// WithNotes does the same for the records that have notes.
func (ix *Index) WithNotes() iter.Seq[*Entry] { return ix.withNotes.all }

// ChangedSince returns both versions of each record that has been added, changed or purged
// since an earlier index. A new power state does not count, because it moves no etag.
func (ix *Index) ChangedSince(earlier *Index) (changed []*Record) {
	for seq := range ix.entries.differences(&earlier.entries) {
		versions := []*Record{ix.at(seq), earlier.at(seq)}
		if slices.Contains(versions, nil) || versions[0].Etag != versions[1].Etag {
			changed = append(changed, slices.DeleteFunc(versions, func(r *Record) bool { return r == nil })...)
		}
	}
	return changed
}
