package drain

import (
	"context"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// watchChecks queues the Nodes that the daemon is about to act on.
func (c *Controller) watchChecks(ctx context.Context, _ func()) error {
	stream, err := c.Daemon.WatchDrainChecks(ctx, &musterv1.WatchDrainChecksRequest{Cluster: c.Planner.Cluster})
	if err != nil {
		return err
	}
	for {
		latest, err := stream.Recv()
		if err != nil {
			return err
		}
		before := c.checks.Swap(latest).GetChecks()
		for name, id := range latest.Checks {
			if id != before[name] {
				c.checkQueue.Add(name)
			}
		}
	}
}

// answerCheck answers a Node's open check, if it has one, from reads that begin after the check has arrived.
// A Node that is not cordoned gets no answer, and is queued again when it changes.
func (c *Controller) answerCheck(ctx context.Context, name string) error {
	id, cached := c.checks.Load().GetChecks()[name], c.CachedNode(name)
	if id == "" || cached == nil || !c.Planner.Selects(cached) || c.Status(cached).GetCheck() == id {
		return nil
	}
	node, err := c.readNode(ctx, name)
	if err != nil {
		return err
	}
	cordon := c.cordons.getOrStart(node)
	if cordon == nil {
		return nil
	}
	found := newInspection(cordon)
	found.err = c.readPods(ctx, found, node, "")
	if !c.cordons.publish(cordon, found, id) {
		c.checkQueue.Add(name)
	}
	c.queue.Add(name)
	return nil
}
