package shim

import (
	"maps"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

const (
	byClaim = "claim"
	// unbound files the Nodes without a providerID, which any record might match.
	unbound = ""
)

// claims knows which Nodes carry a machine, or are being given one.
type claims struct {
	cache cache.Indexer

	mu sync.Mutex
	// promised holds Nodes as planned, while the cache still shows the version that
	// the plan was made for. The write is conditional on that version, so once the
	// cache moves on, it either shows the write or the write can never happen.
	promised map[string]promise
}

type promise struct {
	node *v1.Node
	keys []string
}

func newClaims(informer cache.SharedIndexInformer) *claims {
	utilruntime.Must(informer.AddIndexers(cache.Indexers{byClaim: func(object any) ([]string, error) {
		node := object.(*v1.Node)
		if node.Spec.ProviderID == "" {
			return append(nodeplan.Claims(node), unbound), nil
		}
		return nodeplan.Claims(node), nil
	}}))
	return &claims{cache: informer.GetIndexer(), promised: map[string]promise{}}
}

// cached returns the Nodes that the cache files under a key.
func (c *claims) cached(key string) (nodes []*v1.Node) {
	objects, _ := c.cache.ByIndex(byClaim, key) // fails only for an unknown index
	for _, object := range objects {
		nodes = append(nodes, object.(*v1.Node))
	}
	return nodes
}

// plan makes a plan that may be written. Of two Nodes that match one machine at
// the same moment, only the first gets it.
func (c *claims) plan(planner *nodeplan.Planner, facts nodeplan.Facts) nodeplan.Plan {
	if facts.Node.Spec.ProviderID != "" && nodeplan.Noted(facts.Node) {
		return planner.Plan(facts) // the cache shows its claim already
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// This comes before reading the cache, or a write could slip between the two.
	maps.DeleteFunc(c.promised, func(name string, p promise) bool {
		current, exists, _ := c.cache.GetByKey(name)
		return !exists || current.(*v1.Node).ResourceVersion != p.node.ResourceVersion
	})
	facts.Claimants = func(key string) []*v1.Node {
		nodes := c.cached(key)
		for _, p := range c.promised {
			if slices.Contains(p.keys, key) {
				nodes = append(nodes, p.node)
			}
		}
		return nodes
	}

	plan := planner.Plan(facts)
	// An earlier promise for this version of the Node stands too: its write may have succeeded.
	if current, exists, _ := c.cache.GetByKey(facts.Node.Name); plan.Node != nil && exists &&
		current.(*v1.Node).ResourceVersion == facts.Node.ResourceVersion {
		keys := append(nodeplan.Claims(plan.Node), c.promised[facts.Node.Name].keys...)
		slices.Sort(keys)
		c.promised[facts.Node.Name] = promise{plan.Node, slices.Compact(keys)}
	}
	return plan
}
