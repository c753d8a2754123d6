package pool

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/power"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// claimLength is how long a command belongs to the replica that has claimed it.
	claimLength = 15 * time.Second
	// observationLife is how long after a call has arrived it may still send a command. A slow BMC or store
	// must not let a command rest on an old view of the Node.
	observationLife = 30 * time.Second
)

// An advance is one call of Advance.
type advance struct {
	Service
	caller auth.Caller
	req    *musterv1.AdvancePoolMemberRequest
}

// A decision is what one commit has made of a step.
type decision struct {
	outcome
	// after is the member as that commit has left it.
	after    *member
	response *musterv1.AdvancePoolMemberResponse
}

// Advance does a member's next step. It decides in a commit, asks the BMC if that is needed, decides again with the
// answer, and then sends the command that this second commit has claimed, over the connection that gave the answer.
func (s Service) Advance(ctx context.Context, caller auth.Caller, req *musterv1.AdvancePoolMemberRequest) (*musterv1.AdvancePoolMemberResponse, error) {
	if err := checkMayScale(caller); err != nil {
		return nil, err
	}
	if err := checkObservation(req.Observation); err != nil {
		return nil, err
	}
	fresh, cancel := context.WithTimeout(ctx, observationLife)
	defer cancel()
	caller.Automatic, caller.Reason = true, "the autoscaler has resized the pool "+req.Ref
	a := advance{s, caller, req}

	first, err := a.decide(ctx, nil, nil)
	if err != nil || !first.needsBMC {
		return first.response, err
	}
	answer := s.askBMC(ctx, caller, first.after.Record)
	defer answer.close()

	claimed, endClaim := context.WithTimeout(fresh, claimLength)
	defer endClaim()
	second, err := a.decide(ctx, first.after, answer)
	if err != nil || second.send == 0 {
		return second.response, err
	}
	sendErr := answer.connection.Send(claimed, second.send)
	return a.conclude(ctx, second, sendErr)
}

// decide commits a step. The BMC's answer counts only if the member is still as it was when the BMC was asked.
func (a advance) decide(ctx context.Context, asked *member, answer *answer) (decision, error) {
	return a.commit(ctx, func(g *group, m *member) outcome {
		st := &step{group: g, m: m, seen: a.req.Observation, node: a.req.Observation.Node}
		if asked != nil && proto.Equal(asked.row, m.row) {
			st.answer = answer
		}
		st.run()
		return st.outcome
	})
}

// conclude stores what the BMC said to a command, even if the shim has hung up.
func (a advance) conclude(ctx context.Context, sent decision, sendErr error) (*musterv1.AdvancePoolMemberResponse, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), claimLength)
	defer cancel()
	last, err := a.commit(ctx, func(g *group, m *member) outcome {
		power.Release(g.tx, m.Id, sent.claimed, g.now, sendErr)
		switch {
		case !proto.Equal(m.command(), sent.after.command()):
		case sendErr == nil:
			m.editProgress().Command.Answered = true
		case errors.Is(sendErr, bmc.ErrBusy), errors.Is(sendErr, bmc.ErrUnanswered): // it is sent again when the claim ends
			m.editProgress().Problem = power.OfBMC(sendErr).Error()
		case sent.send == bmc.On:
			g.failStart(m, power.OfBMC(sendErr).Error())
		default:
			m.editProgress().Command.Answered = true
			m.editProgress().Problem = power.OfBMC(sendErr).Error()
		}
		return outcome{retryAfter: shortestRetry}
	})
	return last.response, err
}

func (a advance) commit(ctx context.Context, change func(*group, *member) outcome) (decision, error) {
	return update(ctx, a.Service, a.caller, a.req.Ref, false, func(g *group) (decision, error) {
		m, err := g.member(a.req.Observation.Id)
		if err != nil {
			return decision{}, err
		}
		result := change(g, m)
		response := &musterv1.AdvancePoolMemberResponse{Member: g.describeMember(m), DeleteNode: result.deleteNode}
		if result.retryAfter > 0 {
			response.RetryAfter = durationpb.New(result.retryAfter)
		}
		return decision{result, m, response}, nil
	})
}
