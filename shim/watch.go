package shim

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	watchRetry = 250 * time.Millisecond
	// Any change may let any waiting Node match. An import of thousands asks about
	// them once in this time, and not once for each record.
	sweepInterval = 200 * time.Millisecond
)

// followInventory queues the Nodes that each change of a record may concern. It
// keeps nothing from the watch: a Node's sync asks afresh.
func (c *nodeController) followInventory(ctx context.Context) {
	sweep := make(chan struct{}, 1)
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		select {
		case <-sweep:
			c.queueClaimants(unbound)
		case <-ctx.Done():
		}
	}, sweepInterval)

	var complained time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := c.watch(ctx, sweep, func() {
			klog.InfoS("Following the inventory", "cluster", c.planner.Cluster)
			inventoryConnected.Set(1)
			complained = time.Time{}
		})
		inventoryConnected.Set(0)
		if time.Since(complained) > time.Minute && ctx.Err() == nil {
			klog.ErrorS(err, "Cannot follow the inventory; no Node is changed or deleted meanwhile")
			complained = time.Now()
		}
	}, watchRetry)
}

func (c *nodeController) watch(ctx context.Context, sweep chan<- struct{}, synced func()) error {
	stream, err := c.daemon.WatchInstances(ctx, &musterv1.WatchInstancesRequest{Cluster: c.planner.Cluster})
	if err != nil {
		return err
	}
	for {
		event, err := stream.Recv()
		switch {
		case err != nil:
			return err
		case event.Type == musterv1.WatchInstancesResponse_CURRENT:
		case event.Type == musterv1.WatchInstancesResponse_SYNCED:
			synced()
			for _, name := range c.informer.GetStore().ListKeys() {
				c.queue.Add(name)
			}
		case event.Instance != nil:
			c.queueClaimants(nodeplan.ClaimsOn(event.Instance)...)
			if _, err := c.lister.Get(event.Instance.Name); err == nil {
				c.queue.Add(event.Instance.Name) // the likeliest to be waiting goes ahead of the sweep
			}
			select {
			case sweep <- struct{}{}:
			default:
			}
		}
	}
}

func (c *nodeController) queueClaimants(keys ...string) {
	for _, key := range keys {
		for _, node := range c.claims.cached(key) {
			if c.planner.Concerns(node) {
				c.queue.Add(node.Name)
			}
		}
	}
}
