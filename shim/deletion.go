package shim

import (
	"fmt"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

// A budget limits how many Nodes are deleted in any period. It counts Nodes and
// not answers, since a deletion can fail and be asked about again.
type budget struct {
	nodeplan.Deletion

	mu    sync.Mutex
	spent map[types.UID]time.Time
}

func newBudget(settings nodeplan.Deletion) *budget {
	return &budget{Deletion: settings, spent: map[types.UID]time.Time{}}
}

// spend reports whether the Node may be deleted now, and if so counts it.
func (b *budget) spend(uid types.UID, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waitLocked(uid, now) > 0 {
		return false
	}
	if _, again := b.spent[uid]; !again {
		deletionsAllowed.Inc()
	}
	b.spent[uid] = now
	return true
}

// wait returns how long it is until the budget has room for the Node.
func (b *budget) wait(uid types.UID, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waitLocked(uid, now)
}

func (b *budget) waitLocked(uid types.UID, now time.Time) time.Duration {
	maps.DeleteFunc(b.spent, func(_ types.UID, at time.Time) bool { return now.Sub(at) >= b.Per })
	if _, counted := b.spent[uid]; counted || len(b.spent) < b.MaxNodes {
		return 0
	}
	wait := b.Per
	for _, at := range b.spent {
		wait = min(wait, b.Per-now.Sub(at))
	}
	return wait
}

// trackDeletion notes how far a Node is from being deleted, and says if the budget holds it back.
func (c *nodeController) trackDeletion(node *v1.Node, plan nodeplan.Plan, state *state, now time.Time) []nodeplan.Notice {
	if plan.Deletion == nil {
		state.seenDoomed, state.held = time.Time{}, ""
		return nil
	}
	if state.held = plan.Deletion.Held; state.seenDoomed.IsZero() {
		state.seenDoomed = now
	}
	wait := c.budget.wait(node.UID, now)
	if !plan.Deletion.Due(now) || wait == 0 {
		return nil
	}
	state.held = nodeplan.HoldBudget
	c.queue.AddAfter(node.Name, wait)
	return []nodeplan.Notice{{
		Reason: nodeplan.ReasonDeletionHeld,
		Message: fmt.Sprintf("%s is retired, but the budget of %d Nodes in %s is spent; the Node waits its turn, unless you delete it or raise deletion.maxNodes",
			plan.Instance.Name, c.budget.MaxNodes, c.budget.Per),
	}}
}
