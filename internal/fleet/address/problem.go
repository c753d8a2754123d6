package address

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/api/auth"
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
	// isWorthWaiting has a Service wait for an earlier address, rather than get a new one.
	isWorthWaiting bool
}

func problemf(reason, format string, args ...any) *problem {
	return &problem{reason: reason, message: fmt.Sprintf(format, args...)}
}

func (p *problem) lasting(d time.Duration) *problem {
	p.retryAfter = d
	return p
}

func (p *problem) worthWaiting() *problem {
	p.isWorthWaiting = true
	return p
}

// The reasons, each of which docs/reference/address-pools.md explains. People alert on these, so they do not change.
const (
	reasonInvalidRequest = "InvalidAddressRequest"
	reasonNoPool         = "NoAddressPool"
	reasonPoolClosed     = "AddressPoolClosed"
	reasonPoolPaused     = "AddressPoolPaused"
	reasonPoolNotReady   = "AddressPoolNotReady"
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
	return problemf(reasonPoolFull, "the address pool %[1]s has no free %[2]s address%[3]s; "+
		"%[4]s, or add a range with muster address-pool set %[1]s", p.Name, familyName(family), until, advice).lasting(holdLeft)
}

func poolPaused(p *pool) *problem {
	return problemf(reasonPoolPaused, "the address pool %[1]s is paused; once every cluster that uses it is connected, "+
		"run muster address-pool resume %[1]s", p.Name).worthWaiting()
}

// poolNotReady names no cluster, because a Service's users may not know of the others.
func poolNotReady(p *pool) *problem {
	const recheck = 20 * time.Second // no commit says that a cluster has gone silent
	return problemf(reasonPoolNotReady, "the address pool %s waits until each of its clusters has said which addresses it uses; "+
		"if this lasts, see muster status", p.Name).lasting(recheck).worthWaiting()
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
		if occupant := describeOccupant(a.snapshot, ip, auth.Only(a.svc.cluster)); occupant != "" {
			return problemf(reasonConflict, "%s also belongs to %s; correct that, or %s", ip, occupant, askForAnother)
		}
		if slices.ContainsFunc(e.Uses, a.isOfEarlierCluster) {
			return a.rebuilt(ip)
		}
		if !e.isOwner(own) {
			return problemf(reasonConflict, "%s belongs to %s; see muster address list --conflicts, and %s",
				ip, e.describeOwner(auth.Only(a.svc.cluster)), askForAnother)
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
		"run muster address release --cluster %[2]s, and otherwise give each cluster its own name", ip, auth.Only(a.svc.cluster)).worthWaiting()
}

func commonPort(a, b []string) (string, bool) {
	if i := slices.IndexFunc(a, sets.New(b...).Has); i >= 0 {
		return a[i], true
	}
	return "", false
}
