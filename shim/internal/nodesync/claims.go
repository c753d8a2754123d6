package nodesync

import (
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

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
	reservations cache.ThreadSafeStore // by Node name
}

const claimKeyIndex = "claimKey"

type reservation struct {
	planned *v1.Node
	keys    []string
}

func newClaims(env *controller.Env) *claims {
	byKey := func(r any) ([]string, error) { return r.(reservation).keys, nil }
	return &claims{Env: env, reservations: cache.NewThreadSafeStore(cache.Indexers{claimKeyIndex: byKey}, cache.Indices{})}
}

// isCurrent reports whether the cache still has this version of a Node.
func (c *claims) isCurrent(node *v1.Node) bool {
	cached := c.CachedNode(node.Name)
	return cached != nil && cached.ResourceVersion == node.ResourceVersion
}

// claimantsLocked reads the reservations before the cache. In the other order,
// it would miss a write that reaches the cache between the two reads.
func (c *claims) claimantsLocked(key string) (nodes []*v1.Node) {
	reserved, _ := c.reservations.ByIndex(claimKeyIndex, key) // it fails only for an unknown index
	for _, r := range reserved {
		if node := r.(reservation).planned; c.isCurrent(node) {
			nodes = append(nodes, node)
		}
	}
	return append(nodes, c.Claimants(key)...)
}

// releaseIfStale drops a Node's reservation if it no longer counts. Each sync of the Node begins with this.
func (c *claims) releaseIfStale(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r, found := c.reservations.Get(name); found && !c.isCurrent(r.(reservation).planned) {
		c.reservations.Delete(name)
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
	keys := sets.New(nodeplan.ClaimKeys(plan.Node)...)
	if earlier, found := c.reservations.Get(facts.Node.Name); found {
		keys.Insert(earlier.(reservation).keys...) // they stay reserved, since that write may have succeeded
	}
	c.reservations.Update(facts.Node.Name, reservation{plan.Node, keys.UnsortedList()})
	return plan
}
