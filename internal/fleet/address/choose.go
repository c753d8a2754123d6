package address

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// choose returns all the addresses that the Service is to have, or why it cannot have them. It changes nothing.
// It returns both if the Service can do without one family.
func (a assigner) choose() ([]netip.Addr, *problem) {
	if why := a.checkRequest(); why != nil {
		return nil, why
	}
	isUnwanted := func(ip netip.Addr) bool { return a.mustBeReplaced(ip) || a.isNoLongerWanted(ip) }
	kept := slices.DeleteFunc(slices.Concat(a.svc.current, a.cleared()), isUnwanted)
	for _, ip := range kept {
		p := a.pools.of(ip)
		if p == nil {
			return nil, problemf(reasonUnknown, "%s is in no address pool, so muster cannot keep another Service from getting it; "+
				"the Service keeps it. Add the address to a pool", ip)
		}
		if slices.Contains(a.svc.current, ip) {
			continue
		}
		if why := a.whyClosed(p, true); why != nil { // the Service may have given it up since the ledger was copied
			return nil, why
		}
	}
	isKept := func(family musterv1.IPFamily) bool { return len(ofFamily(kept, family)) > 0 }
	missing := slices.DeleteFunc(slices.Clone(a.svc.Families), isKept)

	var added []netip.Addr
	var why *problem
	if len(missing) > 0 {
		added, why = a.chooseMissing(kept, missing)
	}
	if why != nil && (len(missing) == len(a.svc.Families) || !a.svc.isOptional(missing[0]) || a.asksToMove()) {
		return nil, why
	}
	all := slices.Concat(kept, added)
	slices.SortStableFunc(all, func(x, y netip.Addr) int { // the first family comes first, as in clusterIPs
		return slices.Index(a.svc.Families, familyOf(x)) - slices.Index(a.svc.Families, familyOf(y))
	})
	return all, why
}

