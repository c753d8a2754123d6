package drain

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const watchRetry = 250 * time.Millisecond

// followChecks queues the Nodes that the daemon is about to act on, until ctx ends.
func (c *Controller) followChecks(ctx context.Context) {
	logLimit := rate.Sometimes{Interval: time.Minute}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := c.watchChecks(ctx)
		if ctx.Err() == nil {
			logLimit.Do(func() {
				klog.ErrorS(err, "Cannot follow the daemon's checks, so it cannot confirm that a Node is drained")
			})
		}
	}, watchRetry)
}

func (c *Controller) watchChecks(ctx context.Context) error {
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
	cordon := c.cordons.of(node)
	if cordon == nil {
		return nil
	}
	found := newLook(cordon)
	found.err = c.readPods(ctx, found, node, "")
	if !c.cordons.publish(cordon, found, id) {
		c.checkQueue.Add(name)
	}
	c.queue.Add(name)
	return nil
}
