package address

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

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
		switch p := a.pools.of(ip); {
		case p == nil:
			return nil, problemf(reasonUnknown, "%s is in no address pool, so muster cannot keep another Service from getting it; "+
				"the Service keeps it. Pause a pool, add the address to it, and resume it once every cluster's shim is connected", ip)
		case p.state.GetRestored() && !slices.Contains(a.svc.current, ip): // the Service may have given it up since the backup
			return nil, poolPaused(p)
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
		use := e.useBy(a.svc.user)
		if use != nil && e.isOwner(use) && len(ofFamily(a.svc.current, familyOf(e.ip))) == 0 && machineAt(a.machines, e.ip) == nil {
			ips = append(ips, e.ip)
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips
}

func (a assigner) checkRequest() *problem {
	if len(a.svc.unreadable) > 0 {
		return problemf(reasonInvalidRequest, "%s is not an IP address; correct the annotation, or spec.loadBalancerIP",
			refusal.Quote(a.svc.unreadable[0]))
	}
	for _, ip := range a.svc.requested {
		switch same, p := ofFamily(a.svc.requested, familyOf(ip)), a.pools.of(ip); {
		case a.svc.asksForAnotherPool() && p != nil && p.isOpenTo(a.svc.cluster) && p.Name != a.svc.Pool:
			return inAnotherPool(ip, p, a.svc.Pool)
		case slices.Contains(a.svc.current, ip):
		case len(same) > 1:
			return problemf(reasonInvalidRequest, "the Service asks for both %s and %s; "+
				"make its annotations and spec.loadBalancerIP agree on one address of each family", same[0], same[1])
		case !slices.Contains(a.svc.Families, familyOf(ip)):
			return problemf(reasonInvalidRequest, "the Service asks for %s, but its spec.ipFamilies lacks %s; change one of them",
				ip, familyName(familyOf(ip)))
		}
	}
	return nil
}

// mustBeReplaced reports whether the Service asks for something else than a current address.
func (a assigner) mustBeReplaced(ip netip.Addr) bool {
	if len(ofFamily(a.svc.requested, familyOf(ip))) > 0 {
		return !slices.Contains(a.svc.requested, ip)
	}
	if !a.svc.asksForAnotherPool() {
		return false
	}
	p := a.pools.of(ip)
	return p == nil || p.Name != a.svc.Pool
}

// asksForAnotherPool compares names only. The current pool may have been lost since, which is no change of the request.
func (f *facts) asksForAnotherPool() bool {
	return f.Pool != "" && f.Pool != f.CurrentPool
}

// isNoLongerWanted reports whether the Service has dropped an address's family.
func (a assigner) isNoLongerWanted(ip netip.Addr) bool {
	isWanted := slices.Contains(a.svc.Families, familyOf(ip)) || slices.Contains(a.svc.requested, ip)
	return !isWanted && a.at(ip).useBy(a.svc.user).GetFamilyWasWanted()
}

// isOptional reports whether the Service can do without a family, if it has the other.
func (f *facts) isOptional(family musterv1.IPFamily) bool {
	return f.PrefersDualStack && len(f.Families) == 2 && len(ofFamily(f.requested, family)) == 0
}

// chooseMissing returns an address for each missing family, all from one pool.
func (a assigner) chooseMissing(kept []netip.Addr, missing []musterv1.IPFamily) ([]netip.Addr, *problem) {
	fixed, why := a.fixedPool(kept)
	if why != nil {
		return nil, why
	}
	if fixed != nil {
		return a.chooseAmong(pools{fixed}, missing)
	}

	// The Service waits for its earlier address if that is only held up, rather than getting a new one.
	for _, e := range a.earlierAddresses() {
		p := a.pools.of(e.ip)
		if !slices.Contains(missing, familyOf(e.ip)) || !a.mayReturnTo(p, e) {
			continue
		}
		added, why := a.chooseAmong(pools{p}, missing)
		if why == nil || why.reason == reasonPoolPaused || why.reason == reasonRebuilt {
			return added, why
		}
	}
	return a.chooseAmong(a.automaticPools(), missing)
}

// fixedPool returns the pool that the Service names, or that has an address which it asks for or keeps. It may be nil.
func (a assigner) fixedPool(kept []netip.Addr) (fixed *pool, why *problem) {
	if a.svc.Pool != "" {
		if fixed, why = a.namedPool(a.svc.Pool); why != nil {
			return nil, why
		}
	}
	for _, ip := range slices.Concat(a.svc.requested, kept) {
		p := a.pools.of(ip)
		switch {
		case p == nil || !p.isOpenTo(a.svc.cluster):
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
	if p := a.pools.named(name); p != nil && p.isOpenTo(a.svc.cluster) {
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
		return a.namedPool(a.pools.of(earlier[0].ip).Name)
	}
	return p, why
}

// earlierAddresses returns those that the Service holds, then those reserved for it, and then those it had, latest first.
func (a assigner) earlierAddresses() []*entry {
	entries := slices.DeleteFunc(a.ofService(a.svc.cluster, a.svc.service), func(e *entry) bool {
		return e.expired(a.now) || a.pools.of(e.ip) == nil || slices.Contains(a.svc.current, e.ip)
	})
	slices.SortFunc(entries, func(x, y *entry) int { return cmp.Or(cmp.Compare(x.state(), y.state()), releasedEarlier(y, x)) })
	return entries
}

// mayReturnTo reports whether the Service may have an earlier address again, though it does not ask for that pool.
func (a assigner) mayReturnTo(p *pool, e *entry) bool {
	return p.isOpenTo(a.svc.cluster) && (!p.Manual || e.state() != released)
}

// automaticPools returns the pools for a Service that asks for none: first those that name its namespace.
func (a assigner) automaticPools() pools {
	var named, others pools
	for _, p := range a.pools {
		switch {
		case p.Manual || !p.isOpenTo(a.svc.cluster):
		case len(p.Namespaces) == 0:
			others = append(others, p)
		case p.servesNamespace(namespaceOf(a.svc.service)):
			named = append(named, p)
		}
	}
	return append(named, others...)
}

// chooseAmong takes the first pool that has every missing family. Failing that, it does without an optional one.
func (a assigner) chooseAmong(candidates pools, missing []musterv1.IPFamily) ([]netip.Addr, *problem) {
	attempts := [][]musterv1.IPFamily{missing}
	for i := range missing {
		if len(missing) == 2 && a.svc.isOptional(missing[1-i]) {
			attempts = append(attempts, missing[i:i+1])
		}
	}
	var first *problem
	for _, wanted := range attempts {
		for _, p := range candidates {
			if slices.ContainsFunc(wanted, func(family musterv1.IPFamily) bool { return len(p.usableRanges(family)) == 0 }) {
				continue
			}
			added, why := a.chooseIn(p, wanted)
			if why == nil {
				return added, nil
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
	var paused *problem
	if p.state.GetPaused() {
		paused = poolPaused(p)
	}
	for _, family := range wanted {
		ip, why := a.chooseOne(p, family)
		if why != nil {
			return nil, cmp.Or(paused, why)
		}
		added = append(added, ip)

		// The Service already holds an address that it is moving to. After a restore, though, the daemon cannot know that.
		e := a.at(ip)
		holds := e.useBy(a.svc.user) != nil
		switch {
		case paused != nil && (!holds || p.state.Restored):
			return nil, paused
		case holds:
			continue
		case !p.servesNamespace(namespaceOf(a.svc.service)) && (e == nil || !e.isReservedFor(a.svc.user)):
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
		if why := a.whyNotGive(p, e.ip); why == nil || why.reason == reasonRebuilt {
			return e.ip, why
		}
	}
	ip, holdLeft := a.findFree(p, family)
	if ip.IsValid() {
		return ip, nil
	}
	return ip, poolFull(p, family, a.now, holdLeft)
}
