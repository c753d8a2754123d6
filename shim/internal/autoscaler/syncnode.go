package autoscaler

import (
	"cmp"
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// syncNode shows on a Node what its member's state means for it.
func (c *Controller) syncNode(ctx context.Context, name string) error {
	node := c.CachedNode(name)
	if node == nil {
		c.events.Delete(name)
		return nil
	}
	snap := c.snapshot.Load()
	m := snap.memberOf(node)
	if m == nil && snap.skipped != nil { // it may be in a pool that is left out, and need its taint
		return nil //nolint:nilerr // that is the snapshot's error, and not this Node's
	}
	node, err := c.syncStoppingTaint(ctx, node, m)
	if err != nil {
		return err
	}
	return errors.Join(c.annotate(ctx, node, m), c.reportFailure(ctx, node, m))
}

// annotate tells people why the autoscaler may not remove a Node. m is nil for a Node that is in no pool.
func (c *Controller) annotate(ctx context.Context, node *v1.Node, m *member) error {
	reason, annotations := "", controller.Patch{nodekeys.ScaleDownAnnotation: nil}
	if m != nil && m.isKept() {
		reason = cmp.Or(m.Status.GetProblem(), "see muster pool get "+m.pool.Name)
		annotations[nodekeys.ScaleDownAnnotation] = reason
	}
	if node.Annotations[nodekeys.ScaleDownAnnotation] == reason {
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

// The autoscaler may remove its taint at any moment: when a call of its has timed out, or, in its older versions, when
// it restarts. What follows keeps pods off a machine that is about to shut down all the same.

// findTaint returns a Node's NoSchedule taint with a key, or nil.
func findTaint(node *v1.Node, key string) *v1.Taint {
	i := slices.IndexFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key && t.Effect == v1.TaintEffectNoSchedule })
	if i < 0 {
		return nil
	}
	return &node.Spec.Taints[i]
}

// syncStoppingTaint gives a drained Node muster's own taint for as long as its member is stopping.
// m is nil for a Node that is in no pool. It returns the Node as it is afterwards.
func (c *Controller) syncStoppingTaint(ctx context.Context, node *v1.Node, m *member) (*v1.Node, error) {
	isStopping := m != nil && m.Status.GetState() == musterv1.PoolStatus_STOPPING
	hasTaint := findTaint(node, nodekeys.StoppingTaint) != nil
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t v1.Taint) bool { return t.Key == nodekeys.StoppingTaint })
	switch {
	case isStopping && !hasTaint && findTaint(node, toBeDeletedTaint) != nil:
		taints = append(taints, v1.Taint{Key: nodekeys.StoppingTaint, Effect: v1.TaintEffectNoSchedule})
	case isStopping || !hasTaint:
		return node, nil
	}
	return c.PatchNode(ctx, node, controller.Patch{"spec": controller.Patch{"taints": taints}})
}

// untilDrainEnds returns a context that ends if a member's Node loses the autoscaler's taint.
// The daemon sends no command in a call that has been cancelled.
func (c *Controller) untilDrainEnds(ctx context.Context, id string) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	c.cancelFuncs.Store(id, cancel)
	return ctx, func() {
		c.cancelFuncs.Delete(id)
		cancel()
	}
}

func (c *Controller) cancelIfDrainEnded(before, after *v1.Node) {
	was, is, snap := findTaint(before, toBeDeletedTaint), findTaint(after, toBeDeletedTaint), c.snapshot.Load()
	if was == nil || snap == nil || is != nil && is.Value == was.Value && before.UID == after.UID {
		return
	}
	if m := snap.memberOf(before); m != nil {
		if cancel, found := c.cancelFuncs.Load(m.Id); found {
			cancel.(context.CancelFunc)()
		}
	}
}
