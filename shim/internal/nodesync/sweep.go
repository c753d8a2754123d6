package nodesync

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// Thousands of machines may share a key, such as a placeholder UUID. During an import of them,
// their Nodes are synced once per sweepInterval, and not once per record.
const sweepInterval = 200 * time.Millisecond

// A sweeper collects the match keys of records that have changed, and visits the Nodes that have those keys.
type sweeper struct {
	nodesWith func(key string) []*v1.Node
	wake      chan struct{}

	mu   sync.Mutex
	keys sets.Set[string]
}

func newSweeper(env *controller.Env) *sweeper {
	nodesWith := controller.AddIndex(env.NodeInformer, "matchKey", func(node *v1.Node) []string {
		if !env.Planner.DependsOnInventory(node) {
			return nil
		}
		return nodeplan.MatchKeys(env.Planner.ResolveRequest(node))
	})
	return &sweeper{nodesWith: nodesWith, wake: make(chan struct{}, 1), keys: sets.New[string]()}
}

func (s *sweeper) add(keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys.Insert(keys...)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// run sweeps as soon as there are keys, but at most once per sweepInterval, until ctx ends.
func (s *sweeper) run(ctx context.Context, visit func(*v1.Node)) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		select {
		case <-s.wake:
			for _, node := range s.takeNodes() {
				visit(node)
			}
		case <-ctx.Done():
		}
	}, sweepInterval)
}

func (s *sweeper) takeNodes() map[string]*v1.Node {
	s.mu.Lock()
	keys := s.keys
	s.keys = sets.New[string]()
	s.mu.Unlock()

	nodes := map[string]*v1.Node{}
	for key := range keys {
		for _, node := range s.nodesWith(key) {
			nodes[node.Name] = node
		}
	}
	return nodes
}
