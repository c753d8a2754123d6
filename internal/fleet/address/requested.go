package address

import (
	"net/netip"
	"slices"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// checkRequest says why a Service's requests cannot be read or disagree, whichever annotations they are in.
func (a assigner) checkRequest() *problem {
	if len(a.svc.unreadable) > 0 {
		return problemf(reasonInvalidRequest, "%s is not an IP address; correct the annotation, or spec.loadBalancerIP",
			refusal.Quote(a.svc.unreadable[0]))
	}
	if len(a.svc.Requested) > wire.MaxServiceAddresses {
		return problemf(reasonInvalidRequest, "the Service asks for more than %d addresses; ask for one of each family", wire.MaxServiceAddresses)
	}
	poolName, why := a.requestedPool()
	if why != nil {
		return why
	}
	for _, ip := range a.svc.requested {
		switch same, p := ofFamily(a.svc.requested, familyOf(ip)), a.openPoolOf(ip); {
		case poolName != "" && poolName != a.svc.CurrentPool && p != nil && p.Name != poolName:
			return inAnotherPool(ip, p, poolName)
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

// requestedPool returns the one pool that the annotations name, or "". An announcer's pool counts only if muster has it too.
func (a assigner) requestedPool() (string, *problem) {
	disagree := func(first, second string) *problem {
		return problemf(reasonInvalidRequest, "the Service asks for both the pool %s and the pool %s; make its annotations agree",
			refusal.Quote(first), refusal.Quote(second))
	}
	switch own, announcers := a.svc.Pool, a.svc.AnnouncersPool; {
	case a.svc.OtherAnnouncersPool != "":
		return "", disagree(announcers, a.svc.OtherAnnouncersPool)
	case a.ifOpen(a.pools.byName[announcers]) == nil:
		return own, nil
	case own != "" && own != announcers:
		return "", disagree(own, announcers)
	default:
		return announcers, nil
	}
}

// mustBeReplaced reports whether the Service asks for something else than a current address.
func (a assigner) mustBeReplaced(ip netip.Addr) bool {
	if len(ofFamily(a.svc.requested, familyOf(ip))) > 0 {
		return !slices.Contains(a.svc.requested, ip)
	}
	if !a.svc.asksForAnotherPool() {
		return false
	}
	p := a.openPoolOf(ip)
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
