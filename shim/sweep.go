package shim

import (
	"context"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

const (
	byMatchKey = "matchKey"
	// Thousands of machines may share a key, such as a placeholder UUID. An import of them
	// asks about their Nodes once in this time, and not once for each record.
	sweepInterval = 200 * time.Millisecond
)

// A sweeper collects the match keys of records that have changed, and visits the Nodes that have those keys.
type sweeper struct {
	cache cache.Indexer
	wake  chan struct{}

	mu   sync.Mutex
	keys sets.Set[string]
}

func newSweeper(informer cache.SharedIndexInformer, planner *nodeplan.Planner) *sweeper {
	utilruntime.Must(informer.AddIndexers(cache.Indexers{byMatchKey: func(object any) ([]string, error) {
		if node := object.(*v1.Node); planner.DependsOnInventory(node) {
			return nodeplan.MatchKeys(planner.ResolveRequest(node)), nil
		}
		return nil, nil
	}}))
	return &sweeper{cache: informer.GetIndexer(), wake: make(chan struct{}, 1), keys: sets.New[string]()}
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

// run sweeps at once after a quiet spell, and otherwise once in each sweepInterval, until ctx ends.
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
		objects, _ := s.cache.ByIndex(byMatchKey, key) // fails only for an unknown index
		for _, object := range objects {
			node := object.(*v1.Node)
			nodes[node.Name] = node
		}
	}
	return nodes
}
