package nodes

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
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

	mu       sync.Mutex
	limiters map[string]*rate.Limiter
	// newClusters is shared by the clusters that have not reported, so that new names do not lift the limit.
	newClusters *rate.Limiter
}

// NewService returns the service for a ledger that was opened with Schema.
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
