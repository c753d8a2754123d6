package pool

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func checkMayScale(caller auth.Caller) error {
	if caller.MayScale {
		return nil
	}
	return refusal.New(refusal.Forbidden, "%s may not scale machine pools; "+
		"give the shim one from muster token create --role ccm --cluster NAME --scale", caller.Describe())
}

// Scale chooses spares to start, or takes back starts for which no command has been sent.
func (s Service) Scale(ctx context.Context, caller auth.Caller, req *musterv1.ScaleMachinePoolRequest) (*musterv1.ScaleMachinePoolResponse, error) {
	if err := checkMayScale(caller); err != nil {
		return nil, err
	}
	return update(ctx, s, caller, req.Ref, false, func(g *group) (*musterv1.ScaleMachinePoolResponse, error) {
		if req.Delta > 0 {
			return new(musterv1.ScaleMachinePoolResponse), g.grow(int(req.Delta))
		}
		g.takeBack(min(-int(req.Delta), maxAtOnce))
		return new(musterv1.ScaleMachinePoolResponse), nil
	})
}

func (g *group) grow(count int) error {
	spares := g.usableSpares(maxAtOnce)
	if count <= g.room(len(spares)) {
		g.choose(spares[:count])
		return nil
	}
	why := g.whyNoStarts()
	switch {
	case why != "":
	case count > maxAtOnce:
		why = fmt.Sprintf("one call may start at most %d", maxAtOnce)
	case count > len(spares):
		why = fmt.Sprintf("only %d of its spares are usable; muster pool get %s says why", len(spares), g.pool.Name)
	default:
		why = fmt.Sprintf("it has %d on, and its maxSize is %d", g.size(), g.pool.GetMaxSize())
	}
	return refusal.New(refusal.WrongState, "the pool %s cannot start %d more: %s", g.pool.Name, count, why)
}

// choose makes spares wait for their turns to be switched on.
func (g *group) choose(spares []*member) {
	turn, interval := g.now, g.pool.StartInterval.AsDuration()
	if unsent := g.unsentStarts(); len(unsent) > 0 {
		if after := unsent[0].progress().GetTurnTime().AsTime().Add(interval); after.After(turn) {
			turn = after
		}
	}
	for _, m := range spares {
		m.enter(starting, g.now).TurnTime = timestamppb.New(turn)
		turn = turn.Add(interval)
	}
}

// unsentStarts returns the starting members for which no command has been sent, the one with the latest turn first.
func (g *group) unsentStarts() []*member {
	unsent := g.where(func(m *member) bool { return m.state() == starting && m.command() == nil })
	slices.SortStableFunc(unsent, func(a, b *member) int {
		return b.progress().GetTurnTime().AsTime().Compare(a.progress().GetTurnTime().AsTime())
	})
	return unsent
}

// takeBack never touches a machine that is on. From 1.36 the autoscaler takes back the whole
// of a scale-up that has timed out, and counts the machines that did come up.
func (g *group) takeBack(count int) {
	unsent := g.unsentStarts()
	for _, m := range unsent[:min(count, len(unsent))] {
		m.enter(spare, g.now)
	}
}
