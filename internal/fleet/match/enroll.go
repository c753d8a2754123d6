package match

import (
	"cmp"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Enrolling finds a machine's record by its hardware, or else by its name if that record has no
// hardware yet. A retired record's hardware comes before a live record's name, which may have gone
// to its successor. In doubt it returns nil: a spare pending record is easily purged, but two
// machines in one record break a Node.
func Enrolling(ix *inventory.Index, facts *musterv1.Instance) *inventory.Record {
	s := newSearch(ix, facts, live)
	found := cmp.Or(
		s.withSimilarHardware(live),
		s.withSimilarHardware(retired),
		s.withoutHardware((*inventory.Record).Live),
		s.withoutHardware((*inventory.Record).Retired),
	)
	if found == nil {
		return nil
	}
	return found.Record
}

// MayBeRecorded reports whether a record has one of a machine's MACs, and no UUID or serial that tells the two apart.
func MayBeRecorded(ix *inventory.Index, facts *musterv1.Instance) bool {
	s := newSearch(ix, facts, live)
	return first(where(s.gather(inventory.All, s.macs()...), func(c *candidate) bool {
		return !c.conflicts.uuid && !c.conflicts.serial
	})) != nil
}

func (s search) withSimilarHardware(among inventory.Selection) (best *candidate) {
	bestScore, tied := 0, false
	for _, id := range s.hardware {
		for _, c := range inventory.Few(s.gather(among, id)) {
			score := s.similarity(c)
			if score > bestScore {
				best, bestScore, tied = c, score, false
			} else if score > 0 && score == bestScore && c.Record != best.Record {
				tied = true
			}
		}
	}
	if best == nil || best.Retired() {
		return best
	}
	// A UUID or serial may be shared, so alone it does not outweigh another record's name or address.
	onlyUUIDOrSerial := !best.agrees.mac && !best.agrees.name && !best.agrees.address
	if tied || onlyUUIDOrSerial && s.isExpectedAsAnother(best) {
		return nil
	}
	return best
}

// isExpectedAsAnother reports whether a second active record has the machine's name or address, and no hardware against it.
func (s search) isExpectedAsAnother(than *candidate) bool {
	ids := []record.Identifier{record.ByName.Of(s.facts.Name), record.ByAlias.Of(s.facts.Name)}
	for _, a := range s.facts.Addresses {
		ids = append(ids, record.ByInternalIP.Of(a.Address))
	}
	active := inventory.SharedWith(s.facts.Cluster).Where((*inventory.Record).Active)
	return first(where(s.gather(active, ids...), func(c *candidate) bool {
		return c.Record != than.Record && (hasNoHardware(c.Record) || s.similarity(c) > 0)
	})) != nil
}

func (s search) withoutHardware(inState func(*inventory.Record) bool) *candidate {
	among := inventory.SharedWith(s.facts.Cluster).Where(inState).Where(hasNoHardware)
	named := s.named(among, s.facts.Name)
	if first(s.named(inventory.All, s.facts.Name)) == nil {
		named = where(s.withShortName(among), func(c *candidate) bool { return len(c.Addresses) == 0 || c.agrees.address })
	}
	if found := inventory.Few(named); len(found) == 1 {
		return found[0]
	}
	return nil
}

func hasNoHardware(r *inventory.Record) bool { return len(record.HardwareIdentifiers(r.Hardware)) == 0 }

// defaultHostNames are what installers call a machine.
var defaultHostNames = []string{"localhost", "ubuntu", "ubuntu-server", "debian", "fedora", "archlinux", "nixos", "raspberrypi"}

// similarity scores how well a record's hardware fits the machine. Zero means that it is another machine.
func (s search) similarity(c *candidate) (score int) {
	agrees, conflicts, pending := c.agrees, c.conflicts, c.State == record.Pending
	// A name proves little if an installer gave it, or if a second machine has enrolled under it.
	ownName := agrees.name && !pending && !slices.Contains(defaultHostNames, s.facts.Name)
	isStranger := conflicts.address || withoutDomain(s.facts.Name) != withoutDomain(c.Name) && len(c.Addresses) > 0
	// A record that was typed from a delivery note may list the BMC's MAC, and lack that of a NIC.
	onlyMACs := !slices.ContainsFunc(record.HardwareIdentifiers(c.Hardware), func(id record.Identifier) bool {
		return id.Kind != record.ByMAC
	})
	switch {
	case conflicts.uuid:
		return 0
	case conflicts.serial && (!agrees.mac || conflicts.mac):
		return 0 // An imported serial may be that of the chassis, but then every MAC must fit.
	case conflicts.mac && !agrees.mac && (!agrees.uuid || !ownName):
		return 0 // With the same UUID and name, it is this machine with new NICs.
	case c.hasMoreMACs && isStranger && countTrue(agrees.uuid, agrees.serial, agrees.name, agrees.address) == 0:
		return 0 // The record's only link to this machine may be a USB NIC that has been moved.
	case agrees.mac && c.otherMACs && (!ownName || !onlyMACs) && countTrue(agrees.uuid, agrees.serial, ownName, agrees.address) < 2:
		return 0 // Two machines may share a MAC. This counts as a replaced NIC only if two other facts agree.
	}
	// Each of these outweighs all that follow it. A machine that was kept apart as pending finds that record again.
	for _, holds := range []bool{agrees.mac, agrees.uuid, agrees.serial, agrees.name, pending} {
		score = 2*score + countTrue(holds)
	}
	return score
}

func countTrue(conditions ...bool) (count int) {
	for _, holds := range conditions {
		if holds {
			count++
		}
	}
	return count
}
