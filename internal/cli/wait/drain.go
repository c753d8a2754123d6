package wait

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file waits for a Node's pods to go.

// UntilDrained is muster wait --for drained, for a command that has printed its own result.
func UntilDrained(ctx context.Context, s *session.Session, machines []*musterv1.Instance, timeout time.Duration) error {
	w := &waiter{Session: s, state: "drained", condition: conditions["drained"], isSilent: s.ForPrograms()}
	return w.await(ctx, machines, timeout)
}

// UntilOutOfService waits for the taint that follows a fence.
func UntilOutOfService(ctx context.Context, s *session.Session, in *musterv1.Instance, timeout time.Duration) error {
	w := &waiter{Session: s, state: "out of service", condition: outOfService, isSilent: s.ForPrograms()}
	if err := w.await(ctx, []*musterv1.Instance{in}, timeout); err != nil {
		return fmt.Errorf("%w; muster describe %s shows whether the fence still holds", err, in.Name)
	}
	return nil
}

func drained(_, now *musterv1.Instance) finding {
	drain := now.Node.GetDrain()
	switch node := now.GetNodeStatus(); {
	case node == "none" || drain.GetDrained():
		return finding{verdict: reached}
	case node == "unknown":
		return finding{notYet, "has an unknown Node, because a cluster is silent"}
	case node == "notReady":
		return finding{unreachable, "has a Node that is not Ready, so its pods cannot end; in maintenance it may be switched off as it is"}
	case drain == nil && now.Maintenance == nil:
		return finding{unreachable, "is not in maintenance; run muster maintenance start " + now.Name + " --drain"}
	case drain == nil && now.Maintenance.Drain == nil:
		return finding{notYet, "has no report of its pods; for that, its shim needs drain: {enabled: true}"}
	case drain == nil:
		return finding{notYet, "waits for its shim to cordon the Node"}
	case drain.NeedsPermission && now.Maintenance.GetDrain() != nil && hasShimSeen(now):
		return finding{unreachable, "cannot be drained: " + drain.Message}
	default:
		return finding{notYet, "has " + fields.PodsLeft(drain)}
	}
}

// hasShimSeen guards against a report from before the drain was given a permission. A report that stays the same is not
// sent again, so after a while it counts too.
func hasShimSeen(in *musterv1.Instance) bool {
	changed := in.UpdateTime.AsTime()
	return in.Node.ObserveTime.AsTime().After(changed) || time.Since(changed) > 15*time.Second
}

func outOfService(ctx context.Context, s *session.Session, first *musterv1.Instance) (finding, error) {
	list, err := s.ListNodes(ctx, &musterv1.ListNodesRequest{Instance: first.Id})
	if err != nil {
		return finding{}, err
	}
	for _, n := range list.Nodes {
		switch {
		case n.Name != first.Node.GetName():
		case n.Ready:
			return finding{unreachable, "has a Ready Node again, which ends the fence"}, nil
		case n.GetOutOfService():
			return finding{verdict: reached}, nil
		case n.Reason == string(nodeplan.ReasonFenceHeld):
			return finding{notYet, "is held back: " + n.Message}, nil
		default:
			return whyNoTaintYet(ctx, s, first.Id)
		}
	}
	return finding{verdict: reached}, nil // a Node that has been deleted holds no pods
}

func whyNoTaintYet(ctx context.Context, s *session.Session, id string) (finding, error) {
	now, err := s.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: id})
	if err != nil {
		return finding{}, err
	}
	if why := fields.WhyFenceIsHeld(now.Node, now.Power); why != "" {
		return finding{notYet, "is held back: " + why}, nil
	}
	return finding{notYet, "waits for its shim to set the out-of-service taint"}, nil
}
