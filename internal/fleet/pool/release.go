package pool

import (
	"cmp"
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Release takes members out of the pool's size: all of them, or none. It sends no command.
func (s Service) Release(ctx context.Context, caller auth.Caller, req *musterv1.ReleasePoolMembersRequest) (*musterv1.ReleasePoolMembersResponse, error) {
	if err := checkMayScale(caller); err != nil {
		return nil, err
	}
	if count := len(req.Drained) + len(req.Abandoned); count > maxAtOnce {
		return nil, refusal.New(refusal.Invalid, "%d members are too many; release at most %d in one call", count, maxAtOnce)
	}
	for _, seen := range req.Drained {
		if err := checkObservation(seen); err != nil {
			return nil, err
		}
	}
	return update(ctx, s, caller, req.Ref, false, func(g *group) (*musterv1.ReleasePoolMembersResponse, error) {
		for _, seen := range req.Drained {
			m, err := g.member(seen.Id)
			if err != nil {
				return nil, err
			}
			if why := g.release(m, seen); why != "" {
				return nil, refusal.New(refusal.WrongState, "%s is not switched off: %s", m.Name, why)
			}
		}
		for _, id := range req.Abandoned {
			if m := g.find(id); m != nil {
				g.abandon(m)
			}
		}
		return new(musterv1.ReleasePoolMembersResponse), nil
	})
}

// release makes a member stop, or says why not. In a paused pool the member waits
// there, because the autoscaler answers a refusal by draining the Node again.
func (g *group) release(m *member, seen *musterv1.Observation) string {
	node := seen.Node
	switch {
	case m.state() == stopping && node.GetUid() == m.row.GetNode().GetUid():
		return ""
	case m.state() != serving:
		return "it is not serving"
	case node == nil || !seen.JustRead:
		return "the shim has not just read its Node"
	case seen.Etag != m.Etag:
		return "its record has just changed"
	case node.AutoscalerTaint == nil:
		return "its Node lacks the autoscaler's taint, so it has not been drained"
	case node.Uid != m.row.GetNode().GetUid():
		return "that Node is not the one with which it has been serving"
	}
	// The caller may be a replica that cannot see a second Node, so what the leader has noted counts too.
	why := cmp.Or(g.whyNodeForbidsStop(m, node), g.whyNotStoppable(m), whyMayRunUnseen(node.Ready, m.progress().GetFoundOff()))
	if why != "" {
		return why
	}
	m.enter(stopping, g.now).AutoscalerTaint = node.GetAutoscalerTaint()
	return ""
}

// abandon stops counting a member that the autoscaler has waited for in vain. Nothing has been drained, and
// the autoscaler may be going by a list that is minutes old. So the machine is left as it is.
func (g *group) abandon(m *member) {
	switch {
	case m.state() == starting && m.command() == nil:
		m.enter(spare, g.now)
	case m.state() == starting:
		m.enter(failed, g.now).Problem = "the autoscaler has stopped waiting for its Node; the machine is left on"
		g.edit().Failures++
	case m.state() == serving && m.row.GetNode() == nil:
		problem := cmp.Or(m.progress().GetProblem(), "it has lost its Node")
		m.enter(failed, g.now).Problem = problem
	case m.progress().GetStillCounted():
		m.editProgress().StillCounted = false
	}
}
