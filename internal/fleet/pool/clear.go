package pool

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Clear makes a failed member a spare again, if its BMC says that it is off.
func (s Service) Clear(ctx context.Context, caller auth.Caller, req *musterv1.ClearPoolMemberRequest) (*musterv1.PoolMember, error) {
	snapshot, r, err := inventory.Lookup(ctx, s.Ledger, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	before := newMember(r, memberStates.Get(snapshot, r.Id))
	switch before.state() {
	case failed:
	case unclassified:
		return nil, refusal.New(refusal.WrongState, "%s has no state in a pool, so there is nothing to clear", r.Name)
	default:
		return nil, refusal.New(refusal.WrongState, "%s is %s, and only a failed member can be cleared",
			r.Name, strings.ToLower(before.state().String()))
	}
	if err := s.guard(snapshot, caller).CheckRecord(r.Instance); err != nil {
		return nil, refusal.New(refusal.WrongState, "%s cannot be cleared: %v", r.Name, err)
	}
	answer := s.askBMC(ctx, caller, r)
	defer answer.close()

	return update(ctx, s, caller, r.Pool, req.ValidateOnly, func(g *group) (*musterv1.PoolMember, error) {
		m, err := g.member(r.Id)
		if err != nil {
			return nil, err
		}
		if m.Etag != r.Etag || !proto.Equal(m.row, before.row) {
			return nil, refusal.New(refusal.Stale, "%s has just changed; check it, and try again", m.Name)
		}
		switch reading := g.verify(m, answer); {
		case reading.problem != "":
			return nil, refusal.New(refusal.WrongState, "%s cannot be cleared: %s", m.Name, reading.problem)
		case !reading.isOff() && m.row.GetNode() != nil:
			return nil, refusal.New(refusal.WrongState, "%[1]s is not off; when you have looked at it, and its Node has no work, "+
				"run muster power %[1]s --off --force, then kubectl delete node %[2]s, and clear it again", m.Name, m.row.Node.Name)
		case !reading.isOff():
			return nil, refusal.New(refusal.WrongState,
				"%[1]s is not off; when you have looked at it, run muster power %[1]s --off, and clear it again", m.Name)
		}
		m.enter(spare, g.now)
		g.edit().Failures = 0
		g.tx.Log(m.Mention("cleared"))
		return g.describeMember(m), nil
	})
}
