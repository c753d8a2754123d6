package address

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The states of an address.
const (
	allocated = musterv1.PoolAddress_ALLOCATED
	reserved  = musterv1.PoolAddress_RESERVED
	released  = musterv1.PoolAddress_RELEASED
)

// An entry is one stored address. Snapshots share it, so it is changed only through an editor.
type entry struct {
	ip netip.Addr
	*stored.Address
}

// A user is a Service. It is known by its name and never by its UID, so that it can be deleted and made again.
type user struct{ cluster, clusterUID, service string }

func (who user) is(use *stored.Use) bool { return who.service == use.Service && who.sharesCluster(use) }

// hasNameOf is true in a cluster that has been rebuilt, too.
func (who user) hasNameOf(use *stored.Use) bool {
	return who.service == use.Service && who.cluster == use.Cluster
}

func (who user) sharesCluster(use *stored.Use) bool {
	return who.cluster == use.Cluster && who.clusterUID == use.ClusterUid
}

func namespaceOf(service string) string {
	namespace, _, _ := strings.Cut(service, "/")
	return namespace
}

// useBy returns a Service's use of the address, or nil. The entry may be nil.
func (e *entry) useBy(who user) *stored.Use {
	if e == nil {
		return nil
	}
	if i := slices.IndexFunc(e.Uses, who.is); i >= 0 {
		return e.Uses[i]
	}
	return nil
}

func (who user) was(use *stored.FormerUse) bool {
	return who.cluster == use.Cluster && who.service == use.Service
}

// formerUseBy returns the use that entitles a Service to come back to the address, or nil. The entry may be nil.
func (e *entry) formerUseBy(who user, now time.Time) *stored.FormerUse {
	if e == nil {
		return nil
	}
	last := &stored.FormerUse{Cluster: e.Last.GetCluster(), Service: e.Last.GetService(), EndTime: e.SinceTime}
	for _, use := range append(slices.Clip(e.Former), last) {
		if who.was(use) && now.Sub(use.EndTime.AsTime()) <= forgetAfter {
			return use
		}
	}
	return nil
}

// firstOwner returns the oldest use that has a right to the address, or nil. The uses of the same cluster share that
// right, and any other use is a conflict. So when the owners give the address up, it passes to the next cluster that has it.
func (e *entry) firstOwner() *stored.Use {
	for _, use := range e.Uses {
		if r := e.Reservation; r == nil || r.Cluster == use.Cluster && r.Service != "" && namespaceOf(r.Service) == namespaceOf(use.Service) {
			return use
		}
	}
	return nil
}

func (e *entry) isOwner(use *stored.Use) bool {
	first := e.firstOwner()
	return first != nil && first.Cluster == use.Cluster && first.ClusterUid == use.ClusterUid
}

// mayGetBack reports whether a Service is given the address again if its status lacks it. The use may be nil.
func (e *entry) mayGetBack(use *stored.Use) bool {
	return use != nil && e.isOwner(use) && (!use.Doubted || len(e.Uses) == 1)
}

// isReservedFor takes nil too.
func (e *entry) isReservedFor(who user) bool {
	return e != nil && e.Reservation.GetCluster() == who.cluster && e.Reservation.GetService() == who.service
}

// contested reports whether a Service has the address without a right to it.
func (e *entry) contested() bool {
	return slices.ContainsFunc(e.Uses, func(use *stored.Use) bool { return !e.isOwner(use) })
}

func (e *entry) state() musterv1.PoolAddress_State {
	switch {
	case e.firstOwner() != nil:
		return allocated
	case e.Reservation != nil:
		return reserved
	default:
		return released
	}
}

// owner returns the cluster and the Services that have the address, that it is reserved for, or that had it last.
func (e *entry) owner() (cluster string, services []string) {
	for _, use := range e.Uses {
		if e.isOwner(use) {
			cluster, services = use.Cluster, append(services, use.Service)
		}
	}
	if len(services) > 0 {
		return cluster, services
	}
	cluster, service := e.Last.GetCluster(), e.Last.GetService()
	if e.Reservation != nil {
		cluster, service = e.Reservation.Cluster, e.Reservation.Service
	}
	if service == "" {
		return cluster, nil
	}
	return cluster, []string{service}
}

// clusters returns each cluster that uses the address or has reserved it. The entry may be nil.
func (e *entry) clusters() (clusters []string) {
	if e == nil {
		return nil
	}
	if cluster := e.Reservation.GetCluster(); cluster != "" {
		clusters = append(clusters, cluster)
	}
	for _, use := range e.Uses {
		if !slices.Contains(clusters, use.Cluster) {
			clusters = append(clusters, use.Cluster)
		}
	}
	return clusters
}

// describeOwner names the owner of an allocated or reserved address. A reader that is
// confined to a cluster learns nothing about the other clusters.
func (e *entry) describeOwner(reader auth.Clusters) string {
	cluster, services := e.owner()
	switch {
	case e.state() == allocated:
		return describeService(cluster, services[0], reader)
	case len(services) > 0:
		return "a reservation for " + describeService(cluster, services[0], reader)
	default:
		return "a reservation"
	}
}

func describeService(cluster, service string, reader auth.Clusters) string {
	switch {
	case reader.Single() == cluster && len(reader) <= 1:
		return "the Service " + service
	case reader.Has(cluster):
		return fmt.Sprintf("the Service %s in %s", service, cluster)
	default:
		return "a Service of another cluster"
	}
}

// holdLeft returns how much longer a released address waits for another Service. It is not positive once it is free.
//
// If it was released in the future, a clock was wrong then or is wrong now. The hold then runs from when that was noticed.
func (e *entry) holdLeft(p *pool, now time.Time) time.Duration {
	start := e.SinceTime
	if isFuture(start, now) {
		start = e.NoticeTime
	}
	if start == nil || isFuture(start, now) {
		return p.Hold.AsDuration()
	}
	return start.AsTime().Add(p.Hold.AsDuration()).Sub(now)
}

// isFuture allows for replicas whose clocks differ a little.
func isFuture(t *timestamppb.Timestamp, now time.Time) bool { return t.AsTime().Sub(now) > time.Minute }

// expired reports whether the entry only waits to be deleted.
func (e *entry) expired(now time.Time) bool {
	return e.state() == released && now.Sub(e.SinceTime.AsTime()) > forgetAfter
}
