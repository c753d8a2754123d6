package nodesync

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

// Thousands of machines may share a key, such as a placeholder UUID. During an import of them,
// their Nodes are synced once per changedKeysInterval, and not once per record.
const changedKeysInterval = 200 * time.Millisecond

// followInventory queues the Nodes that each change of a record may concern. It
// keeps only match keys from the watch: each sync asks the daemon again.
func (c *Controller) followInventory(ctx context.Context, logNextFailure func()) error {
	defer metrics.InventoryConnected.Set(0)
	stream, err := c.Daemon.WatchInstances(ctx, &musterv1.WatchInstancesRequest{Cluster: c.Planner.Cluster})
	if err != nil {
		return err
	}
	tracker := nodeplan.KeyTracker{}
	for first := true; ; first = false {
		event, err := stream.Recv()
		if err != nil {
			return err
		}
		if first {
			c.OnConnect()
		}
		switch {
		case event.Type == musterv1.WatchInstancesResponse_SYNCED:
			klog.InfoS("Following the inventory", "cluster", c.Planner.Cluster)
			logNextFailure()
			metrics.InventoryConnected.Set(1)
			c.queueAll()
		case event.Type == musterv1.WatchInstancesResponse_CURRENT:
			tracker.Observe(event)
		case event.Instance != nil:
			c.recordChanged(event, tracker)
		}
	}
}

func (c *Controller) recordChanged(event *musterv1.WatchInstancesResponse, tracker nodeplan.KeyTracker) {
	keys, complete := tracker.Observe(event)
	if !complete {
		c.queueAll()
		return
	}
	c.queueClaimants(keys)
	if c.CachedNode(event.Instance.Name) != nil {
		c.queue.Add(event.Instance.Name) // a Node with the record's name is queued at once
	}
	c.changedKeys.Add(keys...)
}

func (c *Controller) matchKeys(node *v1.Node) []string {
	if !c.Planner.DependsOnInventory(node) {
		return nil
	}
	return nodeplan.MatchKeys(c.Planner.ResolveRequest(node))
}

// queueNodesWithChangedKeys waits until records have changed. It then queues each Node that shares a match key with them.
func (c *Controller) queueNodesWithChangedKeys(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-c.changedKeys.Wake:
	}
	nodes := map[string]*v1.Node{}
	for key := range c.changedKeys.Take() {
		for _, node := range c.nodesWithKey(key) {
			nodes[node.Name] = node
		}
	}
	for name, node := range nodes {
		if !c.dependsOnlyOnProviderID(node) {
			c.queue.Add(name)
		}
	}
}

// dependsOnlyOnProviderID reports whether a Node's plan cannot be changed by a record that only shares its
// name, UUID or IP. Such a record does matter to a Frozen Node, because it may confirm the Node's new record.
func (c *Controller) dependsOnlyOnProviderID(node *v1.Node) bool {
	outcome := c.states.get(node).Outcome
	return node.Spec.ProviderID != "" && (outcome == nodeplan.Managed || outcome == nodeplan.Foreign)
}

func (c *Controller) queueAll() { c.queue.AddAll(c.NodeInformer.GetStore().ListKeys()) }

func (c *Controller) queueClaimants(keys []string) {
	for _, key := range keys {
		for _, node := range c.Claimants(key) {
			if c.Planner.DependsOnInventory(node) {
				c.queue.Add(node.Name)
			}
		}
	}
}
