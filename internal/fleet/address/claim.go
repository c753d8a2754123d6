package address

import (
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/text/words"
)

// claim records each address of a pool that the Service has. It returns why one could not be recorded, if that is so.
func (a assigner) claim() (unrecorded *problem) {
	for _, ip := range a.svc.current {
		p := a.pools.of(ip)
		if p == nil {
			continue
		}
		if why := a.whyNotClaim(p, ip); why != nil {
			unrecorded = why
			continue
		}
		a.addUse("claimed", ip)
	}
	if a.svc.hasUnreadStatus() {
		return problemf(reasonLimitReached, "the Service's status has more than %d addresses, and muster cannot keep "+
			"another Service from getting the rest; remove them", wire.MaxServiceAddresses)
	}
	return unrecorded
}

func (a assigner) whyNotClaim(p *pool, ip netip.Addr) *problem {
	const risk = "so muster cannot keep another Service from getting it"
	e := a.at(ip)
	isFree := e == nil || e.state() == released // a claim on any other takes nothing, and shows a conflict
	switch {
	case e.useBy(a.svc.user) != nil:
		return nil
	case !p.isOpenTo(a.svc.cluster):
		return problemf(reasonPoolClosed, "%s is in an address pool that is not open to the cluster %s, %s; "+
			"add the cluster to that pool, or give this Service another address", ip, a.svc.cluster, risk)
	case isFree && !a.isAdopting(p, a.svc.cluster) && a.wouldExceedLimit(p, a.svc.cluster, 0, ip):
		return problemf(reasonLimitReached, "%s is over the limit of %s of the pool %s for one cluster, %s; "+
			"raise maxPerCluster", ip, words.Count(p.MaxPerCluster, "address"), p.Name, risk)
	default:
		return a.whyNoRoom(ip)
	}
}

// whyNoRoom checks the limits on what is stored.
func (a assigner) whyNoRoom(ip netip.Addr) *problem {
	if uses, _ := a.uses.Get(a.svc.cluster); uses >= 2*maxServices {
		return problemf(reasonLimitReached, "the cluster's Services have %d addresses, which is muster's limit; delete some", uses)
	}
	sharers := 0
	if e := a.at(ip); e != nil {
		for _, use := range e.Uses {
			if use.Cluster == a.svc.cluster {
				sharers++
			}
		}
	}
	if sharers >= maxUses {
		return problemf(reasonLimitReached, "%d Services share %s, which is muster's limit; ask for another address", maxUses, ip)
	}
	return nil
}

// addUse stores the Service's use of an address, unless it has one.
func (a assigner) addUse(action string, ip netip.Addr) {
	e := a.at(ip)
	if e.useBy(a.svc.user) != nil {
		return
	}
	use := a.svc.useOf(ip, nil)
	isClaim := slices.Contains(a.svc.current, ip)
	mayChangeHands := e != nil && (isClaim || e.state() != allocated) && e.formerUseBy(a.svc.user, a.now) == nil
	a.edit(ip, func(row *stored.Address) {
		for _, other := range row.Uses {
			other.Doubted = other.Doubted || isClaim
		}
		row.Uses = append(row.Uses, use)
		row.Former = slices.DeleteFunc(row.Former, func(former *stored.FormerUse) bool { return mayChangeHands || a.svc.was(former) })
	})
	item := a.log(action, ip, a.svc.cluster, "", a.svc.service)
	if !a.at(ip).isOwner(use) {
		item.Action = "contested"
	}
}

// updateUse brings the Service's use of an address up to date, if it has one.
func (a assigner) updateUse(ip netip.Addr) {
	old := a.at(ip).useBy(a.svc.user)
	if next := a.svc.useOf(ip, old); old != nil && !proto.Equal(old, next) {
		a.edit(ip, func(row *stored.Address) { row.Uses[slices.IndexFunc(row.Uses, a.svc.is)] = next })
	}
}
