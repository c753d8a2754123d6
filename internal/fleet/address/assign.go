package address

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/text/words"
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
	f, err := readFacts("service", cluster, req.ClusterUid, req.Service)
	if err != nil {
		return nil, err
	}
	plan := func(snapshot *ledger.Snapshot) (*editor, *musterv1.Assignment) {
		a := assigner{newEditor(snapshot, s.Now()), f}
		if req.ClaimedVersion != poolsVersion(snapshot) && !f.Gone {
			a.claim()
			return a.editor, &musterv1.Assignment{Service: f.service}
		}
		return a.editor, a.assign(req.JustRead)
	}

	// Most calls change nothing, and those do not wait for the writer.
	snapshot, err := s.Ledger.Read(ctx)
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
	var wanted []netip.Addr
	if !a.svc.Gone && !a.svc.Unmanaged && !a.isForeign() {
		wanted = a.decide(answer, unrecorded)
	}

	// An address that the Service is leaving stays claimed until its status no longer has it.
	for _, e := range a.ofService(a.svc.cluster, a.svc.service) {
		switch {
		case e.useBy(a.svc.user) == nil || slices.Contains(a.svc.current, e.ip) || slices.Contains(wanted, e.ip):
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
	wanted, trouble := a.choose()
	answer.Outcome = musterv1.Assignment_WAITING
	isServed := len(wanted) > 0
	if isServed {
		answer.Outcome = musterv1.Assignment_ASSIGNED
		answer.Pool = a.poolName(wanted)
		answer.LacksFamily = trouble != nil
	}
	for _, ip := range wanted {
		if !slices.Contains(a.svc.current, ip) {
			a.record("allocated", ip)
		}
	}
	if isServed && !sameSet(wanted, a.svc.current) {
		answer.Addresses = texts(wanted)
	} else if conflict := cmp.Or(unrecorded, a.findConflict()); conflict != nil && (isServed || !a.asksToMove()) {
		answer.Outcome, trouble = musterv1.Assignment_CONFLICT, conflict
	}
	if trouble != nil {
		answer.Reason, answer.Message = trouble.reason, trouble.message
		if trouble.retryAfter > 0 {
			answer.RetryAfter = durationpb.New(trouble.retryAfter)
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

// poolName returns the name of the pool that has all of some addresses, if there is one.
func (a assigner) poolName(ips []netip.Addr) string {
	if a.svc.Pool != "" && a.svc.Pool == a.svc.CurrentPool && sameSet(ips, a.svc.current) {
		return a.svc.Pool // under another name, the request would seem to have changed
	}
	p := a.pools.of(ips[0])
	if p == nil || slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !p.all.Contains(ip) }) {
		return ""
	}
	return p.Name
}

func sameSet(a, b []netip.Addr) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(ip netip.Addr) bool { return !slices.Contains(b, ip) })
}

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
		a.record("claimed", ip)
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
	case isFree && !p.state.GetPaused() && a.wouldExceedLimit(p, a.svc.cluster, 0, ip): // a pause is for recording all that is in use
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

// record stores the Service's use of an address, or brings it up to date.
func (a assigner) record(action string, ip netip.Addr) {
	old := a.at(ip).useBy(a.svc.user)
	next := a.svc.useOf(ip, old)
	switch {
	case old == nil:
		a.edit(ip, func(row *stored.Address) { row.Uses = append(row.Uses, next) })
		item := a.log(action, ip, a.svc.cluster, "", a.svc.service)
		if !a.at(ip).isOwner(next) {
			item.Action = "contested"
		}
	case !proto.Equal(old, next):
		a.edit(ip, func(row *stored.Address) { row.Uses[slices.IndexFunc(row.Uses, a.svc.is)] = next })
	}
}
