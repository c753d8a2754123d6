package address

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	"github.com/muster-ccm/muster/store"
)

// The ledger may lack addresses in two cases: a pool has grown, or a daemon has read a store that could be an old copy.
// Each begins a round, in which every shim claims all of its addresses. A pool hands out nothing until its clusters have.

const roundsBucket store.Bucket = "address-rounds"

const roundsKey = "rounds"

var claimants = table.NewRows[*stored.Claimant]("address-claimants")

// rounds is the table of a bucket with one row.
type rounds struct {
	*stored.Rounds
	// readingID is new each time that this daemon reads the whole store, and hasStarted says that a round has begun since.
	readingID  string
	hasStarted bool
}

func newRounds() ledger.Table { return &rounds{Rounds: new(stored.Rounds), readingID: rand.Text()} }

func roundsOf(s *ledger.Snapshot) *rounds { return s.Table(roundsBucket).(*rounds) }

// Fork implements ledger.Table.
func (r *rounds) Fork() ledger.Table { return new(*r) }

// Apply implements ledger.Table.
func (r *rounds) Apply(_ string, value []byte) error {
	r.Rounds = new(stored.Rounds)
	err := proto.Unmarshal(value, r.Rounds)
	r.hasStarted = r.hasStarted || r.StartId == r.readingID
	return err
}

// next returns the row with one more round.
func (r *rounds) next() *stored.Rounds {
	row := proto.CloneOf(r.Rounds)
	row.Latest++
	return row
}

// poolsVersion changes with each round, and whenever a pool is made, changed or deleted. It is the same on every replica.
func poolsVersion(s *ledger.Snapshot) string {
	r := roundsOf(s)
	return fmt.Sprintf("%s-%s-%d", catalogOf(s).digest, r.StartId, r.Latest)
}

func isCurrent(s *ledger.Snapshot, version string) bool {
	return roundsOf(s).hasStarted && version == poolsVersion(s)
}

// start begins the first round since the store was read, unless that has been done. It returns a snapshot that has it.
func (s Service) start(ctx context.Context) (*ledger.Snapshot, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return s.writeIfNeeded(ctx, snapshot, func(snapshot *ledger.Snapshot) ([]store.Op, error) {
		r := roundsOf(snapshot)
		if r.hasStarted {
			return nil, nil
		}
		row := r.next()
		row.Start, row.StartTime, row.StartId = row.Latest, timestamppb.New(s.Now()), r.readingID
		value, err := proto.Marshal(row)
		return []store.Op{{Bucket: roundsBucket, Key: roundsKey, Value: value}}, err
	})
}

// noteClaimant notes that a cluster's shim serves Services and, if the version is the current one, that it has claimed everything.
func (s Service) noteClaimant(ctx context.Context, cluster, claimedVersion string) (*ledger.Snapshot, error) {
	snapshot, err := s.start(ctx)
	if err != nil {
		return nil, err
	}
	return s.writeIfNeeded(ctx, snapshot, func(snapshot *ledger.Snapshot) ([]store.Op, error) {
		old := claimants.Get(snapshot, cluster)
		round := old.GetRound()
		if isCurrent(snapshot, claimedVersion) {
			round = roundsOf(snapshot).Latest
		}
		if old != nil && old.Round == round {
			return nil, nil
		}
		firstSeen := cmp.Or(old.GetFirstSeenTime(), timestamppb.New(s.Now()))
		op, err := claimants.Put(cluster, &stored.Claimant{FirstSeenTime: firstSeen, Round: round})
		return []store.Op{op}, err
	})
}

// writeIfNeeded does not wait for the writer if the plan has nothing to do.
func (s Service) writeIfNeeded(ctx context.Context, snapshot *ledger.Snapshot, plan ledger.Plan) (*ledger.Snapshot, error) {
	if ops, err := plan(snapshot); err != nil || len(ops) == 0 {
		return snapshot, err
	}
	err := s.Ledger.Write(ctx, plan)
	return s.Ledger.Latest(), err
}

// dueRound returns the round in which a cluster must have claimed its addresses, for the ledger to have all of a pool's.
func dueRound(s *ledger.Snapshot, p *pool) uint64 {
	return max(roundsOf(s).Start, poolStates.Get(s, p.Name).GetRound())
}

// awaited returns the clusters that may use a pool, are alive, and have not claimed their addresses in a round or since.
func awaited(s *ledger.Snapshot, p *pool, round uint64, now time.Time) (late []string) {
	// Just after a start the stored reports are old, so every cluster that has served Services counts as alive.
	isStarting := now.Sub(roundsOf(s).GetStartTime().AsTime()).Abs() < nodes.SilentAfter
	check := func(cluster string) {
		c := claimants.Get(s, cluster)
		if c.GetRound() >= round || slices.Contains(late, cluster) {
			return
		}
		uses, _ := indexOf(s).uses.Get(cluster)
		_, isReporting := nodes.Reporting(s, cluster, now)
		if isReporting || isStarting && (c != nil || uses > 0) {
			late = append(late, cluster)
		}
	}
	for _, cluster := range p.Clusters {
		check(cluster)
	}
	if slices.Contains(p.Clusters, allClusters) { // that is no reason to wait for a cluster that has never served Services
		for cluster := range claimants.In(s).Scan {
			check(cluster)
		}
		for cluster := range indexOf(s).uses.Scan {
			check(cluster)
		}
	}
	return late
}

// whyClosed says why a pool hands out nothing now, or returns nil. To give a Service an address that is already
// recorded as its own, the ledger need not be complete. It must only not be out of date.
func (ed *editor) whyClosed(p *pool, isRecorded bool) *problem {
	state, round := poolStates.Get(ed.snapshot, p.Name), dueRound(ed.snapshot, p)
	isPaused := state.GetPaused()
	if isRecorded {
		isPaused, round = state.GetRestored(), roundsOf(ed.snapshot).Start
	}
	switch {
	case ed.isPreview:
		return nil
	case isPaused:
		return poolPaused(p)
	case len(awaited(ed.snapshot, p, round, ed.now)) > 0:
		return poolNotReady(p)
	default:
		return nil
	}
}

// isAdopting reports whether a pool is waiting to learn of a cluster's addresses.
func (ed *editor) isAdopting(p *pool, cluster string) bool {
	isDue := claimants.Get(ed.snapshot, cluster).GetRound() < dueRound(ed.snapshot, p)
	return isDue || poolStates.Get(ed.snapshot, p.Name).GetPaused()
}
