package address

import (
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type poolAndFamily struct {
	pool   *pool
	family musterv1.IPFamily
}

// findFree returns an address that has never been used, or else the one that was released first, once its hold has ended.
// If there is neither, it returns the invalid address, and how soon a hold ends. That is zero if no address is on hold.
func (ed *editor) findFree(p *pool, family musterv1.IPFamily) (_ netip.Addr, holdLeft time.Duration) {
	key := poolAndFamily{p, family}
	candidates, exhausted := ed.exhausted[key]
	if !exhausted {
		ranges := p.usableRanges(family)
		if ip, found := ed.findUnused(ranges); found {
			return ip, 0
		}
		for e := range ed.within(ranges) {
			if e.state() == released && !isOfRecord(ed.machines, e.ip) {
				candidates = append(candidates, e)
			}
		}
		slices.SortFunc(candidates, releasedEarlier)
	}
	for len(candidates) > 0 && ed.at(candidates[0].ip) != candidates[0] { // this editor has handed it out
		candidates = candidates[1:]
	}
	ed.exhausted[key] = candidates

	if len(candidates) == 0 {
		return netip.Addr{}, 0
	}
	if left := candidates[0].holdLeft(p, ed.now); left > 0 {
		return netip.Addr{}, left
	}
	return candidates[0].ip, 0
}

// findUnused chooses at random, because the lowest unused address is exactly the one that an old backup has forgotten.
// Its cost depends on how many addresses are taken, and not on how large the ranges are.
func (ed *editor) findUnused(ranges []netipx.IPRange) (netip.Addr, bool) {
	if len(ranges) == 0 {
		return netip.Addr{}, false
	}
	var ip netip.Addr
	const draws = 8
	for range draws {
		ip = randomIn(ranges)
		if ed.isUnused(ip) {
			return ip, true
		}
	}

	// The ranges are nearly full. Walk on from the last draw, and around to it again.
	i := slices.IndexFunc(ranges, func(r netipx.IPRange) bool { return r.Contains(ip) })
	after, before := netipx.IPRangeFrom(ip, ranges[i].To()), netipx.IPRangeFrom(ranges[i].From(), ip)
	for _, r := range slices.Concat([]netipx.IPRange{after}, ranges[i+1:], ranges[:i], []netipx.IPRange{before}) {
		for ip := r.From(); r.Contains(ip); ip = ip.Next() {
			if ed.isUnused(ip) {
				return ip, true
			}
		}
	}
	return netip.Addr{}, false
}

func (ed *editor) isUnused(ip netip.Addr) bool {
	return ed.at(ip) == nil && !isOfRecord(ed.machines, ip)
}
