package address

import (
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// findFree returns an address that has never been used, or else the one that was released first, once its hold has ended.
// If there is neither, it returns the invalid address, and how soon a hold ends. That is zero if no address is on hold.
func (ed *editor) findFree(p *pool, family musterv1.IPFamily) (_ netip.Addr, holdLeft time.Duration) {
	ranges := p.usableRanges[family]
	if float64(countWithin(ed.byIP, ranges)) < p.size[family] {
		if ip := ed.findUnused(ranges); ip.IsValid() {
			return ip, 0
		}
	}
	e := ed.releasedFirst(p, family)
	switch {
	case e == nil:
		return netip.Addr{}, 0
	case e.holdLeft(p, ed.now) > 0:
		return netip.Addr{}, e.holdLeft(p, ed.now)
	default:
		return e.ip, 0
	}
}

// findUnused chooses at random, because the lowest unused address is exactly the one that an old backup has forgotten.
// A pending record reserves nothing, but its address comes last. It returns the invalid address if there is none.
func (ed *editor) findUnused(ranges []netipx.IPRange) netip.Addr {
	var ip, lastResort netip.Addr
	isGood := func(ip netip.Addr) bool {
		if ed.at(ip) != nil || isOccupied(ed.snapshot, ip) {
			return false
		}
		lastResort = ip
		return !isOfPendingRecord(ed.snapshot, ip)
	}
	const draws = 8
	for range draws {
		ip = randomIn(ranges)
		if isGood(ip) {
			return ip
		}
	}

	// The ranges are nearly full. Go from gap to gap, from the last draw around to it again.
	i := slices.IndexFunc(ranges, func(r netipx.IPRange) bool { return r.Contains(ip) })
	after, before := netipx.IPRangeFrom(ip, ranges[i].To()), netipx.IPRangeFrom(ranges[i].From(), ip)
	for _, r := range slices.Concat([]netipx.IPRange{after}, ranges[i+1:], ranges[:i], []netipx.IPRange{before}) {
		for ip := ed.nextGap(r.From()); r.Contains(ip); ip = ed.nextGap(ip.Next()) {
			if isGood(ip) {
				return ip
			}
		}
	}
	return lastResort
}

// releasedFirst returns the usable address that was released longest ago, or nil. If the pool has
// few, it compares them. If it has many, one of them is probably early among those of all pools.
func (ed *editor) releasedFirst(p *pool, family musterv1.IPFamily) (first *entry) {
	const few = 256
	if ranges := p.usableRanges[family]; countWithin(ed.releasedByIP, ranges) <= few {
		for e := range within(ed.releasedByIP, ranges) {
			if (first == nil || releasedEarlier(e, first) < 0) && !isOccupied(ed.snapshot, e.ip) {
				first = e
			}
		}
		return first
	}
	for e := range ed.byReleaseTime.Scan {
		if familyOf(e.ip) == family && p.usable.Contains(e.ip) && !isOccupied(ed.snapshot, e.ip) {
			return e
		}
	}
	return nil
}