// cleared returns the addresses that are the Service's by right, of the families that its status lacks.
// Another allocator may have cleared the status, or the shim may not have written it yet.
func (a assigner) cleared() (ips []netip.Addr) {
	for _, e := range a.ofService(a.svc.cluster, a.svc.service) {
		if e.mayGetBack(e.useBy(a.svc.user)) && len(ofFamily(a.svc.current, familyOf(e.ip))) == 0 {
			ips = append(ips, e.ip)
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips
}

// chooseMissing returns an address for each missing family, all from one pool.
func (a assigner) chooseMissing(kept []netip.Addr, missing []musterv1.IPFamily) ([]netip.Addr, *problem) {
	fixed, why := a.fixedPool(kept)
	if why != nil {
		return nil, why
	}
	if fixed != nil {
		return a.chooseAmong(only(fixed), missing)
	}

	// The Service waits for its earlier address if that is only held up, rather than getting a new one.
	for _, e := range a.earlierAddresses() {
		p := a.pools.of(e.ip)
		if !slices.Contains(missing, familyOf(e.ip)) || p.Manual && e.state() == released { // it no longer asks for that pool
			continue
		}
		added, why := a.chooseAmong(only(p), missing)
		if why == nil || why.isWorthWaiting {
			return added, why
		}
	}
	return a.chooseAmong(a.pools.automatic(a.svc.user), missing)
}

func only(p *pool) iter.Seq[*pool] { return slices.Values([]*pool{p}) }

// fixedPool returns the pool that the Service names, or that has an address which it asks for or keeps. It may be nil.
func (a assigner) fixedPool(kept []netip.Addr) (fixed *pool, why *problem) {
	if a.svc.Pool != "" {
		if fixed, why = a.namedPool(a.svc.Pool); why != nil {
			return nil, why
		}
	}
	for _, ip := range slices.Concat(a.svc.requested, kept) {
		p := a.openPoolOf(ip)
		switch {
		case p == nil:
			return nil, problemf(reasonNoPool, "%s is in no address pool that is open to the cluster %s; see muster address-pool list",
				ip, a.svc.cluster)
		case fixed != nil && p != fixed:
			return nil, inAnotherPool(ip, p, fixed.Name)
		}
		fixed = p
	}
	if fixed == nil && a.svc.AnnouncersPool != "" {
		return a.announcersPool()
	}
	return fixed, nil
}

func (a assigner) namedPool(name string) (*pool, *problem) {
	if p := a.ifOpen(a.pools.byName[name]); p != nil {
		return p, nil
	}
	return nil, problemf(reasonNoPool, "no address pool %s is open to the cluster %s; see muster address-pool list",
		refusal.Quote(name), a.svc.cluster)
}

// announcersPool returns muster's pool of the name that the announcer's has. If there is none, a Service that has had
// an address returns to that pool. A new one waits, because any other pool might expose it to the wrong network.
func (a assigner) announcersPool() (*pool, *problem) {
	p, why := a.namedPool(a.svc.AnnouncersPool)
	if earlier := a.earlierAddresses(); why != nil && len(earlier) > 0 {
		return a.pools.of(earlier[0].ip), nil
	}
	return p, why
}

// earlierAddresses returns those that the Service holds, then those reserved for it, and then those it had, latest first.
func (a assigner) earlierAddresses() []*entry {
	var held, reservedForIt, left []*entry
	for _, e := range a.ofService(a.svc.cluster, a.svc.service) {
		switch {
		case a.openPoolOf(e.ip) == nil || slices.Contains(a.svc.current, e.ip):
		case slices.ContainsFunc(e.Uses, a.svc.hasNameOf):
			held = append(held, e)
		case e.isReservedFor(a.svc.user):
			reservedForIt = append(reservedForIt, e)
		case e.formerUseBy(a.svc.user, a.now) != nil:
			left = append(left, e)
		}
	}
	leftAt := func(e *entry) time.Time { return e.formerUseBy(a.svc.user, a.now).EndTime.AsTime() }
	slices.SortStableFunc(left, func(x, y *entry) int { return leftAt(y).Compare(leftAt(x)) })
	return slices.Concat(held, reservedForIt, left)
}

// chooseAmong takes the first pool that has every missing family. Failing that, it does without an optional one.
func (a assigner) chooseAmong(candidates iter.Seq[*pool], missing []musterv1.IPFamily) ([]netip.Addr, *problem) {
	attempts := [][]musterv1.IPFamily{missing}
	for i := range missing {
		if len(missing) == 2 && a.svc.isOptional(missing[1-i]) {
			attempts = append(attempts, missing[i:i+1])
		}
	}
	var first *problem
	for _, wanted := range attempts {
		for p := range candidates {
			if slices.ContainsFunc(wanted, func(family musterv1.IPFamily) bool { return len(p.usableRanges[family]) == 0 }) {
				continue
			}
			added, why := a.chooseIn(p, wanted)
			if why == nil || why.reason == reasonPoolNotReady { // which pool a Service gets must not depend on a moment's delay
				return added, why
			}
			first = cmp.Or(first, why)
			if why.retryAfter > 0 && (first.retryAfter == 0 || why.retryAfter < first.retryAfter) {
				first.retryAfter = why.retryAfter
			}
		}
	}
	if first != nil {
		return nil, first
	}
	var names []string
	for _, family := range missing {
		names = append(names, familyName(family))
	}
	return nil, problemf(reasonNoPool, "no address pool that this Service may use has %s addresses; "+
		"make one with muster address-pool set NAME --range CIDR --cluster %s, or ask for a manual pool with the annotation %s",
		strings.Join(names, " and "), a.svc.cluster, servicekeys.Pool)
}

func (a assigner) chooseIn(p *pool, wanted []musterv1.IPFamily) (added []netip.Addr, _ *problem) {
	for _, family := range wanted {
		ip, why := a.chooseOne(p, family)
		e := a.at(ip)
		holds := why == nil && e.useBy(a.svc.user) != nil // as it does while it moves to the address
		if why := cmp.Or(a.whyClosed(p, holds), why); why != nil {
			return nil, why
		}
		added = append(added, ip)
		switch {
		case holds:
			continue
		case !p.servesNamespace(namespaceOf(a.svc.service)) && !e.isReservedFor(a.svc.user):
			return nil, problemf(reasonPoolClosed, "the address pool %s is not open to the namespace %s; add it to the pool's namespaces",
				p.Name, namespaceOf(a.svc.service))
		}
		if why := a.whyNoRoom(ip); why != nil {
			return nil, why
		}
	}
	if a.wouldExceedLimit(p, a.svc.cluster, a.countLeaving(p), added...) {
		return nil, problemf(reasonLimitReached, "one cluster may have %s of the pool %s; delete a Service, or raise maxPerCluster",
			words.Count(p.MaxPerCluster, "address"), p.Name)
	}
	return added, nil
}

// countLeaving returns how many addresses of a pool the cluster loses once the Service has moved.
func (a assigner) countLeaving(p *pool) (n int) {
	for _, ip := range a.svc.current {
		e := a.at(ip)
		isOnlyUser := e.useBy(a.svc.user) != nil && len(e.Uses) == 1 && e.Reservation == nil
		if isOnlyUser && p.all.Contains(ip) && a.mustBeReplaced(ip) {
			n++
		}
	}
	return n
}

// chooseOne returns the address that the Service asks for, or else one that it had, or else a free one.
func (a assigner) chooseOne(p *pool, family musterv1.IPFamily) (netip.Addr, *problem) {
	if requested := ofFamily(a.svc.requested, family); len(requested) > 0 {
		return requested[0], a.whyNotGive(p, requested[0])
	}
	for _, e := range a.earlierAddresses() {
		if familyOf(e.ip) != family || !p.all.Contains(e.ip) {
			continue
		}
		if why := a.whyNotGive(p, e.ip); why == nil || why.isWorthWaiting {
			return e.ip, why
		}
	}
	ip, holdLeft := a.findFree(p, family)
	if ip.IsValid() {
		return ip, nil
	}
	return ip, poolFull(p, family, a.now, holdLeft)
}
