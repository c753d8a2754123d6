package nodesync

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster-ccm/muster/shim/internal/controller"
)

// firstConflictRecheck doubles each time, up to controller.RecheckInterval.
const firstConflictRecheck = 500 * time.Millisecond

// conflicts knows which Nodes wait because another Node holds their machine. They are looked at
// again as soon as that Node changes or goes. They are also polled, less and less often, because
// a reservation whose write failed ends without any such change.
type conflicts struct {
	backoff workqueue.TypedRateLimiter[string]

	mu       sync.Mutex
	holderOf map[string]string           // by the name of the waiting Node
	waiters  map[string]sets.Set[string] // by the name of the holder
}

func newConflicts() *conflicts {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstConflictRecheck, controller.RecheckInterval)
	return &conflicts{backoff: backoff, holderOf: map[string]string{}, waiters: map[string]sets.Set[string]{}}
}

// wait records that a Node waits for another, and returns how soon to look at it again in any case.
func (c *conflicts) wait(name, holder string) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holderOf[name] != holder {
		c.forgetLocked(name)
		c.holderOf[name] = holder
		c.waiters[holder] = c.waiters[holder].Union(sets.New(name))
	}
	return c.backoff.When(name)
}

// waitingFor returns the names of the Nodes that wait for this one.
func (c *conflicts) waitingFor(holder string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return sets.List(c.waiters[holder])
}

// forget is for a Node that no longer waits.
func (c *conflicts) forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetLocked(name)
}

func (c *conflicts) forgetLocked(name string) {
	holder := c.holderOf[name]
	delete(c.holderOf, name)
	delete(c.waiters[holder], name)
	if len(c.waiters[holder]) == 0 {
		delete(c.waiters, holder)
	}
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
