package shim

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

const byClaim = "claim"

// claims knows which Nodes carry a machine, or are being given one.
type claims struct {
	cache cache.Indexer

	mu sync.Mutex
	// promised holds Nodes as planned, while the cache still shows the version that
	// the plan was made for. The write is conditional on that version, so once the
	// cache moves on, it either shows the write or the write can never happen.
	promised map[string]promise
	byKey    map[string][]string // their names
}

type promise struct {
	node *v1.Node
	keys []string
}

func newClaims(informer cache.SharedIndexInformer) *claims {
	utilruntime.Must(informer.AddIndexers(cache.Indexers{byClaim: func(object any) ([]string, error) {
		return nodeplan.ClaimKeys(object.(*v1.Node)), nil
	}}))
	return &claims{cache: informer.GetIndexer(), promised: map[string]promise{}, byKey: map[string][]string{}}
}

// cached returns the Nodes that the cache files under a key.
func (c *claims) cached(key string) (nodes []*v1.Node) {
	objects, _ := c.cache.ByIndex(byClaim, key) // fails only for an unknown index
	for _, object := range objects {
		nodes = append(nodes, object.(*v1.Node))
	}
	return nodes
}

// shows reports whether the cache still has that version of a Node.
func (c *claims) shows(node *v1.Node) bool {
	current, exists, _ := c.cache.GetByKey(node.Name)
	return exists && current.(*v1.Node).ResourceVersion == node.ResourceVersion
}

// claimants needs the lock. It reads the cache last, or a write could slip between the two.
func (c *claims) claimants(key string) (nodes []*v1.Node) {
	for _, name := range c.byKey[key] {
		if node := c.promised[name].node; c.shows(node) {
			nodes = append(nodes, node)
		}
	}
	return append(nodes, c.cached(key)...)
}

// settle forgets a Node's promise if the cache has moved on. Each of its syncs begins with it.
func (c *claims) settle(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, made := c.promised[name]
	if !made || c.shows(p.node) {
		return
	}
	delete(c.promised, name)
	for _, key := range p.keys {
		if c.byKey[key] = slices.DeleteFunc(c.byKey[key], func(other string) bool { return other == name }); len(c.byKey[key]) == 0 {
			delete(c.byKey, key)
		}
	}
}

// plan makes a plan that may be written. Of two Nodes that match one machine at
// the same moment, only the first gets it.
func (c *claims) plan(planner *nodeplan.Planner, facts nodeplan.Facts) nodeplan.Plan {
	if facts.Node.Spec.ProviderID != "" && nodeplan.HasSyncAnnotation(facts.Node) {
		return planner.Plan(facts) // the cache shows its claim already
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	facts.Claimants = c.claimants
	plan := planner.Plan(facts)
	if name := facts.Node.Name; plan.Node != nil && c.shows(facts.Node) {
		keys := c.promised[name].keys // an earlier promise stands too: its write may have succeeded
		for _, key := range nodeplan.ClaimKeys(plan.Node) {
			if !slices.Contains(keys, key) {
				keys, c.byKey[key] = append(keys, key), append(c.byKey[key], name)
			}
		}
		c.promised[name] = promise{plan.Node, keys}
	}
	return plan
}
