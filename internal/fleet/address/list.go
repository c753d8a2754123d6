package address

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/page"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// List returns a page of addresses.
func (s Service) List(ctx context.Context, caller auth.Caller, req *musterv1.ListAddressesRequest) (*musterv1.ListAddressesResponse, error) {
	narrowed, err := caller.Narrow(req.Cluster)
	if err != nil {
		return nil, err
	}
	query := fmt.Sprintf("addresses %q %v %v", []string{req.Pool, req.Cluster, req.Q}, req.State, req.Conflicts)
	size, cursor, err := page.Read(req, query, page.DefaultSize)
	if err != nil {
		return nil, err
	}
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	if req.Pool != "" {
		if _, err := Table.Find(snapshot, caller, req.Pool); err != nil {
			return nil, err
		}
	}

	all, now, matches := catalogOf(snapshot), s.Now(), newSearch(req.Q)
	start, _ := netip.ParseAddr(cursor.Name) // the invalid address comes before all others
	resp, bytes := new(musterv1.ListAddressesResponse), 0
	entries := from(indexOf(snapshot).byIP, start)
	if req.Pool != "" {
		entries = within(indexOf(snapshot).byIP, rangesFrom(all.byName[req.Pool].all, start))
	}
	for e := range entries {
		p := all.of(e.ip)
		switch {
		case p == nil || e.expired(now) || !isVisible(caller, p, e):
			continue
		case req.Cluster != "" && !e.concerns(narrowed.Clusters.Single()):
			continue
		}
		a := describe(snapshot, caller, p, e)
		if req.State != 0 && a.State != req.State || req.Conflicts && len(a.Conflicts) == 0 || !matches(a) {
			continue
		}
		if len(resp.Addresses) == size || bytes > page.MaxBytes {
			resp.NextPageToken = page.Cursor{Name: a.Ip}.Token(query)
			break
		}
		resp.Addresses = append(resp.Addresses, a)
		bytes += proto.Size(a)
	}
	return resp, nil
}

// CountConflicts counts the conflicts in a pool that a caller can list. The pool's own count has those of every cluster.
func CountConflicts(s *ledger.Snapshot, caller auth.Caller, name string) (count int32) {
	definition, err := Table.Find(s, caller, name)
	if err != nil {
		return 0
	}
	p := newPool(definition)
	for _, e := range indexOf(s).inUse(p) {
		if isVisible(caller, p, e) && len(describe(s, caller, p, e).Conflicts) > 0 {
			count++
		}
	}
	return count
}

// concerns reports whether a cluster uses the address, has reserved it, or had it last.
func (e *entry) concerns(cluster string) bool {
	return slices.Contains(e.clusters(), cluster) || e.Last.GetCluster() == cluster
}

// isVisible lets a confined caller see its own cluster's addresses, and those of no cluster in the pools that it may use.
func isVisible(caller auth.Caller, p *pool, e *entry) bool {
	owner, _ := e.owner()
	return Table.Sees(caller, p.AddressPool) && (caller.Sees(owner) || slices.ContainsFunc(caller.Clusters, e.concerns))
}

// newSearch matches a whole address exactly, so that 192.0.2.1 does not find 192.0.2.10.
func newSearch(q string) func(*musterv1.PoolAddress) bool {
	text := record.Fold(q)
	if ip, isIP := record.ParseIP(strings.Trim(text, "[]")); isIP {
		return func(a *musterv1.PoolAddress) bool { return a.Ip == ip.String() }
	}
	hasText := func(value string) bool { return strings.Contains(strings.ToLower(value), text) }
	return func(a *musterv1.PoolAddress) bool {
		return hasText(a.Ip) || hasText(a.Note) || slices.ContainsFunc(a.Services, hasText)
	}
}

// describe returns an entry as a caller may see it.
func describe(s *ledger.Snapshot, caller auth.Caller, p *pool, e *entry) *musterv1.PoolAddress {
	a := &musterv1.PoolAddress{Ip: e.ip.String(), Pool: p.Name, State: e.state(), SinceTime: e.SinceTime, Reserved: e.Reservation != nil}
	if cluster, services := e.owner(); caller.Sees(cluster) {
		a.Cluster, a.Services, a.Note, a.ClusterUid = cluster, services, e.Reservation.GetNote(), e.firstOwner().GetClusterUid()
	}
	for _, use := range e.Uses {
		if !e.isOwner(use) {
			a.Conflicts = append(a.Conflicts, describeService(use.Cluster, use.Service, caller.Clusters)+" has it too")
		}
	}
	if a.State == released {
		return a
	}
	if occupant := describeOccupant(s, e.ip, caller.Clusters); occupant != "" {
		a.Conflicts = append(a.Conflicts, occupant+" has it too")
	}
	return a
}
