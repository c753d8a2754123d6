package address

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/iprange"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Release frees one address. A Service of another cluster that has it too becomes its owner.
func (s Service) Release(ctx context.Context, caller auth.Caller, req *musterv1.ReleaseAddressRequest) (*musterv1.PoolAddress, error) {
	ip, isIP := iprange.ParseIP(req.Ref)
	if !isIP {
		return nil, refusal.OfField(refusal.Invalid, "ip", "%s is not an IP address", refusal.Quote(req.Ref))
	}
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return nil, err
	}
	return changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.PoolAddress, error) {
		ed := newEditor(tx.Snapshot, s.Now())
		e, p := ed.at(ip), ed.pools.of(ip)
		if e == nil || p == nil || e.expired(ed.now) || !isVisible(caller, p, e) {
			return nil, refusal.New(refusal.NotFound, "%s is neither allocated nor reserved; see muster address list", ip)
		}
		if cluster != "" && !e.concerns(cluster) {
			return nil, refusal.New(refusal.WrongState, "%s does not belong to the cluster %s; see muster address list %[1]s", ip, cluster)
		}
		owner, _ := e.owner()
		if err := ed.release(e, cluster, owner, req.Force); err != nil {
			return nil, err
		}
		return describe(tx.Snapshot, caller, p, cmp.Or(ed.at(ip), e)), ed.writeTo(tx)
	})
}

// release takes away all that one cluster has of an address. If no cluster is named, it takes away what the owner has.
// An address that is in use loses only its reservation.
func (ed *editor) release(e *entry, named, owner string, force bool) error {
	if e.state() == released {
		if force {
			ed.forget(e.ip)
			ed.log("freed", e.ip, owner, "", "")
		}
		return nil
	}
	ownsIt := named == "" || named == owner
	goes := func(use *stored.Use) bool {
		if ownsIt {
			return e.isOwner(use)
		}
		return use.Cluster == named
	}
	losesReservation := ownsIt && e.Reservation != nil
	inUse := slices.IndexFunc(e.Uses, func(use *stored.Use) bool { return goes(use) && isReporting(ed.snapshot, use, ed.now) })
	switch {
	case inUse < 0 || force:
		ed.removeUses(e, goes)
	case !losesReservation:
		return refusal.New(refusal.WrongState, "the Service %s has %s, and its cluster %s is reporting; delete the Service, or give it "+
			"another address. If its shim no longer serves Services, use --force", e.Uses[inUse].Service, e.ip, e.Uses[inUse].Cluster)
	}
	if losesReservation {
		ed.edit(e.ip, func(row *stored.Address) { row.Reservation = nil })
		ed.log("unreserved", e.ip, owner, e.Reservation.Service, "")
	}
	return nil
}

// isReporting reports whether the cluster of a use is alive. One that has been rebuilt has another UID.
func isReporting(s *ledger.Snapshot, use *stored.Use, now time.Time) bool {
	uid, reporting := nodes.Reporting(s, use.Cluster, now)
	return reporting && (uid == "" || uid == use.ClusterUid)
}

// releaseAtOnce keeps a commit within etcd's limit.
const releaseAtOnce = 100

// ReleaseCluster frees the addresses of a cluster that no longer reports. It may take several commits.
func (s Service) ReleaseCluster(ctx context.Context, caller auth.Caller, req *musterv1.ReleaseClusterAddressesRequest) (*musterv1.ReleaseClusterAddressesResponse, error) {
	cluster, err := requireCluster(caller, req.Cluster)
	if err != nil {
		return nil, err
	}
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	goes := func(snapshot *ledger.Snapshot) func(*stored.Use) bool {
		return func(use *stored.Use) bool {
			return use.Cluster == cluster && (req.Force || !isReporting(snapshot, use, s.Now()))
		}
	}
	resp, inUse := new(musterv1.ReleaseClusterAddressesResponse), 0
	var ips []netip.Addr
	for _, e := range indexOf(snapshot).ofCluster(cluster) {
		if e.Reservation.GetCluster() == cluster {
			resp.StillReserved++
		}
		if slices.ContainsFunc(e.Uses, goes(snapshot)) {
			ips = append(ips, e.ip)
		} else if slices.ContainsFunc(e.Uses, func(use *stored.Use) bool { return use.Cluster == cluster }) {
			inUse++
		}
	}
	if len(ips) == 0 && inUse > 0 {
		return nil, refusal.New(refusal.WrongState, "the cluster %s has reported in the last three minutes, so it may still "+
			"announce its addresses; if it is gone or was rebuilt, wait. If its shim no longer serves Services, use --force", cluster)
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	resp.Ips = texts(ips)

	caller = changelog.WithID(caller)
	for some := range slices.Chunk(ips, releaseAtOnce) {
		_, err := changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (any, error) {
			ed := newEditor(tx.Snapshot, s.Now())
			for _, ip := range some {
				if e := ed.at(ip); e != nil {
					ed.removeUses(e, goes(tx.Snapshot))
				}
			}
			return nil, ed.writeTo(tx)
		})
		if err != nil {
			return nil, err
		}
	}
	if req.ValidateOnly {
		return resp, nil
	}
	_, err = s.writeIfNeeded(ctx, snapshot, func(snapshot *ledger.Snapshot) ([]store.Op, error) {
		_, reporting := nodes.Reporting(snapshot, cluster, s.Now())
		if claimants.Get(snapshot, cluster) == nil || reporting && !req.Force {
			return nil, nil
		}
		return []store.Op{{Bucket: claimants.Bucket, Key: cluster}}, nil // no pool waits for it any more
	})
	return resp, err
}
