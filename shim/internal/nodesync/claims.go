package nodesync

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"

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
