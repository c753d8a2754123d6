// Package match decides which record a machine is.
//
// Four kinds of request ask that: a Node that is to be resolved, a row of an import, a machine
// that enrols, and one that fetches its boot data. They know different things, and a mistake
// costs each of them something different. So one function, gather, collects the evidence, and
// each has a file with its own policy: a short list of steps, from the strongest evidence down.
package match

import (
	"iter"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A search looks for one machine among the records.
type search struct {
	index *inventory.Index
	// facts has what is known of the machine: some of name, cluster, addresses and hardware.
	facts    *musterv1.Instance
	hardware []record.Identifier // those of facts
	// uniqueAmong are the records that count when deciding whether a UUID, a serial or a MAC is shared.
	uniqueAmong inventory.Selection
}

func newSearch(index *inventory.Index, facts *musterv1.Instance, uniqueAmong inventory.Selection) search {
	return search{index: index, facts: facts, hardware: record.HardwareIdentifiers(facts.Hardware), uniqueAmong: uniqueAmong}
}

// A candidate is a record that has one of the machine's identifiers.
type candidate struct {
	*inventory.Record
	// by is the kind of identifier that found it.
	by record.Kind
	// sharedBy lists a few of the records that have that identifier, if there is more than one. Cheap boards share
	// UUIDs, blades share serials, and USB NICs share MACs. Such a value identifies none of them.
	sharedBy []*inventory.Record
	// agrees says in which traits the record and the machine have a value in common.
	agrees traits
	// conflicts says in which traits both have values, and the record has one that the machine lacks.
	// A name never conflicts, because machines are renamed. Addresses conflict only if none agrees.
	conflicts traits
	// otherMACs is set if each of the two has a MAC that the other lacks.
	otherMACs bool
	// hasMoreMACs is set if the machine has a MAC that the record lacks.
	hasMoreMACs bool
}

type traits struct{ name, address, uuid, serial, mac bool }

func (t *traits) set(kind record.Kind) {
	t.uuid = t.uuid || kind == record.ByUUID
	t.serial = t.serial || kind == record.BySerial
	t.mac = t.mac || kind == record.ByMAC
}

func (c *candidate) shared() bool { return c.sharedBy != nil }

func (c *candidate) agreesBeyondName() bool {
	return c.agrees.address || c.agrees.serial || c.agrees.mac || c.agrees.uuid
}

// candidates is a lazy list, since thousands of records may have one value.
type candidates = iter.Seq[*candidate]

// gather yields the records that have one of the identifiers, each with the evidence for and against it.
func (s search) gather(among inventory.Selection, ids ...record.Identifier) candidates {
	return func(yield func(*candidate) bool) {
		for _, id := range ids {
			var holders []*inventory.Record
			if id.Kind.IsHardware() {
				holders = inventory.Few(s.index.Find(id, s.uniqueAmong))
			}
			for r := range s.index.Find(id, among) {
				c := s.compare(r)
				c.by = id.Kind
				if len(holders) > 1 {
					c.sharedBy = holders
				}
				if !yield(c) {
					return
				}
			}
		}
	}
}

func (s search) compare(r *inventory.Record) *candidate {
	c := &candidate{Record: r}
	c.agrees.name = r.Name == s.facts.Name || slices.Contains(r.Aliases, s.facts.Name)
	c.agrees.address = slices.ContainsFunc(r.Addresses, func(a *musterv1.Address) bool {
		return record.HasAddress(s.facts.Addresses, a)
	})
	c.conflicts.address = !c.agrees.address && len(r.Addresses) > 0 && len(s.facts.Addresses) > 0
	if len(s.hardware) == 0 {
		return c
	}
	recorded := record.HardwareIdentifiers(r.Hardware)
	for _, id := range recorded {
		if slices.Contains(s.hardware, id) {
			c.agrees.set(id.Kind)
		} else if slices.ContainsFunc(s.hardware, func(own record.Identifier) bool { return own.Kind == id.Kind }) {
			c.conflicts.set(id.Kind)
		}
	}
	c.hasMoreMACs = slices.ContainsFunc(s.hardware, func(own record.Identifier) bool {
		return own.Kind == record.ByMAC && !slices.Contains(recorded, own)
	})
	c.otherMACs = c.conflicts.mac && c.hasMoreMACs
	return c
}

// named gathers the records that have a name, or have it as an alias.
func (s search) named(among inventory.Selection, name string) candidates {
	return s.gather(among, record.ByName.Of(name), record.ByAlias.Of(name))
}

// withShortName pairs n1 with n1.example.com in either direction. It never pairs the names of two domains.
func (s search) withShortName(among inventory.Selection) candidates {
	short, dotted := record.ShortName(s.facts.Name)
	if !dotted {
		return s.gather(among, record.ByShortName.Of(short))
	}
	inNoDomain := among.Where(func(r *inventory.Record) bool {
		return !slices.ContainsFunc(record.Names(r.Instance), func(name string) bool { return strings.HasPrefix(name, short+".") })
	})
	return where(s.named(inNoDomain, short), func(c *candidate) bool {
		c.by = record.ByShortName
		return true
	})
}

// macs returns the machine's MACs.
func (s search) macs() []record.Identifier {
	return slices.DeleteFunc(slices.Clone(s.hardware), func(id record.Identifier) bool { return id.Kind != record.ByMAC })
}

func where(all candidates, keep func(*candidate) bool) candidates {
	return func(yield func(*candidate) bool) {
		for c := range all {
			if keep(c) && !yield(c) {
				return
			}
		}
	}
}

// first returns the first candidate, or nil.
func first(all candidates) *candidate {
	for c := range all {
		return c
	}
	return nil
}

// preferActive picks among records that may rightly have the same value: an active one, else
// the one that was retired last, else a pending one. It returns nil if there is none.
func preferActive(all candidates) (best *candidate) {
	for c := range all {
		if c.Active() {
			return c
		}
		if best == nil || c.RetireTime.AsTime().After(best.RetireTime.AsTime()) {
			best = c
		}
	}
	return best
}

var (
	live    = inventory.All.Where((*inventory.Record).Live)
	retired = inventory.All.Where((*inventory.Record).Retired)
)
