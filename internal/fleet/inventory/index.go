package inventory

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// An Index is all the records, as of one snapshot. Its parts are copy-on-write, so a fork costs little until it is changed.
type Index struct {
	entries       slots
	withNotes     slots
	inMaintenance slots
	listing       *btree.BTreeG[*Entry] // by name
	places        *btree.BTreeG[*Entry] // the live ones, by zone and rack
	shapes        *btree.BTreeG[shapeSlot]
	ipv6          *btree.BTreeG[ipv6Slot]
	groups        *btree.BTreeG[Group]
	identifiers   int // how many the records have

	// Forks share these.
	secondary *secondaryIndex
	summaries *summaries

	// tried is set in a scratch index. It has the records that take the place of entries, and nil for those that are gone.
	tried map[uint64]*Record
}

func compareNames(a, b *Entry) int {
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return cmp.Compare(a.seq, b.seq)
}

func newTree[T any](compare func(a, b T) int) *btree.BTreeG[T] {
	const degree = 16 // small nodes, because each commit copies every node that it touches
	return btree.NewBTreeGOptions(func(a, b T) bool { return compare(a, b) < 0 }, btree.Options{Degree: degree, NoLocks: true})
}

func newIndex() *Index {
	return &Index{
		listing:   newTree(compareNames),
		places:    newTree(comparePlaces),
		shapes:    newTree(compareShapeSlots),
		ipv6:      newTree(compareIPv6Slots),
		groups:    newTree(compareGroups),
		secondary: newSecondaryIndex(nil, 0),
		summaries: newSummaries(),
	}
}

// Fork implements ledger.Table.
func (ix *Index) Fork() ledger.Table {
	fork := *ix
	fork.entries, fork.withNotes, fork.inMaintenance = ix.entries.fork(), ix.withNotes.fork(), ix.inMaintenance.fork()
	fork.listing, fork.places, fork.shapes = ix.listing.Copy(), ix.places.Copy(), ix.shapes.Copy()
	fork.groups, fork.ipv6 = ix.groups.Copy(), ix.ipv6.Copy()
	return &fork
}

// Detach implements ledger.SharingTable.
func (ix *Index) Detach() { ix.secondary = newSecondaryIndex(ix.secondary, 0) }

// scratch returns an index in which to try about so many edits. It can find their conflicts, and nothing else.
func (ix *Index) scratch(edits int) *Index {
	return &Index{entries: ix.entries, secondary: newSecondaryIndex(ix.secondary, 4*edits), tried: make(map[uint64]*Record, edits)}
}

// replace swaps two versions of a record in a scratch index. Either may be none.
func (ix *Index) replace(old, next *Record) {
	if old != nil {
		ix.tried[old.seq] = nil
	}
	if next != nil && next.Instance != nil {
		ix.tried[next.seq] = next
		record.EachUniqueIdentifier(next.Instance, func(id record.Identifier) { ix.secondary.add(next.seq, next.Cluster, hashOf(id)) })
	}
}

// at returns the record with a seq, or nil.
func (ix *Index) at(seq uint64) *Record {
	if r, isTried := ix.tried[seq]; isTried {
		return r
	}
	return ix.entries.get(seq).Record()
}

func (ix *Index) nextSeq() uint64 { return ix.entries.last + 1 }

// Len returns how many records there are.
func (ix *Index) Len() int { return ix.listing.Len() }

// Unsorted yields every entry, in the order that is quickest. Decode only those whose other fields you need.
func (ix *Index) Unsorted() iter.Seq[*Entry] { return ix.entries.all }

// WithNotes does the same for the records that have notes.
func (ix *Index) WithNotes() iter.Seq[*Entry] { return ix.withNotes.all }

// InMaintenance does the same for the machines in maintenance.
func (ix *Index) InMaintenance() iter.Seq[*Entry] { return ix.inMaintenance.all }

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
