package failover

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// FenceHeld returns why the Node of a fenced machine does not get the out-of-service taint, or nil.
func (c *Controller) FenceHeld(node *v1.Node) *nodeplan.Notice {
	if o := c.outageOf(node); o != nil && c.needsPowerCheck(node) {
		return o.fenceHeld.Load()
	}
	return nil
}

func (c *Controller) setFenceHeld(node *v1.Node, o *outage, held *nodeplan.Notice) {
	before := o.fenceHeld.Swap(held)
	if before != held {
		c.OnFenceHeld(node.Name)
	}
}

// fence takes a fenced machine's Node out of service once its kubelet is silent. It returns a notice if the kubelet
// is alive, or if its Lease cannot be read.
func (c *Controller) fence(
	ctx context.Context, node *v1.Node, in *musterv1.Instance, fence *musterv1.Fence, o *outage,
) (held *nodeplan.Notice, _ error) {
	kubelet, err := c.checkKubelet(ctx, node, &o.heartbeat)
	switch {
	case err != nil:
		return new(nodeplan.Noticef(nodeplan.ReasonFenceHeld,
			"%s is fenced, but the shim cannot read its kubelet's Lease; the log of muster-ccm has the details", in.Name)), err
	case kubelet == kubeletAlive:
		return new(nodeplan.Noticef(nodeplan.ReasonFenceHeld,
			"%s is fenced, but its kubelet still renews its Lease, so the machine runs; switch it off, or withdraw the fence",
			in.Name)), nil
	case kubelet == kubeletSilent:
		return nil, c.takeOutOfService(ctx, node, fmt.Sprintf("%s has fenced %s (%s)", fence.Actor, in.Name, fence.Reason))
	default:
		return nil, nil
	}
}
