package shim

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const watchRetry = 250 * time.Millisecond

// followInventory queues the Nodes that each change of a record may concern. It
// keeps only match keys from the watch: a Node's sync asks afresh.
func (c *nodeController) followInventory(ctx context.Context) {
	go c.sweeper.run(ctx, func(node *v1.Node) {
		if !c.dependsOnlyOnProviderID(node) {
			c.queue.Add(node.Name)
		}
	})

	var complained time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := c.watch(ctx, func() {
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

func (c *nodeController) watch(ctx context.Context, synced func()) error {
	stream, err := c.daemon.WatchInstances(ctx, &musterv1.WatchInstancesRequest{Cluster: c.planner.Cluster})
	if err != nil {
		return err
	}
	tracker := nodeplan.KeyTracker{}
	for {
		event, err := stream.Recv()
		switch {
		case err != nil:
			return err
		case event.Type == musterv1.WatchInstancesResponse_SYNCED:
			synced()
			c.queueAll()
		case event.Type == musterv1.WatchInstancesResponse_CURRENT:
			tracker.Observe(event)
		case event.Instance != nil:
			c.recordChanged(event, tracker)
		}
	}
}

func (c *nodeController) recordChanged(event *musterv1.WatchInstancesResponse, tracker nodeplan.KeyTracker) {
	keys, complete := tracker.Observe(event)
	if !complete {
		c.queueAll()
		return
	}
	c.queueClaimants(keys...)
	if _, err := c.lister.Get(event.Instance.Name); err == nil {
		c.queue.Add(event.Instance.Name) // the likeliest to be waiting goes ahead of the sweep
	}
	c.sweeper.add(keys)
}

// dependsOnlyOnProviderID reports whether records that merely share a Node's name, UUID or IP
// mean nothing to it. They do matter to a Frozen Node, since they may confirm its new record.
func (c *nodeController) dependsOnlyOnProviderID(node *v1.Node) bool {
	outcome := c.states.get(node).outcome
	return node.Spec.ProviderID != "" && (outcome == nodeplan.Managed || outcome == nodeplan.Foreign)
}

func (c *nodeController) queueAll() {
	for _, name := range c.informer.GetStore().ListKeys() {
		c.queue.Add(name)
	}
}

func (c *nodeController) queueClaimants(keys ...string) {
	for _, key := range keys {
		for _, node := range c.claims.cached(key) {
			if c.planner.DependsOnInventory(node) {
				c.queue.Add(node.Name)
			}
		}
	}
}
