package nodesync

import (
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// claims knows which Nodes follow a record, or are about to. It keeps two Nodes from getting the same machine.
//
// The cache shows a claim only some time after it was written. Until then the Node has a reservation, which counts for
// as long as the cache shows the version of the Node that the plan was made for. The write is conditional on that
// version. So once the cache has a later one, either it shows the write or the write can never succeed.
type claims struct {
	*controller.Env

	mu           sync.Mutex
	reservations map[string]reservation // by Node name
	reservedBy   map[string][]string    // Node names, by claim key
}

type reservation struct {
	planned *v1.Node
	keys    []string
}

func newClaims(env *controller.Env) *claims {
	return &claims{Env: env, reservations: map[string]reservation{}, reservedBy: map[string][]string{}}
}

// isCurrent reports whether the cache still has this version of a Node.
func (c *claims) isCurrent(node *v1.Node) bool {
	cached := c.CachedNode(node.Name)
	return cached != nil && cached.ResourceVersion == node.ResourceVersion
}

// claimantsLocked reads the reservations before the cache. In the other order,
// it would miss a write that reaches the cache between the two reads.
func (c *claims) claimantsLocked(key string) (nodes []*v1.Node) {
	for _, name := range c.reservedBy[key] {
		if node := c.reservations[name].planned; c.isCurrent(node) {
			nodes = append(nodes, node)
		}
	}
	return append(nodes, c.Claimants(key)...)
}

// releaseIfStale drops a Node's reservation if it no longer counts. Each sync of the Node begins with this.
func (c *claims) releaseIfStale(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, reserved := c.reservations[name]
	if !reserved || c.isCurrent(r.planned) {
		return
	}
	delete(c.reservations, name)
	for _, key := range r.keys {
		c.reservedBy[key] = slices.DeleteFunc(c.reservedBy[key], func(other string) bool { return other == name })
		if len(c.reservedBy[key]) == 0 {
			delete(c.reservedBy, key)
		}
	}
}

// planAndReserve makes a plan that may be applied. If two Nodes match one record at once, only the first gets it.
func (c *claims) planAndReserve(facts nodeplan.Facts) nodeplan.Plan {
	if facts.Node.Spec.ProviderID != "" && nodeplan.HasSyncAnnotation(facts.Node) {
		return c.Planner.Plan(facts) // the cache shows its claim already
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	facts.Claimants = c.claimantsLocked
	plan := c.Planner.Plan(facts)
	if plan.Node == nil || !c.isCurrent(facts.Node) {
		return plan
	}
	name := facts.Node.Name
	keys := c.reservations[name].keys // earlier keys stay reserved, since that write may have succeeded
	for _, key := range nodeplan.ClaimKeys(plan.Node) {
		if !slices.Contains(keys, key) {
			keys = append(keys, key)
			c.reservedBy[key] = append(c.reservedBy[key], name)
		}
	}
	c.reservations[name] = reservation{plan.Node, keys}
	return plan
}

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
