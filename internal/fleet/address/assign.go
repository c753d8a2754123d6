package address

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Assign claims the addresses that a Service has, chooses those that it lacks, and releases those that it has given up.
func (s Service) Assign(ctx context.Context, caller auth.Caller, req *musterv1.AssignAddressesRequest) (*musterv1.Assignment, error) {
	cluster, err := clusterOf(caller, req.Cluster)
	if err != nil {
		return nil, err
	}
	if req.ClusterUid == "" || len(req.ClusterUid) > maxWord {
		return nil, refusal.OfField(refusal.Invalid, "clusterUid", "is required; give the UID of the namespace kube-system")
	}
	if req.Service == nil && req.ClaimedVersion != "" {
		_, err := s.noteClaimant(ctx, cluster, req.ClaimedVersion)
		return new(musterv1.Assignment), err
	}
	f, err := readFacts("service", cluster, req.ClusterUid, req.Service)
	if err != nil {
		return nil, err
	}
	plan := func(snapshot *ledger.Snapshot) (*editor, *musterv1.Assignment) {
		a := assigner{newEditor(snapshot, s.Now()), f}
		if !isCurrent(snapshot, req.ClaimedVersion) && !f.Gone {
			a.claim()
			return a.editor, &musterv1.Assignment{Service: f.service}
		}
		a.noticeFutureReleases()
		return a.editor, a.assign(req.JustRead)
	}

	// Most calls change nothing, and those do not wait for the writer.
	snapshot, err := s.noteClaimant(ctx, cluster, req.ClaimedVersion)
	if err != nil {
		return nil, err
	}
	if ed, answer := plan(snapshot); len(ed.changed) == 0 {
		return answer, nil
	}
	caller.Automatic = true
	return changelog.Apply(ctx, s.Ledger, caller, false, func(tx *changelog.Tx) (*musterv1.Assignment, error) {
		ed, answer := plan(tx.Snapshot)
		return answer, ed.writeTo(tx)
	})
}

// An assigner is an editor that applies the rules to one Service. Everything about that Service is in svc.
type assigner struct {
	*editor
	svc *facts
}

func (a assigner) assign(justRead bool) *musterv1.Assignment {
	answer := &musterv1.Assignment{Service: a.svc.service, Outcome: musterv1.Assignment_FOREIGN}
	unrecorded := a.claim()
	for _, ip := range a.svc.current {
		a.updateUse(ip)
	}
	var wanted []netip.Addr
	if !a.svc.Gone && !a.svc.Unmanaged && !a.isForeign() {
		wanted = a.decide(answer, unrecorded)
	}

	// An address that the Service is leaving stays claimed until its status no longer has it.
	for _, e := range a.ofService(a.svc.cluster, a.svc.service) {
		switch {
		case e.useBy(a.svc.user) == nil || slices.Contains(a.svc.current, e.ip) || slices.Contains(wanted, e.ip):
		case a.svc.hasUnreadStatus():
		case justRead:
			a.removeUses(e, a.svc.is)
		default:
			answer.NeedsRead = true
		}
	}
	return answer
}

// isForeign reports whether something else gives the Service its address, and its user has not asked muster to.
func (a assigner) isForeign() bool {
	isInNoPool := func(ip netip.Addr) bool { return a.pools.of(ip) == nil }
	return !a.svc.Annotated && a.svc.CurrentPool == "" && (a.svc.hasHostname || slices.ContainsFunc(a.svc.current, isInNoPool))
}

// decide fills in the answer for a Service that muster serves, and returns the addresses that stay its own.
func (a assigner) decide(answer *musterv1.Assignment, unrecorded *problem) []netip.Addr {
	wanted, why := a.choose()
	answer.Outcome = musterv1.Assignment_WAITING
	isServed := len(wanted) > 0
	if isServed {
		answer.Outcome = musterv1.Assignment_ASSIGNED
		answer.Pool = a.poolName(wanted)
		answer.LacksFamily = why != nil
	}
	for _, ip := range wanted {
		if !slices.Contains(a.svc.current, ip) {
			a.addUse("allocated", ip)
			a.updateUse(ip)
		}
	}
	if isServed && !sameSet(wanted, a.svc.current) {
		answer.Addresses = texts(wanted)
	} else if conflict := cmp.Or(unrecorded, a.findConflict()); conflict != nil && (isServed || !a.asksToMove()) {
		answer.Outcome, why = musterv1.Assignment_CONFLICT, conflict
	}
	if why != nil {
		answer.Reason, answer.Message = why.reason, why.message
		if why.retryAfter > 0 {
			answer.RetryAfter = durationpb.New(why.retryAfter)
		}
	}
	if answer.Outcome == musterv1.Assignment_ASSIGNED && answer.LacksFamily {
		answer.Reason, answer.Message = "", "it has only one family, because "+answer.Message
	}
	if !isServed {
		// A Service that waits loses nothing that it still wants. An address that it neither has nor wants would
		// be in no status, and yet no other Service could get it.
		return slices.DeleteFunc(a.cleared(), a.mustBeReplaced)
	}
	return wanted
}

// asksToMove reports whether the Service asks for an address or a pool that it does not have.
func (a assigner) asksToMove() bool { return slices.ContainsFunc(a.svc.current, a.mustBeReplaced) }

// openPoolOf returns the pool that has an address, or nil if the Service's cluster may not know of one.
func (a assigner) openPoolOf(ip netip.Addr) *pool { return a.ifOpen(a.pools.of(ip)) }

func (a assigner) ifOpen(p *pool) *pool {
	if p == nil || !p.isOpenTo(a.svc.cluster) {
		return nil
	}
	return p
}

// poolName returns the name of the pool that has all of some addresses, if there is one.
func (a assigner) poolName(ips []netip.Addr) string {
	if a.svc.Pool != "" && a.svc.Pool == a.svc.CurrentPool && sameSet(ips, a.svc.current) {
		return a.svc.Pool // under another name, the request would seem to have changed
	}
	p := a.openPoolOf(ips[0])
	if p == nil || slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !p.all.Contains(ip) }) {
		return ""
	}
	return p.Name
}

func sameSet(a, b []netip.Addr) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(ip netip.Addr) bool { return !slices.Contains(b, ip) })
}
