package nodes

import (
	"context"
	"slices"
	"strings"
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
	// Follow is told of each Node that changes, first as it was and then as it will be. Its ops join the same commit.
	Follow func(*ledger.Snapshot, []Change) ([]store.Op, error)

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

// withFollowing returns ops, and those that follow from them.
func (s *Service) withFollowing(snapshot *ledger.Snapshot, ops []store.Op) ([]store.Op, error) {
	var changes []Change
	for _, op := range ops {
		if _, node, _ := strings.Cut(op.Key, " "); op.Bucket != Bucket || node == "" {
			continue
		}
		if was, found := reportsOf(snapshot).nodes.Get(op.Key); found {
			changes = append(changes, Change{Node: was, IsDeleted: op.Value == nil})
		}
		if op.Value != nil {
			next, err := decodeNode(op.Key, op.Value)
			if err != nil {
				return nil, err
			}
			changes = append(changes, Change{Node: next})
		}
	}
	if s.Follow == nil || len(changes) == 0 {
		return ops, nil
	}
	following, err := s.Follow(snapshot, changes)
	return slices.Concat(ops, following), err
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
func writeAll[T any](ctx context.Context, s *Service, plan func(*ledger.Snapshot) (T, []store.Op, error)) (T, error) {
	type step struct {
		result T
		last   bool
	}
	limits := s.ledger.Limits()
	for {
		done, err := ledger.Apply(ctx, s.ledger, false, func(snapshot *ledger.Snapshot) (step, []store.Op, error) {
			result, ops, err := plan(snapshot)
			if err != nil {
				return step{}, nil, err
			}
			for count := limits.Fit(ops); ; count /= 2 {
				commit, err := s.withFollowing(snapshot, ops[:count])
				if err != nil || count <= 1 || limits.Fit(commit) == len(commit) {
					return step{result, count == len(ops)}, commit, err
				}
			}
		})
		if err != nil || done.last {
			return done.result, err
		}
	}
}
