package inventory

import (
	"slices"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// recognise finds a machine's record by its hardware, or else by its name if that
// record has no hardware yet. Retired hardware comes before a live name, which may
// be its successor's. In doubt it finds none: a spare pending record is easily
// purged, but two machines in one record break a Node.
func (ix *index) recognise(facts *musterv1.Instance) *record {
	states := []filter{(*record).live, func(r *record) bool { return !r.live() }}
	for _, find := range []func(*musterv1.Instance, filter) *record{ix.withLikeHardware, ix.withoutHardware} {
		for _, state := range states {
			if r := find(facts, state); r != nil {
				return r
			}
		}
	}
	return nil
}

func (ix *index) withLikeHardware(facts *musterv1.Instance, state filter) (best *record) {
	bestScore, tied := 0, false
	for _, c := range hardwareClues(facts.Hardware) {
		for _, r := range ix.collect(c.facet, c.value, state) {
			if score := likeness(r, facts); score > bestScore {
				best, bestScore, tied = r, score, false
			} else if score == bestScore && r != best {
				tied = true
			}
		}
	}
	if best == nil || !best.live() {
		return best
	}
	// A UUID or serial that may be shared does not outweigh another record's name or address.
	if tied || bestScore < sameMAC && !slices.Contains(best.names(), facts.Name) && !sharesAddress(best.Instance, facts) && ix.expects(facts, best) {
		return nil
	}
	return best
}

// expects reports whether an active record other than except has a machine's name or address, and no hardware against it.
func (ix *index) expects(facts *musterv1.Instance, except *record) bool {
	fits := func(r *record) bool {
		return r != except && r.isActive() && r.sharesCluster(facts) && (len(hardwareClues(r.Hardware)) == 0 || likeness(r, facts) > 0)
	}
	return ix.withName(nodeFacts{name: facts.Name}, fits) != nil ||
		slices.ContainsFunc(facts.Addresses, func(a *musterv1.Address) bool { return ix.first(byInternalIP, a.Address, fits) != nil })
}

func (ix *index) withoutHardware(facts *musterv1.Instance, state filter) *record {
	n := nodeFacts{name: facts.Name}
	blank := func(r *record) bool { return state(r) && r.sharesCluster(facts) && len(hardwareClues(r.Hardware)) == 0 }
	named := append(ix.collect(byName, n.name, blank), ix.collect(byAlias, n.name, blank)...)
	if ix.withName(n, nil) == nil {
		named = ix.withShortName(n, func(r *record) bool { return blank(r) && (len(r.Addresses) == 0 || sharesAddress(r.Instance, facts)) })
	}
	if len(named) != 1 {
		return nil
	}
	return named[0]
}

func sharesAddress(a, b *musterv1.Instance) bool {
	return slices.ContainsFunc(a.Addresses, func(x *musterv1.Address) bool { return hasAddress(b.Addresses, x) })
}

// What each agreement adds to a likeness.
const (
	stillPending = 1 << iota // so that a machine which was kept apart finds its own record again
	sameName
	sameSerial
	sameUUID
	sameMAC
)

// likeness scores how well a record's hardware fits a machine; 0 means that it is
// another. Boards share UUIDs, blades serials and BMCs' USB NICs their MACs.
func likeness(r *record, facts *musterv1.Instance) (score int) {
	reported := hardwareClues(facts.Hardware)
	agrees, lacks := map[facet]bool{}, map[facet]bool{}
	for _, c := range hardwareClues(r.Hardware) {
		if slices.Contains(reported, c) {
			agrees[c.facet] = true
		} else if slices.ContainsFunc(reported, func(other clue) bool { return other.facet == c.facet }) {
			lacks[c.facet] = true
		}
	}
	named := slices.Contains(r.names(), facts.Name)
	// A name proves little if an installer gave it, or if a twin has enrolled under it.
	ownName := named && r.State != pending && !slices.Contains(defaultHostNames, facts.Name)
	// A record that people wrote, from a delivery note, may list the BMC's MAC and lack a NIC's.
	onlyMACs := !hasBoardIdentity(r.Hardware)
	switch {
	case lacks[byUUID]:
		return 0
	case lacks[bySerial] && (!agrees[byMAC] || lacks[byMAC]): // an imported serial may be the chassis's, but then every MAC must fit
		return 0
	case lacks[byMAC] && !agrees[byMAC] && (!agrees[byUUID] || !ownName): // else it has new NICs
		return 0
	case agrees[byMAC] && otherMACs(r.Hardware, facts.Hardware) && !(ownName && onlyMACs) &&
		countTrue(agrees[byUUID], agrees[bySerial], ownName, sharesAddress(r.Instance, facts)) < 2:
		// Either one NIC was replaced, or two machines share a MAC. Only two more agreements show the former.
		return 0
	}
	for weight, holds := range map[int]bool{sameMAC: agrees[byMAC], sameUUID: agrees[byUUID], sameSerial: agrees[bySerial], sameName: named, stillPending: r.State == pending} {
		if holds {
			score += weight
		}
	}
	return score
}

var defaultHostNames = []string{"localhost", "ubuntu", "ubuntu-server", "debian", "fedora", "archlinux", "nixos", "raspberrypi"}

func hasBoardIdentity(h *musterv1.Hardware) bool {
	return uuidIdentity(h.GetSystemUuid()) != "" || serialIdentity(h.GetSerial()) != ""
}

// withSharedMAC returns a record that has one of a machine's MACs, and no UUID or serial to tell the two apart.
func (ix *index) withSharedMAC(h *musterv1.Hardware) *record {
	serial := serialIdentity(h.GetSerial())
	alike := func(r *record) bool {
		recorded := serialIdentity(r.Hardware.GetSerial())
		return !otherUUID(r.Hardware, h) && (serial == "" || recorded == "" || serial == recorded)
	}
	for _, mac := range appendIdentities(nil, h, byMAC) {
		if r := ix.first(byMAC, mac, alike); r != nil {
			return r
		}
	}
	return nil
}

func countTrue(conditions ...bool) (count int) {
	for _, holds := range conditions {
		if holds {
			count++
		}
	}
	return count
}
