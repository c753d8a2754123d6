package inventory

import (
	"bytes"
	"fmt"
	"net/netip"

	"github.com/sourcegraph/conc"

	"github.com/muster-ccm/muster/internal/cores"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// This file has how an index takes in what is stored.

var _ ledger.BulkTable = (*Index)(nil)

// An update is an op, decoded as far as the index needs.
type update struct {
	seq       uint64
	old, next *Entry   // either may be nil
	hashes    []uint32 // of next's identifiers
	hasNotes  bool
	ipv6      []netip.Addr // of next
}

// Apply implements ledger.Table.
func (ix *Index) Apply(key string, value []byte) error {
	u, err := ix.decode(key, bytes.Clone(value))
	if err != nil {
		return err
	}
	ix.setEntry(&u)
	ix.setOrder(u)
	ix.setIdentifiers(u)
	ix.dropStaleIdentifiers()
	return nil
}

// ApplyAll implements ledger.BulkTable. It does what Apply does, on every core.
func (ix *Index) ApplyAll(ops []store.Op) error {
	updates, err := cores.MapErr(ops, func(op store.Op) (update, error) {
		u, err := ix.decode(op.Key, op.Value)
		if err != nil {
			err = fmt.Errorf("entry %q: %w", op.Key, err)
		}
		return u, err
	})
	if err != nil {
		return err
	}
	for i := range updates {
		ix.setEntry(&updates[i])
	}
	var ordering conc.WaitGroup
	ordering.Go(func() {
		for _, u := range updates {
			ix.setOrder(u)
		}
	})
	for _, u := range updates {
		ix.setIdentifiers(u)
	}
	ordering.Wait()
	ix.dropStaleIdentifiers()
	return nil
}

// decode keeps value. It changes nothing that a reader of the index sees.
func (ix *Index) decode(key string, value []byte) (u update, err error) {
	u.seq, err = decodeKey(key)
	if err != nil || len(value) == 0 {
		return u, err
	}
	r, err := decodeRecord(u.seq, value)
	if err != nil {
		return u, err
	}
	u.next, u.hashes, u.hasNotes = newEntry(value, r, ix.summaries.of(r)), hashesOf(r), r.Notes != ""
	u.next.identifiers = uint32(len(u.hashes))
	u.ipv6 = ipv6Of(r.Instance)
	return u, nil
}

func hashesOf(r *Record) []uint32 {
	hashes := make([]uint32, 0, 16)
	record.EachIdentifier(r.Instance, func(id record.Identifier) { hashes = append(hashes, hashOf(id)) })
	return hashes
}

// setEntry also fills in u.old.
func (ix *Index) setEntry(u *update) {
	u.old = ix.entries.get(u.seq)
	ix.entries.set(u.seq, u.next)
	ix.withNotes.setIf(u.hasNotes, u.seq, u.next)
	ix.inMaintenance.setIf(u.next != nil && u.next.InMaintenance, u.seq, u.next)
}

// setOrder updates the trees and the counts.
func (ix *Index) setOrder(u update) {
	ix.setIPv6(u)
	if u.old != nil {
		ix.listing.Delete(u.old)
		ix.places.Delete(u.old)
		ix.count(u.old, -1)
	}
	if u.next == nil {
		return
	}
	ix.listing.Set(u.next)
	if u.next.Live() {
		ix.places.Set(u.next)
	}
	ix.count(u.next, +1)
}

func (ix *Index) setIdentifiers(u update) {
	if u.old != nil {
		ix.identifiers -= int(u.old.identifiers)
	}
	if u.next != nil {
		ix.secondary.add(u.seq, u.next.Cluster, u.hashes...)
		ix.identifiers += len(u.hashes)
	}
}

// dropStaleIdentifiers rebuilds the secondary index once most of it is stale. Older snapshots keep the old one.
func (ix *Index) dropStaleIdentifiers() {
	if ix.secondary.len() <= 2*ix.identifiers+64 {
		return
	}
	ix.secondary = newSecondaryIndex(nil, ix.identifiers)
	for e := range ix.entries.all {
		ix.secondary.add(uint64(e.seq), e.Cluster, hashesOf(e.Record())...)
	}
}
