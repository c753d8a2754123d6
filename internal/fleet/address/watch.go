package address

import (
	"context"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Watch tells a shim which of its Services to send again. It ends with an error: ctx's, send's, or ledger.ErrDropped.
func (s Service) Watch(ctx context.Context, caller auth.Caller, req *musterv1.WatchAddressesRequest, send func(*musterv1.WatchAddressesResponse) error) error {
	cluster, err := clusterOf(caller, req.Cluster)
	if err != nil {
		return err
	}
	if _, err := s.noteClaimant(ctx, cluster, ""); err != nil {
		return err
	}
	w := watcher{cluster: cluster}
	start := func(snapshot *ledger.Snapshot) error { return send(w.start(snapshot)) }
	return s.Ledger.Follow(ctx, start, func(step ledger.Step) error {
		if slices.ContainsFunc(step.Ops, func(op store.Op) bool { return op.Bucket == Table.Bucket || op.Bucket == roundsBucket }) {
			return start(step.After)
		}
		if news := w.follow(step); news.RetryWaiting || len(news.Services) > 0 {
			return send(news)
		}
		return nil
	})
}

type watcher struct {
	cluster string
	pools   *catalog
	// hasPools is set if one of them is open to the cluster.
	hasPools bool
}

func (w *watcher) start(s *ledger.Snapshot) *musterv1.WatchAddressesResponse {
	w.pools = catalogOf(s)
	w.hasPools = slices.ContainsFunc(w.pools.all, w.mayUse)
	services := sets.New[string]()
	for _, e := range indexOf(s).ofCluster(w.cluster) {
		w.addUsers(services, e)
	}
	return &musterv1.WatchAddressesResponse{PoolsVersion: poolsVersion(s), Services: sets.List(services)}
}

// mayUse takes nil too.
func (w *watcher) mayUse(p *pool) bool { return p != nil && p.isOpenTo(w.cluster) }

// follow returns what one commit means for the cluster.
func (w *watcher) follow(step ledger.Step) *musterv1.WatchAddressesResponse {
	news, services := new(musterv1.WatchAddressesResponse), sets.New[string]()
	if !w.hasPools {
		return news
	}
	changed := func(ips ...netip.Addr) {
		for _, ip := range ips {
			if !w.mayUse(w.pools.of(ip)) {
				continue
			}
			before, after := indexOf(step.Before).at(ip), indexOf(step.After).at(ip)
			w.addUsers(services, before)
			w.addUsers(services, after)
			// The usual change only takes a free address, which helps no other Service, unless that may now share it.
			wasFree := before == nil || before.state() == released
			onlyTaken := wasFree && after != nil && after.Reservation == nil && len(after.Uses) > 0
			news.RetryWaiting = news.RetryWaiting || !onlyTaken
		}
	}
	for _, op := range step.Ops {
		switch op.Bucket {
		case addressBucket:
			changed(netip.MustParseAddr(op.Key)) // the index has accepted this key
		case poolStates.Bucket:
			news.RetryWaiting = news.RetryWaiting || w.mayUse(w.pools.byName[op.Key])
		case claimants.Bucket:
			news.RetryWaiting = true
		case nodes.Bucket:
			if before, after := nodes.IPsUnder(step.Before, op.Key), nodes.IPsUnder(step.After, op.Key); !slices.Equal(before, after) {
				changed(append(before, after...)...)
			}
		case subnet.Table.Bucket:
			before, after := subnet.HostsOf(step.Before), subnet.HostsOf(step.After)
			changed(sets.KeySet(before.Gateways).SymmetricDifference(sets.KeySet(after.Gateways)).UnsortedList()...)
			changed(sets.KeySet(before.DNSServers).SymmetricDifference(sets.KeySet(after.DNSServers)).UnsortedList()...)
		}
	}
	for before, after := range inventory.Changes(step) {
		for use := range machineUses(before).SymmetricDifference(machineUses(after)) {
			changed(use.ip)
		}
	}
	news.Services = sets.List(services)
	return news
}

// addUsers adds the cluster's Services that use an address. The entry may be nil.
func (w *watcher) addUsers(services sets.Set[string], e *entry) {
	if e == nil {
		return
	}
	for _, use := range e.Uses {
		if use.Cluster == w.cluster {
			services.Insert(use.Service)
		}
	}
}

type machineUse struct {
	ip       netip.Addr
	isActive bool
}

// machineUses returns the addresses that a record keeps from Services. The record may be nil.
func machineUses(r *inventory.Record) sets.Set[machineUse] {
	if r == nil || isPending(r) {
		return nil
	}
	uses := sets.New[machineUse]()
	for _, ip := range record.IPs(r.Instance) {
		uses.Insert(machineUse{ip, r.Active()})
	}
	return uses
}
