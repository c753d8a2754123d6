package inventory

import (
	"context"
	"iter"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/api/page"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Listing is entries in order of name.
type Listing struct{ tree *btree.BTreeG[*Entry] }

// Listing returns all of them.
func (ix *Index) Listing() Listing { return Listing{ix.listing} }

// ListingOf returns the listing of some entries, which may be repeated.
func ListingOf(entries []*Entry) Listing {
	tree := newTree(compareNames)
	for _, e := range entries {
		tree.Set(e)
	}
	return Listing{tree}
}

// EntryOf returns the entry of one of the index's records.
func (ix *Index) EntryOf(r *Record) *Entry { return ix.entries.get(r.seq) }

// All yields the entries.
func (l Listing) All() iter.Seq[*Entry] { return l.tree.Scan }

// Backward yields them in reverse order.
func (l Listing) Backward() iter.Seq[*Entry] { return l.tree.Reverse }

// Page returns one page of the records that keep accepts. Its tokens are valid for the same query.
// knownTotal is how many keep accepts, or nil if they must be counted.
func (l Listing) Page(ctx context.Context, req page.Request, query string, keep func(*Entry) bool, knownTotal *int,
) (*musterv1.ListInstancesResponse, error) {
	size, start, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}

	// Only the first page counts the matches, or a full listing would be quadratic.
	counting := req.GetPageToken() == ""
	resp := new(musterv1.ListInstancesResponse)
	total, bytes := start.Total, 0
	if counting && knownTotal != nil {
		counting, total = false, uint32(*knownTotal)
	}
	var next *Entry
	seen := 0
	for e := range from(l.tree, &Entry{Name: start.Name, seq: uint32(start.Seq)}) {
		if seen%256 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		seen++
		if !keep(e) {
			continue
		}
		if counting {
			total++
		}
		if len(resp.Instances) < size && bytes < page.MaxBytes {
			resp.Instances = append(resp.Instances, e.Record().Instance)
			bytes += len(e.value)
		} else if next == nil {
			next = e
		} else if !counting {
			break
		}
	}
	resp.TotalSize = int32(total)
	if next != nil {
		resp.NextPageToken = page.Cursor{Seq: uint64(next.seq), Total: total, Name: next.Name}.Token(query)
	}
	return resp, nil
}

func from[T any](tree *btree.BTreeG[T], start T) iter.Seq[T] {
	return func(yield func(T) bool) { tree.Ascend(start, yield) }
}
