package nodesync

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster-ccm/muster/shim/internal/controller"
)

// firstConflictRecheck doubles each time, up to controller.RecheckInterval.
const firstConflictRecheck = 500 * time.Millisecond

// conflicts knows which Nodes wait because another Node holds their machine. They are looked at
// again as soon as that Node changes or goes. They are also polled, less and less often, because
// a reservation whose write failed ends without any such change.
//
// It is safe for concurrent use, as long as only a Node's own sync calls wait and forget for it.
type conflicts struct {
	backoff workqueue.TypedRateLimiter[string]
	holders cache.ThreadSafeStore // the name of the holder, by the name of the waiting Node
}

const holderIndex = "holder"

func newConflicts() *conflicts {
	byHolder := func(holder any) ([]string, error) { return []string{holder.(string)}, nil }
	return &conflicts{
		backoff: workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstConflictRecheck, controller.RecheckInterval),
		holders: cache.NewThreadSafeStore(cache.Indexers{holderIndex: byHolder}, cache.Indices{}),
	}
}

// wait records that a Node waits for another, and returns how soon to look at it again in any case.
func (c *conflicts) wait(name, holder string) time.Duration {
	if last, _ := c.holders.Get(name); last != holder {
		c.holders.Update(name, holder)
		c.backoff.Forget(name)
	}
	return c.backoff.When(name)
}

// waitingFor returns the names of the Nodes that wait for this one.
func (c *conflicts) waitingFor(holder string) []string {
	names, _ := c.holders.IndexKeys(holderIndex, holder) // it fails only for an unknown index
	return names
}

// forget is for a Node that no longer waits.
func (c *conflicts) forget(name string) {
	c.holders.Delete(name)
	c.backoff.Forget(name)
}

// trackConflict records which Node, if any, holds the machine that this one matches.
func (c *Controller) trackConflict(node, holder *v1.Node) {
	if holder == nil {
		c.conflicts.forget(node.Name)
		return
	}
	c.queue.AddAfter(node.Name, c.conflicts.wait(node.Name, holder.Name))
	if !c.claims.isCurrent(holder) { // the holder changed before the wait was recorded, so its change did not queue this Node
		c.queue.Add(node.Name)
	}
}
