package nodesync

import (
	"context"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

// A deletionBudget limits how many Nodes are deleted in any period. It counts Nodes and
// not answers, since a deletion can fail and be asked about again.
type deletionBudget struct {
	nodeplan.Deletion

	mu    sync.Mutex
	spent map[types.UID]time.Time
}

func newDeletionBudget(settings nodeplan.Deletion) *deletionBudget {
	return &deletionBudget{Deletion: settings, spent: map[types.UID]time.Time{}}
}

// spend reports whether the Node may be deleted now, and if so counts it.
func (b *deletionBudget) spend(uid types.UID, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waitLocked(uid, now) > 0 {
		return false
	}
	if _, again := b.spent[uid]; !again {
		metrics.Deletions.Inc()
	}
	b.spent[uid] = now
	return true
}

// wait returns how long it is until the budget has room for the Node.
func (b *deletionBudget) wait(uid types.UID, now time.Time) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.waitLocked(uid, now)
}

func (b *deletionBudget) waitLocked(uid types.UID, now time.Time) time.Duration {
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

// trackDeletion records since when a Node has been deletable, and returns a notice if the budget holds it back.
func (c *Controller) trackDeletion(node *v1.Node, plan nodeplan.Plan, state *state, now time.Time) []nodeplan.Notice {
	if plan.Deletion == nil {
		state.deletableSince, state.held = time.Time{}, ""
		return nil
	}
	state.held = plan.Deletion.Held
	if state.deletableSince.IsZero() {
		state.deletableSince = now
	}
	wait := c.budget.wait(node.UID, now)
	if !plan.Deletion.Due(now) || wait == 0 {
		return nil
	}
	state.held = nodeplan.HoldBudget
	c.queue.AddAfter(node.Name, wait)
	return []nodeplan.Notice{nodeplan.Noticef(nodeplan.ReasonDeletionHeld,
		"%s is retired, but the budget of %d Nodes in %s is spent; "+
			"the Node waits its turn, unless you delete it or raise deletion.maxNodes",
		plan.Instance.Name, c.budget.MaxNodes, c.budget.Per)}
}

// ApproveDeletion returns the version of a Node that may be deleted now, and counts it against the budget. It returns
// nil if the Node must stay. The caller's copy may be old, so it reads the Node again, and after that the record.
func (c *Controller) ApproveDeletion(ctx context.Context, cached *v1.Node) (*v1.Node, error) {
	if state := c.states.get(cached); state.deletableSince.IsZero() || state.held != "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	plan, err := c.Plan(ctx, cached)
	if err != nil || !plan.Deletion.Due(time.Now()) {
		return nil, err
	}

	node, err := c.Kube.CoreV1().Nodes().Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil || node.UID != cached.UID || node.DeletionTimestamp != nil {
		return nil, err
	}
	plan, err = c.Plan(ctx, node)
	if err != nil || !plan.Deletion.Due(time.Now()) {
		return nil, err
	}
	spent := c.budget.spend(node.UID, time.Now())
	if !spent {
		c.queue.Add(node.Name) // its sync writes the DeletionHeld Event
		return nil, nil
	}
	return node, nil
}
