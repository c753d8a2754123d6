package address

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/servicekeys"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A problem becomes a Service's Event and condition. Its message stays the same for as long as the problem does.
type problem struct {
	reason, message string
	// retryAfter is set if the problem ends by itself.
	retryAfter time.Duration
}

func problemf(reason, format string, args ...any) *problem {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...)}
}

// The reasons, each of which docs/reference/address-pools.md explains. People alert on these, so they do not change.
const (
	reasonInvalidRequest = "InvalidAddressRequest"
	reasonNoPool         = "NoAddressPool"
	reasonPoolClosed     = "AddressPoolClosed"
	reasonPoolPaused     = "AddressPoolPaused"
	reasonPoolFull       = "AddressPoolFull"
	reasonLimitReached   = "AddressLimitReached"
	reasonTaken          = "AddressTaken"
	reasonRebuilt        = "ClusterRebuilt"
	reasonConflict       = "AddressConflict"
	reasonUnknown        = "AddressNotInPool"
)

func poolFull(p *pool, family musterv1.IPFamily, now time.Time, holdLeft time.Duration) *problem {
	until, advice := "", "delete a Service"
	if holdLeft > 0 {
		until, advice = " until a hold ends at "+now.Add(holdLeft).UTC().Format(time.RFC3339), "wait"
	}
	return &problem{reasonPoolFull, fmt.Sprintf("the address pool %[1]s has no free %[2]s address%[3]s; "+
		"%[4]s, or add a range with muster address-pool set %[1]s", p.Name, familyName(family), until, advice), holdLeft}
}

func poolPaused(p *pool) *problem {
	return problemf(reasonPoolPaused, "the address pool %[1]s is paused; once every cluster that uses it is connected, "+
		"run muster address-pool resume %[1]s", p.Name)
}

func inAnotherPool(ip netip.Addr, p *pool, other string) *problem {
	return problemf(reasonInvalidRequest, "%s is in the pool %s and not in %s; a Service's addresses all come from one pool",
		ip, p.Name, refusal.Quote(other))
}

// findConflict returns what else has one of the Service's current addresses, or nil.
func (a assigner) findConflict() *problem {
	for _, ip := range a.svc.current {
		e := a.at(ip)
		own := e.useBy(a.svc.user)
		if own == nil {
			continue
		}
		if r := machineAt(a.machines, ip); r != nil {
			return problemf(reasonConflict, "%s also belongs to %s; correct that record, or %s",
				ip, describeMachine(r, ip, a.svc.cluster), askForAnother)
		}
		if slices.ContainsFunc(e.Uses, a.isOfEarlierCluster) {
			return a.rebuilt(ip)
		}
		if !e.isOwner(own) {
			return problemf(reasonConflict, "%s belongs to %s; see muster address list --conflicts, and %s",
				ip, e.describeOwner(a.svc.cluster), askForAnother)
		}
		if e.contested() {
			return problemf(reasonConflict, "%s belongs to this Service, but another one has it too; "+
				"find that one with muster address list --conflicts, and give it another address", ip)
		}
		for _, other := range e.Uses {
			if port, found := commonPort(own.Ports, other.Ports); found && other != own {
				return problemf(reasonConflict, "%s is shared with the Service %s, and both have the port %s; change the port, or %s",
					ip, other.Service, port, askForAnother)
			}
		}
	}
	return nil
}

const askForAnother = "ask for another address with the annotation " + servicekeys.Addresses

// isOfEarlierCluster reports whether a use is from another cluster with the same name.
func (a assigner) isOfEarlierCluster(use *stored.Use) bool {
	return use.Cluster == a.svc.cluster && use.ClusterUid != a.svc.clusterUID
}

func (a assigner) rebuilt(ip netip.Addr) *problem {
	return problemf(reasonRebuilt, "%s belongs to another cluster with the name %[2]s; if that cluster is gone, "+
		"run muster address release --cluster %[2]s, and otherwise give each cluster its own name", ip, a.svc.cluster)
}

func commonPort(a, b []string) (string, bool) {
	if i := slices.IndexFunc(a, sets.New(b...).Has); i >= 0 {
		return a[i], true
	}
	return "", false
}

// whyNotGive says why the Service may not have an address that it has asked for or has had before. It returns nil if it may.
func (a assigner) whyNotGive(p *pool, ip netip.Addr) *problem {
	e := a.at(ip)
	if r := machineAt(a.machines, ip); r != nil {
		return problemf(reasonTaken, "%s belongs to %s; ask for another address", ip, describeMachine(r, ip, a.svc.cluster))
	}
	switch {
	case e == nil && !p.usable.Contains(ip):
		return problemf(reasonTaken, "%s is the first or last address of a CIDR in the pool %s; "+
			"ask for another address, or write that range as FIRST-LAST", ip, p.Name)
	case e == nil:
		return nil
	case e.state() == released:
		left := e.holdLeft(p, a.now)
		if left <= 0 || e.Last.GetCluster() == a.svc.cluster {
			return nil
		}
		return &problem{reasonTaken, fmt.Sprintf("%s was released elsewhere, and is on hold until %s; wait, or ask for another address",
			ip, a.now.Add(left).UTC().Format(time.RFC3339)), left}
	case slices.ContainsFunc(e.Uses, a.isOfEarlierCluster):
		return a.rebuilt(ip)
	case e.contested():
		return problemf(reasonTaken, "%s has a conflict; see muster address list --conflicts, or ask for another address", ip)
	case e.useBy(a.svc.user) != nil || e.isReservedFor(a.svc.user) && len(e.Uses) == 0:
		return nil
	case e.state() == reserved || !a.svc.sharesCluster(e.firstOwner()):
		return problemf(reasonTaken, "%s belongs to %s; ask for another address", ip, e.describeOwner(a.svc.cluster))
	default:
		return a.whyNotShare(e)
	}
}

func (a assigner) whyNotShare(e *entry) *problem {
	own := a.svc.useOf(e.ip, nil)
	for _, other := range e.Uses {
		port, hasCommonPort := commonPort(own.Ports, other.Ports)
		var why string
		switch {
		case namespaceOf(other.Service) != namespaceOf(a.svc.service):
			return problemf(reasonTaken, "%s belongs to a Service in another namespace; ask for another address", e.ip)
		case !own.Requested || !other.Requested:
			why = fmt.Sprintf("both must ask for it with the annotation %s, and have at most %d ports", servicekeys.Addresses, maxPorts)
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
