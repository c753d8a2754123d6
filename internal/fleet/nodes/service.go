package nodes

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// How often one cluster may report.
const (
	reportsPerSecond = 20
	reportBurst      = 100
)

// A Service takes reports, and answers requests about Nodes and clusters.
type Service struct {
	ledger *ledger.Ledger
	now    func() time.Time
	// Follow is told of each Node that is about to change, first as it was and then as it will be. If it fails, none does.
	Follow func(context.Context, []Change) error

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
	// newClusters is shared by the clusters that have not reported, so that new names do not lift the limit.
	newClusters *rate.Limiter
}

// A Change has a Node as it was reported at one time.
type Change struct {
	Node      *musterv1.Node
	IsDeleted bool
}

// announce tells Follow of the ops that are about to be made.
func (s *Service) announce(ctx context.Context, stored *reports, ops []store.Op) error {
	if s.Follow == nil || len(ops) == 0 {
		return nil
	}
	var changes []Change
	for _, op := range ops {
		if was, found := stored.nodes.Get(op.Key); found {
			changes = append(changes, Change{Node: was, IsDeleted: op.Value == nil})
		}
		if op.Value != nil {
			next, err := decodeNode(op.Key, op.Value)
			if err != nil {
				return err
			}
			changes = append(changes, Change{Node: next})
		}
	}
	return s.Follow(ctx, changes)
}

// NewService returns the service for a ledger that was opened with Schemas.
func NewService(l *ledger.Ledger, now func() time.Time) *Service {
	return &Service{ledger: l, now: now, limiters: map[string]*rate.Limiter{}, newClusters: newLimiter()}
}

func newLimiter() *rate.Limiter { return rate.NewLimiter(reportsPerSecond, reportBurst) }

func (s *Service) checkRate(cluster string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	limiter := s.newClusters
	if _, known := reportsOf(s.ledger.Latest()).clusters.Get(cluster); known {
		if s.limiters[cluster] == nil {
			s.limiters[cluster] = newLimiter()
		}
		limiter = s.limiters[cluster]
	}
	if !limiter.AllowN(s.now(), 1) {
		return refusal.New(refusal.TooFrequent,
			"a cluster may send %d reports a second; wait, and send more Nodes in each", reportsPerSecond)
	}
	return nil
}

// writeAll commits the ops that plan returns. If they do not fit into one commit, it commits
// the first of them and plans again. So plan must return only what is still to be done.
func writeAll[T any](ctx context.Context, l *ledger.Ledger, plan func(*ledger.Snapshot) (T, []store.Op, error)) (T, error) {
	type step struct {
		result T
		last   bool
	}
	for {
		done, err := ledger.Apply(ctx, l, false, func(s *ledger.Snapshot) (step, []store.Op, error) {
			result, ops, err := plan(s)
			fitting := l.Limits().Fit(ops)
			return step{result, fitting == len(ops)}, ops[:fitting], err
		})
		if err != nil || done.last {
			return done.result, err
		}
	}
}
