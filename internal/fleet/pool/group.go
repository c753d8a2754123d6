package pool

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A group is a pool with its members, as of one snapshot and one moment. The rules change it in memory, and
// update stores what they have changed. It loads a member only when that is asked for, so a step of one member costs
// the same in a pool of any size.
type group struct {
	pool *musterv1.MachinePool
	editable[*stored.Pool]
	snapshot *ledger.Snapshot
	// loaded has the members that have been asked for, by id.
	loaded map[string]*member
	// members returns all of them, in order of name.
	members func() []*member
	// usual is a member that has the most common shape. It is nil in an empty pool.
	usual   *inventory.Record
	guard   power.Guard
	reports *nodes.View
	bootID  string
	now     time.Time
	// tx is set only inside update.
	tx *changelog.Tx
}

func (s Service) load(snapshot *ledger.Snapshot, caller auth.Caller, pool *musterv1.MachinePool) *group {
	row := poolStates.Get(snapshot, pool.Name)
	g := &group{
		pool: pool, editable: editable[*stored.Pool]{row, row}, snapshot: snapshot, loaded: map[string]*member{},
		usual: inventory.IndexOf(snapshot).UsualMember(pool.Name, pool.Cluster),
		guard: s.guard(snapshot, caller), reports: nodes.NewView(snapshot, caller, s.Now()), bootID: s.BootID, now: s.Now(),
	}
	g.members = sync.OnceValue(func() (all []*member) {
		for _, r := range recordsOf(snapshot, pool) {
			all = append(all, g.memberOf(r))
		}
		return all
	})
	return g
}

func (g *group) memberOf(r *inventory.Record) *member {
	if g.loaded[r.Id] == nil {
		g.loaded[r.Id] = newMember(r, memberStates.Get(g.snapshot, r.Id))
	}
	return g.loaded[r.Id]
}

// find returns nil if no member has the id.
func (g *group) find(id string) *member {
	r := inventory.IndexOf(g.snapshot).First(record.ByID.Of(record.Fold(id)), inventory.MembersOf(g.pool.Cluster))
	if r == nil || r.Pool != g.pool.Name {
		return nil
	}
	return g.memberOf(r)
}

func sortedByName(records iter.Seq[*inventory.Record]) []*inventory.Record {
	return slices.SortedFunc(records, func(a, b *inventory.Record) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Id, b.Id))
	})
}

func (g *group) member(id string) (*member, error) {
	if m := g.find(id); m != nil {
		return m, nil
	}
	return nil, refusal.New(refusal.NotFound, "the pool %s has no member with the id %s; see muster pool get %[1]s",
		g.pool.Name, refusal.Quote(id))
}

// where returns some of the members, in order of name.
func (g *group) where(keep func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(g.members()), func(m *member) bool { return !keep(m) })
}

// update changes a pool's states in one commit. change may run more than once, and must not keep the group.
func update[T any](ctx context.Context, s Service, caller auth.Caller, name string, validateOnly bool,
	change func(*group) (T, error),
) (result T, _ error) {
	var moved []*member
	result, err := changelog.Apply(ctx, s.Ledger, caller, validateOnly, func(tx *changelog.Tx) (none T, _ error) {
		pool, err := Table.Find(tx.Snapshot, caller, name)
		if err != nil {
			return none, err
		}
		g := s.load(tx.Snapshot, caller, pool)
		g.tx = tx
		result, err := change(g)
		if err != nil {
			return none, err
		}
		moved = g.save()
		return result, nil
	})
	if err != nil || validateOnly {
		return result, err
	}
	for _, m := range moved {
		s.Log.Info("a pool member has changed state", "pool", name, "instance", m.Name,
			"state", m.state().String(), "problem", m.progress().GetProblem())
	}
	return result, nil
}

// save returns the members whose state has changed.
func (g *group) save() (moved []*member) {
	if g.changed() {
		g.tx.Put(poolStates.Bucket, g.pool.Name, g.row)
	}
	for id, m := range g.loaded {
		if m.changed() {
			g.tx.Put(memberStates.Bucket, id, m.row)
		}
		if m.row.GetState() != m.original.GetState() {
			moved = append(moved, m)
		}
	}
	return moved
}
