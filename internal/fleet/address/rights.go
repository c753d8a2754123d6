package address

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
)

// whyNotGive says why the Service may not have an address that it has asked for or has had before. It returns nil if it may.
func (a assigner) whyNotGive(p *pool, ip netip.Addr) *problem {
	e := a.at(ip)
	former := e.formerUseBy(a.svc.user, a.now)
	if why := a.whyOccupied(p, ip, former); why != nil {
		return why
	}
	switch {
	case e == nil && !p.usable.Contains(ip):
		return problemf(reasonTaken, "%s is the first or last address of a CIDR in the pool %s; "+
			"ask for another address, or write that range as FIRST-LAST", ip, p.Name)
	case e == nil:
		return nil
	case e.state() == released:
		left := e.holdLeft(p, a.now)
		if left <= 0 || former != nil {
			return nil
		}
		return problemf(reasonTaken, "%[1]s is on hold until %[2]s, for the Service that had it; wait, ask for another address, "+
			"or run muster address release %[1]s --force", ip, a.now.Add(left).UTC().Format(time.RFC3339)).lasting(left)
	case slices.ContainsFunc(e.Uses, a.isOfEarlierCluster):
		return a.rebuilt(ip)
	case e.contested():
		return problemf(reasonTaken, "%s has a conflict; see muster address list --conflicts, or ask for another address", ip)
	case e.mayGetBack(e.useBy(a.svc.user)) || e.isReservedFor(a.svc.user) && len(e.Uses) == 0:
		return nil
	case e.state() == reserved || !a.svc.sharesCluster(e.firstOwner()):
		return problemf(reasonTaken, "%s belongs to %s; ask for another address", ip, e.describeOwner(auth.Only(a.svc.cluster)))
	default:
		return a.whyNotShare(e, former)
	}
}

// whyOccupied says what else than a Service has an address. If the address is being kept for this Service, the
// Service waits: to give it the address would break the occupant, and to give it another one would move it.
func (a assigner) whyOccupied(p *pool, ip netip.Addr, former *stored.FormerUse) *problem {
	e, occupant := a.at(ip), describeOccupant(a.snapshot, ip, auth.Only(a.svc.cluster))
	isOwn := former != nil || e.isReservedFor(a.svc.user) || e.useBy(a.svc.user) != nil
	if occupant == "" && !isOwn && isDNSServer(a.snapshot, ip) {
		return problemf(reasonTaken, "%s belongs to a subnet's DNS server; ask for another address, "+
			"or if this Service is that server, reserve the address for it with muster address reserve", ip)
	}
	if occupant == "" {
		return nil
	}
	why := problemf(reasonTaken, "%s belongs to %s; correct that, or %s", ip, occupant, askForAnother)
	if e.isReservedFor(a.svc.user) {
		return why.worthWaiting()
	}
	left := former.GetEndTime().AsTime().Add(p.Hold.AsDuration()).Sub(a.now)
	if former != nil && left > 0 && !isFuture(former.EndTime, a.now) {
		return why.worthWaiting().lasting(left)
	}
	return why
}

// whyNotShare lets a Service that has shared the address come back on the same terms, as after an adoption.
func (a assigner) whyNotShare(e *entry, former *stored.FormerUse) *problem {
	own := a.svc.useOf(e.ip, nil)
	isBack := former != nil && (own.Requested || !former.Requested)
	for _, other := range e.Uses {
		port, hasCommonPort := commonPort(own.Ports, other.Ports)
		var why string
		switch {
		case a.svc.is(other), isBack && !hasCommonPort:
			continue
		case !isBack && namespaceOf(other.Service) != namespaceOf(a.svc.service):
			return problemf(reasonTaken, "%s belongs to the Service %s, in another namespace; ask for another address", e.ip, other.Service)
		case own.TooManyPorts || other.TooManyPorts:
			why = fmt.Sprintf("both must have at most %d ports", wire.MaxSharedPorts)
		case !other.Requested && len(a.svc.current) > 0:
			return problemf(reasonTaken, "%s belongs to the Service %s, which keeps it until it has another address; to swap two addresses, "+
				"first move one Service to a third. To share it, both must ask for it", e.ip, other.Service)
		case !own.Requested || !other.Requested:
			why = "both must ask for it with the annotation " + servicekeys.Addresses
		case hasCommonPort:
			why = "they must have no port in common, and both have " + port
		case own.LocalSelector != other.LocalSelector:
			why = "both must have the externalTrafficPolicy Cluster, or both Local with the same selector"
		default:
			continue
		}
		return problemf(reasonTaken, "%s belongs to the Service %s; to share it, %s", e.ip, other.Service, why)
	}
	return nil
}
