package inventory

import (
	"cmp"
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/state/ledger"
)

// A place is a record's position in a listing.
type place struct {
	name string
	seq  uint64
}

func placeLess(a, b place) bool {
	return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.seq, b.seq)) < 0
}

// An index is the ledger's table of records. Its trees are copy-on-write, so a
// fork costs nothing until it is changed.
type index struct {
	records *btree.Map[uint64, *record] // by seq
	listing *btree.BTreeG[place]
	counts  [retired + 1]int
	pending *btree.Map[string, int] // how many records are pending, by cluster
	clues   int                     // how many the records have

	// Forks share these. Only one of them at a time is changed.
	hints, baseHints *hints // the latter only in a scratch index
	pool             *pool
}

func newIndex() *index {
	const degree = 12 // small nodes, because each commit copies every node that it touches
	return &index{
		records: btree.NewMap[uint64, *record](degree), listing: btree.NewBTreeGOptions(placeLess, btree.Options{Degree: degree, NoLocks: true}),
		pending: new(btree.Map[string, int]), hints: newHints(), pool: newPool(),
	}
}

// Fork implements ledger.Table.
func (ix *index) Fork() ledger.Table {
	fork := *ix
	fork.records, fork.listing, fork.pending = ix.records.Copy(), ix.listing.Copy(), ix.pending.Copy()
	return &fork
}

// scratch returns a fork in which to try edits, and which leaves no hint behind.
func (ix *index) scratch() *index {
	fork := ix.Fork().(*index)
	fork.hints, fork.baseHints = newHints(), ix.hints
	return fork
}

// Apply implements ledger.Table.
func (ix *index) Apply(key string, value []byte) error {
	seq, err := decodeKey(key)
	if err != nil {
		return err
	}
	var next *record
	if len(value) > 0 {
		if next, err = decodeRecord(seq, value); err != nil {
			return err
		}
		ix.pool.share(next.Instance)
		pack(next.Instance)
	}
	if old := ix.at(seq); old != nil {
		ix.remove(old)
	}
	if next != nil {
		ix.add(next)
	}
	ix.renewHints()
	return nil
}

func (ix *index) add(r *record) {
	ix.count(r, +1)
	ix.records.Set(r.seq, r)
	ix.listing.Set(place{r.Name, r.seq})
	ix.hint(r)
}

func (ix *index) count(r *record, change int) {
	ix.counts[r.State] += change
	if r.State != pending {
		return
	}
	if n := ix.pendingIn(r.Cluster) + change; n > 0 {
		ix.pending.Set(r.Cluster, n)
	} else {
		ix.pending.Delete(r.Cluster)
	}
}

func (ix *index) pendingIn(cluster string) int {
	n, _ := ix.pending.Get(cluster)
	return n
}

func (ix *index) hint(r *record) {
	r.eachClue(func(c clue) {
		ix.hints.add(c.hash(), r.seq)
		ix.clues++
	})
}

func (ix *index) remove(r *record) {
	ix.count(r, -1)
	ix.records.Delete(r.seq)
	ix.listing.Delete(place{r.Name, r.seq})
	r.eachClue(func(clue) { ix.clues-- })
}

// renewHints starts afresh once most of them are stale. Older snapshots keep the old ones.
func (ix *index) renewHints() {
	if ix.hints.size > 2*ix.clues+64 {
		ix.hints, ix.clues = newHints(), 0
		for _, r := range ix.records.Scan {
			ix.hint(r)
		}
	}
}

// at returns the record with a seq, or nil.
func (ix *index) at(seq uint64) *record {
	r, _ := ix.records.Get(seq)
	return r
}

func (ix *index) nextSeq() uint64 {
	last, _, _ := ix.records.Max()
	return last + 1
}

// from yields the records in order of name, starting at a place.
func (ix *index) from(start place) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		ix.listing.Ascend(start, func(p place) bool { return yield(ix.at(p.seq)) })
	}
}

func (ix *index) all() iter.Seq[*record] { return ix.from(place{}) }

// A filter picks records. Nil picks all.
type filter func(*record) bool

// find yields the records filed under a value, oldest first.
func (ix *index) find(f facet, value string, keep filter) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		c := clue{f, value}
		hash := c.hash()
		for seq := ix.hintAfter(hash, 0); seq != 0; seq = ix.hintAfter(hash, seq) {
			if r := ix.at(seq); r != nil && r.has(c) && (keep == nil || keep(r)) && !yield(r) {
				return
			}
		}
	}
}

func (ix *index) hintAfter(hash, seq uint64) uint64 {
	next := ix.hints.after(hash, seq)
	if ix.baseHints != nil {
		if base := ix.baseHints.after(hash, seq); next == 0 || base != 0 && base < next {
			return base
		}
	}
	return next
}

func (ix *index) first(f facet, value string, keep filter) *record {
	for r := range ix.find(f, value, keep) {
		return r
	}
	return nil
}

// collect returns the first few of find's records: enough to see that there are
// several and to name some, however many machines share the value.
func (ix *index) collect(f facet, value string, keep filter) []*record {
	var found []*record
	for r := range ix.find(f, value, keep) {
		if found = append(found, r); len(found) == 8 {
			break
		}
	}
	return found
}
