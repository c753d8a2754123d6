package inventory

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/ledger"
	"github.com/muster-ccm/muster/internal/nodekeys"
)

// A facet is a way to find records.
type facet int

const (
	bySeq facet = iota
	byID
	byName
	byAlias
	byShortName  // the first label of each dotted name or alias
	byProviderID // only those of another scheme; muster:// is found by id
	byInternalIP
	byExternalIP
	byUUID   // in the form that uuidIdentity gives
	bySerial // in the form that serialIdentity gives
	byMAC
	facets
)

// A clue is a value to look up in a facet.
type clue struct {
	facet facet
	value string
}

// An entry files a record under one value. A value may have many records, in
// any state; which of them may coexist is decided in unique.go.
type entry struct {
	value  string
	record *record
}

func entryLess(a, b entry) bool {
	if c := strings.Compare(a.value, b.value); c != 0 {
		return c < 0
	}
	return a.record.seq < b.record.seq
}

// An index is the ledger's table of records. Its trees are copy-on-write, so a
// fork costs nothing until it is changed.
type index struct {
	trees  [facets]*btree.BTreeG[entry]
	counts [retired + 1]int
}

func newIndex() *index {
	ix := new(index)
	for f := range ix.trees {
		// Small nodes, because each commit copies every node that it touches.
		ix.trees[f] = btree.NewBTreeGOptions(entryLess, btree.Options{Degree: 12, NoLocks: true})
	}
	return ix
}

// Fork implements ledger.Table.
func (ix *index) Fork() ledger.Table {
	fork := *ix
	for f, tree := range ix.trees {
		fork.trees[f] = tree.Copy()
	}
	return &fork
}

// Apply implements ledger.Table.
func (ix *index) Apply(key string, value []byte) error {
	if old := ix.first(bySeq, key, nil); old != nil {
		ix.remove(old)
	}
	if len(value) == 0 {
		return nil
	}
	r, err := decodeRecord(key, value)
	if err != nil {
		return err
	}
	ix.add(r)
	return nil
}

func (ix *index) add(r *record) {
	ix.counts[r.State]++
	r.eachEntry(func(f facet, v string) { ix.trees[f].Set(entry{v, r}) })
}

func (ix *index) remove(r *record) {
	ix.counts[r.State]--
	r.eachEntry(func(f facet, v string) { ix.trees[f].Delete(entry{v, r}) })
}

func (r *record) eachEntry(visit func(facet, string)) {
	visit(bySeq, seqKey(r.seq))
	visit(byID, fold(r.Id))
	visit(byName, r.Name)
	for _, alias := range r.Aliases {
		visit(byAlias, alias)
	}
	for _, name := range r.names() {
		if short, dotted := shortName(name); dotted {
			visit(byShortName, short)
		}
	}
	if _, ours := nodekeys.ParseProviderID(r.ProviderId); !ours {
		visit(byProviderID, r.ProviderId)
	}
	for _, a := range r.Addresses {
		switch a.Type {
		case internalIP:
			visit(byInternalIP, a.Address)
		case externalIP:
			visit(byExternalIP, a.Address)
		}
	}
	for _, c := range hardwareClues(r.Hardware) {
		visit(c.facet, c.value)
	}
}

func (ix *index) nextSeq() uint64 {
	if last, ok := ix.trees[bySeq].Max(); ok {
		return last.record.seq + 1
	}
	return 1
}

// from yields a facet's entries in order, starting at a value and seq.
func (ix *index) from(f facet, value string, seq uint64) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		ix.trees[f].Ascend(entry{value, &record{seq: seq}}, yield)
	}
}

// A filter picks records. Nil picks all.
type filter func(*record) bool

// find yields the records filed under a value, oldest first.
func (ix *index) find(f facet, value string, keep filter) iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for e := range ix.from(f, value, 0) {
			if e.value != value || (keep == nil || keep(e.record)) && !yield(e.record) {
				return
			}
		}
	}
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
