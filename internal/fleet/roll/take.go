package roll

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// longestRest is how long the work may settle after a drain was put back, before such a machine is tried again.
	longestRest      = time.Minute
	noMachine        = -1
	permissionAdvice = "move those pods, or allow their loss with --delete-unmanaged-pods or --delete-emptydir-data"
)

// A turn is what a roll can do about the first of its groups that has machines left.
type turn struct {
	// next is the machine to take, or noMachine.
	next int
	// waiting says why the first machine that may yet be taken is not. stuck says why one never will be.
	waiting, stuck string
	isBusy         bool
	// skips counts only once the group has nothing else left, so that a short maintenance loses no machine.
	skips map[int]storedState
}

// take starts the maintenance of the next machine, if there is one. Otherwise it may skip machines, or stop the roll.
func (d *draft) take() {
	if d.IsPaused || d.Stuck != "" || len(d.failed()) > 0 || len(d.Jobs) >= maxJobs {
		return
	}
	switch t := d.findTurn(); {
	case t.next != noMachine:
		r := d.recordOf(t.next)
		d.drop(t.next, taken)
		d.Jobs[t.next] = job{Phase: draining, Since: d.now, Taken: d.now, IsControlPlane: d.isControlPlane(r)}
		d.setMaintenance(r, &musterv1.Maintenance{Reason: d.maintenanceReason(), Drain: d.drain()})
	case t.isBusy || t.waiting != "":
	case t.stuck != "":
		d.Stuck = t.stuck
		d.log("failed", &musterv1.FieldChange{Field: "problem", NewValue: t.stuck})
	default:
		for i, m := range t.skips {
			d.drop(i, m)
		}
	}
}

// findTurn looks at no record of a cluster whose budget is full, except for those that are out themselves.
func (d *draft) findTurn() turn {
	t := turn{next: noMachine, skips: map[int]storedState{}}
	first := slices.IndexFunc(d.States, isLeft)
	if first < 0 {
		return t
	}
	budgets, holders := d.budgets(), d.holders()
	var putBack []int
	var needing []string
	for i := first; i < len(d.States) && d.plan.Machines[i].Group == d.plan.Machines[first].Group; i++ {
		m := d.plan.Machines[i]
		switch b := budgets[m.Cluster]; {
		case !isLeft(d.States[i]):
		case d.States[i] == taken:
			t.isBusy = true
		case d.States[i] == needsPermission:
			needing = append(needing, m.Name)
		case holders[m.Id] != "":
			t.waiting = cmp.Or(t.waiting, fmt.Sprintf("%s is in the hands of the roll %s", m.Name, holders[m.Id]))
		case b.isFull() && b.out[m.Id] == "":
			if t.waiting == "" {
				t.waiting = b.whyFull()
			}
		case !d.mayTake(i, b, &t):
		case d.States[i] == blocked:
			putBack = append(putBack, i)
		default:
			return turn{next: i}
		}
	}
	if len(needing) > 0 {
		t.stuck = fmt.Sprintf("%s cannot be drained without a loss; %s", words.FirstN(needing), permissionAdvice)
	}
	if len(putBack) > 0 { // they take turns
		after, _ := slices.BinarySearch(putBack, d.LastPutBack+1)
		i := putBack[after%len(putBack)]
		if d.now.Sub(d.PutBackTime).Abs() >= min(d.DrainTimeout, longestRest) {
			return turn{next: i}
		}
		t.waiting = cmp.Or(t.waiting, d.plan.Machines[i].Name+" was put back, and is tried again soon")
	}
	return t
}

// mayTake tells the turn why, if the answer is no.
func (d *draft) mayTake(i int, b *budget, t *turn) bool {
	r := d.recordOf(i)
	if m := d.skippedAs(r); m != 0 {
		t.skips[i] = m
		return false
	}
	var why string
	switch status, n := d.nodes.StatusOf(r.Instance); {
	case status == nodes.NotReady && n.NotReadyTime != nil && d.now.Sub(n.NotReadyTime.AsTime()) > d.Timeout:
		t.stuck = fmt.Sprintf("the Node of %[1]s stays not Ready; repair it, "+
			"or have it skipped with muster maintenance start %[1]s, and raise --max-unavailable", r.Name)
		return false
	case status == nodes.NotReady:
		why = "its Node is not Ready"
	case status == nodes.Ready && n.Cordoned:
		why = "its Node is still cordoned"
	case b.isFull():
		why = b.whyFull()
	default:
		why = cmp.Or(d.whyCannotDrain(r), d.whyNotAlone(r, b))
	}
	if why != "" && t.waiting == "" {
		t.waiting = r.Name + ": " + why
	}
	return why == ""
}

// skippedAs is zero unless a machine that no roll holds is to be skipped. r may be nil.
func (d *draft) skippedAs(r *inventory.Record) storedState {
	if r == nil {
		return gone
	}
	switch status, n := d.nodes.StatusOf(r.Instance); {
	case r.Maintenance != nil:
		return inMaintenance
	case pool.IsParked(d.pools.StateOf(d.records.EntryOf(r))):
		return parked
	case status == nodes.None:
		return withoutNode
	case status == nodes.Unknown:
		return 0
	case n.Outcome != musterv1.InstanceNode_MANAGED:
		return unmanaged
	case n.Cordoned && !n.GetCordonedByShim():
		return cordoned
	default:
		return 0
	}
}
