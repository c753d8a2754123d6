package autoscaler

import (
	"cmp"
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// keepAnnotation tells the autoscaler to keep a Node. Refusing to release it would not do: the autoscaler would drain it
// again at each scan.
const keepAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// syncNode shows on a Node what its member's state means for it.
func (c *Controller) syncNode(ctx context.Context, name string) error {
	node := c.CachedNode(name)
	if node == nil {
		c.events.Delete(name)
		return nil
	}
	m := c.listing.Load().memberOf(node)
	node, err := c.syncStoppingTaint(ctx, node, m)
	if err != nil {
		return err
	}
	return errors.Join(c.annotate(ctx, node, m), c.reportFailure(ctx, node, m))
}

// annotate takes back only an annotation that it has set itself. m is nil for a Node that is in no pool.
// It also writes to a member's Node outside nodeSelector, which the autoscaler would otherwise drain in vain.
func (c *Controller) annotate(ctx context.Context, node *v1.Node, m *member) error {
	lastReason, isOurs := node.Annotations[nodekeys.ScaleDownAnnotation]
	isKept := node.Annotations[keepAnnotation] == "true"
	var annotations controller.Patch
	switch {
	case isKept && !isOurs:
		return nil
	case m != nil && m.ScaleDownDisabled:
		reason := cmp.Or(m.Status.GetProblem(), "see muster pool get "+m.pool.Name)
		if isKept && reason == lastReason {
			return nil
		}
		annotations = controller.Patch{keepAnnotation: "true", nodekeys.ScaleDownAnnotation: reason}
	case isOurs:
		annotations = controller.Patch{keepAnnotation: nil, nodekeys.ScaleDownAnnotation: nil}
	default:
		return nil
	}
	_, err := c.PatchNode(ctx, node, controller.Patch{"metadata": controller.Patch{"annotations": annotations}})
	return err
}

func (c *Controller) reportFailure(ctx context.Context, node *v1.Node, m *member) error {
	if m == nil || m.Status.GetState() != musterv1.PoolStatus_FAILED {
		c.events.Delete(node.Name)
		return nil
	}
	posted, _ := c.events.LoadOrStore(node.Name, new(controller.PostedEvents))
	c.nodes.AddAfter(node.Name, controller.RecheckInterval)
	return c.EnsureEvents(ctx, node, posted.(*controller.PostedEvents), nodeplan.Noticef(nodeplan.ReasonPoolMemberFailed,
		"%s has failed in the pool %s, and is left as it is: %s", m.Name, m.pool.Name, m.Status.Problem))
}
