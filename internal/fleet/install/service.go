package install

import (
	"context"
	"reflect"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	// maxBootWrites is how many writes of booting machines may wait in the ledger, and so stand before any other write.
	maxBootWrites = 8
	// maxStoredBytes is the most that one machine's installation and its item in the log take.
	maxStoredBytes = 8 << 10
)

// bootingMachine is the actor of what machines and their Nodes do. No token's name has a space.
var bootingMachine = auth.Caller{Name: "booting machine", Automatic: true}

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
	_, err := changelog.Apply(ctx, s.ledger, bootingMachine, false, func(tx *changelog.Tx) (any, error) { return nil, plan(tx) })
	return err
}

// fitsOneCommit reports whether the installations of that many machines do.
func (s *Service) fitsOneCommit(count int) bool {
	return s.ledger.Limits().Allow(count+changelog.OpsFor(count, 0), count*maxStoredBytes)
}

// FollowNodes returns the ops that store what changes of Nodes mean for their machines. So a machine stays installed when
// its Node is gone. They must be in the commit of those changes: an old Node is judged by what it was before.
func (s *Service) FollowNodes(snapshot *ledger.Snapshot, changes []nodes.Change) (ops []store.Op, _ error) {
	var finished []*musterv1.ChangeItem
	for e, next := range NewView(snapshot, bootingMachine, s.now()).progressAfter(changes) {
		i := storedOf(snapshot, e.ID)
		if next.State == Installed && next.Problem == "" && i.State == Installing && !i.IsEveryBoot {
			finished = append(finished, itemOf(e.Record(), "finished"))
		}
		i.progress = next
		ops = append(ops, opOf(e.ID, i))
	}
	logged, err := changelog.OpsOf(snapshot, bootingMachine, finished...)
	return append(ops, logged...), err
}

// progressAfter returns the new progress of each machine for which the changes are news.
func (v *View) progressAfter(changes []nodes.Change) map[*inventory.Entry]progress {
	news := map[*inventory.Entry]progress{}
	for _, c := range changes {
		e := v.machineOf(c.Node)
		if e == nil {
			continue
		}
		before, known := news[e]
		if !known {
			before = v.progressWithoutNodes(e)
		}
		if before.State == Installed {
			continue
		}
		after := before.withNode(c.Node, v.now)
		if c.IsDeleted {
			after = after.withoutNode(c.Node)
		}
		if !reflect.DeepEqual(before, after) {
			news[e] = after
		}
	}
	return news
}

// machineOf also finds a record that has been given another cluster, while its Node runs on where it was.
func (v *View) machineOf(n *musterv1.Node) *inventory.Entry {
	if r := v.nodes.MachineOf(n); r != nil {
		return v.records.EntryOf(r)
	}
	if id, isOurs := nodekeys.ParseProviderID(n.ProviderId); isOurs {
		return v.entryOf(id)
	}
	return nil
}
