package inventory

import (
	"iter"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
)

// A Selection is the records that a search looks among. Name the cluster with UsableBy or
// SharedWith, and not in Where: the search then skips other clusters without looking at their records.
type Selection struct {
	scope scope
	keep  func(*Record) bool // nil keeps all
}

// All selects every record.
var All = Selection{}

// UsableBy selects the records that a cluster's Nodes may be: its own, and those without a cluster.
func UsableBy(cluster string) Selection {
	return Selection{scope: scope{limited: true, cluster: cluster}}
}

// SharedWith selects the records that some cluster may use together with a record of the given cluster.
func SharedWith(cluster string) Selection {
	if cluster == "" {
		return All
	}
	return UsableBy(cluster)
}

// VisibleTo selects the records that a caller may read.
func VisibleTo(caller auth.Caller) Selection {
	if len(caller.Clusters) > 1 {
		return All.Where(func(r *Record) bool { return caller.Sees(r.Cluster) })
	}
	return SharedWith(caller.Clusters.Single())
}

// Where narrows a selection.
func (s Selection) Where(keep func(*Record) bool) Selection {
	if s.keep == nil {
		return Selection{s.scope, keep}
	}
	return Selection{s.scope, func(r *Record) bool { return s.keep(r) && keep(r) }}
}

// Has reports whether a record is in the selection.
func (s Selection) Has(r *Record) bool {
	return s.scope.has(r.Cluster) && (s.keep == nil || s.keep(r))
}

// Find yields the records that have an identifier, oldest first.
func (ix *Index) Find(id record.Identifier, among Selection) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		hash := hashOf(id)
		for seq := ix.secondary.after(hash, among.scope, 0); seq != 0; seq = ix.secondary.after(hash, among.scope, seq) {
			r := ix.at(seq)
			if r != nil && record.Has(r.Instance, id) && among.Has(r) && !yield(r) {
				return
			}
		}
	}
}

// First returns the first of Find's records, or nil.
func (ix *Index) First(id record.Identifier, among Selection) *Record {
	for r := range ix.Find(id, among) {
		return r
	}
	return nil
}

// EntryWithID returns the entry of the record with an id, if a cluster's Nodes may be that machine. It decodes nothing.
func (ix *Index) EntryWithID(id, cluster string) *Entry {
	id = record.Fold(id)
	hash, among := hashOf(record.ByID.Of(id)), UsableBy(cluster).scope
	for seq := ix.secondary.after(hash, among, 0); seq != 0; seq = ix.secondary.after(hash, among, seq) {
		if e := ix.entries.get(seq); e != nil && record.Fold(e.ID) == id && among.has(e.Cluster) {
			return e
		}
	}
	return nil
}

// Few returns the start of a sequence: enough to see that it has several items
// and to name some of them, however many machines share a value.
func Few[T any](all iter.Seq[T]) (few []T) {
	const enough = 8
	for item := range all {
		few = append(few, item)
		if len(few) == enough {
			break
		}
	}
	return few
}

// Lookup finds the record that a ref means: an id, else a live record's name,
// else the name of exactly one retired record.
func (ix *Index) Lookup(caller auth.Caller, ref string) (*Record, error) {
	visible, name := VisibleTo(caller), record.FoldName(ref)
	if r := ix.First(record.ByID.Of(record.Fold(ref)), visible); r != nil {
		return r, nil
	}
	live := visible.Where((*Record).Live)
	if r := ix.First(record.ByName.Of(name), live); r != nil {
		return r, nil
	}
	retired := Few(ix.Find(record.ByName.Of(name), visible))
	if len(retired) == 1 {
		return retired[0], nil
	}
	if len(retired) > 1 {
		return nil, refusal.New(refusal.WrongState, "several retired machines are named %s; use an id: %s",
			name, Enumerate(retired, func(r *Record) string { return r.Id }))
	}
	if r := ix.First(record.ByAlias.Of(name), live); r != nil {
		return nil, refusal.New(refusal.NotFound, "%s is only an alias of %s; use that name", name, r.Name)
	}
	return nil, refusal.New(refusal.NotFound,
		"no machine has the id or name %s; list the machines to see their names", refusal.Quote(ref))
}

// Enumerate names a few records for a message.
func Enumerate[R any](records []R, name func(R) string) string {
	const most = 5
	var names []string
	for _, r := range records[:min(len(records), most)] {
		names = append(names, name(r))
	}
	if len(records) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// CheckEtags refuses a write unless the record has each etag that is given.
func (r *Record) CheckEtags(etags ...string) error {
	for _, etag := range etags {
		if etag != "" && etag != r.Etag {
			return refusal.OfField(refusal.Stale, "etag", "%s has changed since it was read; get it again and repeat the change", r.Name)
		}
	}
	return nil
}

// Target returns the record that a write is about, if it has each of the write's etags.
func (ix *Index) Target(caller auth.Caller, ref string, etags ...string) (*Record, error) {
	r, err := ix.Lookup(caller, ref)
	if err != nil {
		return nil, err
	}
	return r, r.CheckEtags(etags...)
}
