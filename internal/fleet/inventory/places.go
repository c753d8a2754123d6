package inventory

import (
	"cmp"
	"iter"
	"math"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
)

// comparePlaces orders entries by zone, rack and age.
func comparePlaces(a, b *Entry) int {
	switch {
	case a.Zone != b.Zone:
		return strings.Compare(a.Zone, b.Zone)
	case a.Rack != b.Rack:
		return compareRacks(a.Rack, b.Rack)
	default:
		return cmp.Compare(a.seq, b.seq)
	}
}

// CompareRackPositions orders records by zone, rack, rack unit and age. Those without a unit come last in their rack.
func CompareRackPositions(a, b *Record) int {
	unit := func(r *Record) int32 { return cmp.Or(r.RackUnit, math.MaxInt32) }
	return cmp.Or(strings.Compare(a.Zone, b.Zone), compareRacks(a.Rack, b.Rack), cmp.Compare(unit(a), unit(b)), cmp.Compare(a.seq, b.seq))
}

// compareRacks puts r2 before r10.
func compareRacks(a, b string) int {
	return cmp.Or(strings.Compare(withoutNumber(a), withoutNumber(b)), len(a)-len(b), strings.Compare(a, b))
}

func withoutNumber(rack string) string {
	for rack != "" && '0' <= rack[len(rack)-1] && rack[len(rack)-1] <= '9' {
		rack = rack[:len(rack)-1]
	}
	return rack
}

// placesFrom yields the live entries that some clusters share, from a place on.
func (ix *Index) placesFrom(zone, rack string, seq uint32, clusters auth.Clusters) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for e := range from(ix.places, &Entry{Summary: &Summary{Zone: zone, Rack: rack}, seq: seq}) {
			if clusters.Shares(e.Cluster) && !yield(e) {
				return
			}
		}
	}
}

func first(entries iter.Seq[*Entry]) *Entry {
	for e := range entries {
		return e
	}
	return nil
}

// Zones returns, in order, the zones of the live records that some clusters share. Those without a zone are in the empty one.
func (ix *Index) Zones(clusters auth.Clusters) (zones []string) {
	for e := first(ix.placesFrom("", "", 0, clusters)); e != nil; e = first(ix.placesFrom(e.Zone+"\x00", "", 0, clusters)) {
		zones = append(zones, e.Zone)
	}
	return zones
}

// Racks does the same for a zone's racks. It leaves out the empty one.
func (ix *Index) Racks(zone string, clusters auth.Clusters) (racks []string) {
	after := func(rack string) *Entry { return first(ix.placesFrom(zone, rack, math.MaxUint32, clusters)) }
	for e := after(""); e != nil && e.Zone == zone; e = after(e.Rack) {
		racks = append(racks, e.Rack)
	}
	return racks
}

// InRack yields the live entries of one rack that some clusters share, oldest first.
func (ix *Index) InRack(zone, rack string, clusters auth.Clusters) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for e := range ix.placesFrom(zone, rack, 0, nil) {
			if e.Zone != zone || e.Rack != rack || clusters.Shares(e.Cluster) && !yield(e) {
				return
			}
		}
	}
}
