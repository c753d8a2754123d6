package install

import (
	"context"
	"reflect"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

const (
	// maxBootWrites is how many writes of booting machines may wait in the ledger, and so stand before any other write.
	maxBootWrites = 8
	// maxStoredBytes is the most that one machine's installation and its item in the log take.
	maxStoredBytes = 8 << 10
)

// machines is the actor of what machines and their Nodes do. No token's name has a space.
var machines = auth.Caller{Name: "booting machine", Automatic: true}

// A Service installs the machines of a ledger.
type Service struct {
	ledger     *ledger.Ledger
	now        func() time.Time
	bootWrites *semaphore.Weighted
}

// NewService returns the service for a ledger that was opened with Schemas.
func NewService(l *ledger.Ledger, now func() time.Time) *Service {
	return &Service{ledger: l, now: now, bootWrites: semaphore.NewWeighted(maxBootWrites)}
}

// writeForMachine is for a write that a booting machine causes.
func (s *Service) writeForMachine(ctx context.Context, plan func(*changelog.Tx) error) error {
	if err := s.bootWrites.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.bootWrites.Release(1)
	_, err := changelog.Apply(ctx, s.ledger, machines, false, func(tx *changelog.Tx) (any, error) { return nil, plan(tx) })
	return err
}

// fitsOneCommit reports whether the installations of that many machines do.
func (s *Service) fitsOneCommit(count int) bool {
	return s.ledger.Limits().Allow(count+changelog.OpsFor(count, 0), count*maxStoredBytes)
}

// FollowNodes stores what changes of Nodes mean for their machines, before those changes are stored. So a machine stays
// installed when its Node is gone.
func (s *Service) FollowNodes(ctx context.Context, changes []nodes.Change) error {
	snapshot, err := s.ledger.Read(ctx)
	if err != nil {
		return err
	}
	for isMore := len(NewView(snapshot, machines, s.now()).following(changes)) > 0; isMore && err == nil; {
		isMore, err = changelog.Apply(ctx, s.ledger, machines, false, func(tx *changelog.Tx) (bool, error) {
			count := 0
			for r, next := range NewView(tx.Snapshot, machines, s.now()).following(changes) {
				if count++; !s.fitsOneCommit(count) {
					return true, nil
				}
				i := storedOf(tx.Snapshot, r.Id)
				if next.State == Installed && i.State == Installing && !i.IsEveryBoot {
					log(tx, r, "finished")
				}
				i.progress = next
				put(tx, r.Id, i)
			}
			return false, nil
		})
	}
	return err
}

// following returns the new progress of each machine for which the changes are news.
func (v *View) following(changes []nodes.Change) map[*inventory.Record]progress {
	news := map[*inventory.Record]progress{}
	for _, c := range changes {
		n := c.Node
		r := v.nodes.MachineOf(n)
		if r == nil {
			continue
		}
		before, known := news[r]
		if !known {
			before = v.progressWithoutNodes(v.records.EntryOf(r))
		}
		after := before.withNode(n, v.now)
		if c.IsDeleted {
			after = after.withoutNode(n)
		}
		if !reflect.DeepEqual(before, after) {
			news[r] = after
		}
	}
	return news
}
