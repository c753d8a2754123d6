package inventory

import (
	"cmp"
	"iter"
	"math"
	"strings"
	"unique"
)

// A place is where a live record is listed by zone and rack.
type place struct {
	zone, rack unique.Handle[string]
	seq        uint64
}

func placeAt(zone, rack string, seq uint64) place {
	return place{unique.Make(zone), unique.Make(rack), seq}
}

// placeOf returns the zero place for a record that has none.
func placeOf(r *Record) place {
	if r == nil || r.Retired() {
		return place{}
	}
	return placeAt(r.Zone, r.Rack, r.seq)
}

func (a place) less(b place) bool {
	switch {
	case a.zone != b.zone:
		return a.zone.Value() < b.zone.Value()
	case a.rack != b.rack:
		return compareRacks(a.rack.Value(), b.rack.Value()) < 0
	default:
		return a.seq < b.seq
	}
}

// compareRacks puts r2 before r10.
func compareRacks(a, b string) int {
	isDigit := func(r rune) bool { return '0' <= r && r <= '9' }
	return cmp.Or(strings.Compare(strings.TrimRightFunc(a, isDigit), strings.TrimRightFunc(b, isDigit)), len(a)-len(b), strings.Compare(a, b))
}

func (ix *Index) movePlace(old, next *Record) {
	from, to := placeOf(old), placeOf(next)
	if from != to && from != (place{}) {
		ix.places.Delete(from)
	}
	if from != to && to != (place{}) {
		ix.places.Set(to)
	}
}

// firstAfter returns the first selected record after a place, or nil.
func (ix *Index) firstAfter(start place, among Selection) (found *Record) {
	ix.places.Ascend(start, func(p place) bool {
		if r := ix.at(p.seq); p != start && among.Has(r) {
			found = r
		}
		return found == nil
	})
	return found
}

// Zones returns the zones of the live records in order. Those without a zone are in the empty one.
func (ix *Index) Zones(among Selection) (zones []string) {
	for r := ix.firstAfter(placeAt("", "", 0), among); r != nil; r = ix.firstAfter(placeAt(r.Zone+"\x00", "", 0), among) {
		zones = append(zones, r.Zone)
	}
	return zones
}

// Racks yields a zone's racks that come after one. The empty rack is the first, so it is never among them.
func (ix *Index) Racks(zone, after string, among Selection) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rack := after; ; {
			r := ix.firstAfter(placeAt(zone, rack, math.MaxUint64), among)
			if r == nil || r.Zone != zone || !yield(r.Rack) {
				return
			}
			rack = r.Rack
		}
	}
}

// InRack yields the live records of one rack, oldest first.
func (ix *Index) InRack(zone, rack string, among Selection) iter.Seq[*Record] {
	return func(yield func(*Record) bool) {
		start := placeAt(zone, rack, 0)
		ix.places.Ascend(start, func(p place) bool {
			r := ix.at(p.seq)
			return p.zone == start.zone && p.rack == start.rack && (!among.Has(r) || yield(r))
		})
	}
}
