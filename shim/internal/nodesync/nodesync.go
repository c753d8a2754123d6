// Package nodesync is the controller that makes each Node follow its record.
//
// A sync asks the daemon about one Node, has nodeplan make a plan from the answer, and applies that plan. A Node is
// synced when it changes, and when a record that may concern it changes. The controller also decides when upstream may
// initialise a new Node, and when it may delete a retired machine's Node.
package nodesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/upstream"
)

// A Controller makes each Node follow its record.
type Controller struct {
	*controller.Env
	// AfterSync are called after each sync of a Node, as when it or its record has changed. Set them before Run.
	AfterSync []func(nodeName string)
	// OnConnect is called each time that the watch on the daemon starts. Set it before Run.
	OnConnect func()

	filter    *upstream.NodeFilter
	guard     *upstream.WriteGuard
	workers   int
	queue     controller.Queue
	states    *states
	claims    *claims
	conflicts *conflicts
	budget    *deletionBudget
	refusals  sync.Map // of upstream's writes, by Node name
	// changedKeys has the match keys of the records that have changed, until their Nodes are queued.
	changedKeys  *controller.Batch
	nodesWithKey func(key string) []*v1.Node
}

// New returns a controller that hands new Nodes to upstream through the filter, and tells the guard of deleted ones.
func New(env *controller.Env, filter *upstream.NodeFilter, guard *upstream.WriteGuard, workers int) *Controller {
	c := &Controller{
		Env: env, filter: filter, guard: guard, workers: workers,
		queue: controller.NewQueue("muster_nodes"), states: newStates(), claims: newClaims(env),
		conflicts: newConflicts(), budget: newDeletionBudget(env.Planner.Deletion), changedKeys: controller.NewBatch(),
	}
	guard.OnUpdateError = c.upstreamFailed
	c.nodesWithKey = controller.AddIndex(env.NodeInformer, "matchKey", c.matchKeys)
	controller.OnChange(env.NodeInformer, c.nodeChanged, mayChangePlan)
	return c
}

// LastSync returns the result of a Node's last sync, without asking the daemon.
func (c *Controller) LastSync(node *v1.Node) controller.SyncResult {
	return c.states.get(node).SyncResult
}

// Run syncs Nodes until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if cache.WaitForCacheSync(ctx.Done(), c.NodeInformer.HasSynced) {
		c.queue.Work(ctx, c.workers, c.sync)
		go wait.UntilWithContext(ctx, c.queueNodesWithChangedKeys, changedKeysInterval)
		controller.KeepWatching(ctx, "Cannot follow the inventory; no Node is changed or deleted meanwhile", c.followInventory)
	}
}

// Serves reports whether a Node is one that upstream's controllers may see.
func (c *Controller) Serves(node *v1.Node) bool {
	return c.Planner.Selects(node) && (nodeplan.HasSyncAnnotation(node) || c.states.get(node).Outcome == nodeplan.Retired)
}

// Plan is a controller.PlanFunc. It reserves no record, so its plan must not be applied.
func (c *Controller) Plan(ctx context.Context, node *v1.Node) (nodeplan.Plan, error) {
	facts, err := c.gatherFacts(ctx, node)
	if err != nil {
		return nodeplan.Plan{}, fmt.Errorf("ask muster about Node %s: %w", node.Name, err)
	}
	return c.Planner.Plan(facts), nil
}

// nodeChanged queues a Node, and the Nodes that wait for it to give up its machine.
func (c *Controller) nodeChanged(name string) {
	c.queue.Add(name)
	c.queue.AddAll(c.conflicts.waitingFor(name))
}

// mayChangePlan reports whether an update changed anything that a plan reads. A heartbeat does not.
func mayChangePlan(a, b *v1.Node) bool {
	_, aSince := nodeplan.Readiness(a)
	_, bSince := nodeplan.Readiness(b)
	return !aSince.Equal(bSince) || !slices.Equal(a.Status.Addresses, b.Status.Addresses) || controller.NodeDiffers(a, b)
}

// gatherFacts asks the daemon about a Node, and adds what the controller knows.
func (c *Controller) gatherFacts(ctx context.Context, node *v1.Node) (nodeplan.Facts, error) {
	ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
	defer cancel()
	var verdict *musterv1.ResolveNodeResponse
	var err error
	if c.Planner.DependsOnInventory(node) {
		verdict, err = c.Daemon.ResolveNode(ctx, c.Planner.ResolveRequest(node))
		// If the API server has refused upstream's write, the provisional claim counts only while the Node still matches.
		if req := c.Planner.ClaimRequest(node, verdict); req != nil && err == nil && c.upstreamRefusal(node) == nil {
			verdict, err = c.Daemon.ResolveNode(ctx, req)
		}
	}
	return nodeplan.Facts{
		Node: node, Verdict: verdict, Claimants: c.Claimants, Now: time.Now(),
		LastRecordID:   func(n *v1.Node) string { return c.states.get(n).lastRecordID },
		DeletableSince: c.states.get(node).stillDeletableSince(node),
	}, err
}

func (c *Controller) sync(ctx context.Context, name string) error {
	for _, notify := range c.AfterSync {
		defer notify(name)
	}
	c.claims.releaseIfStale(name)
	node := c.CachedNode(name)
	if node == nil {
		c.states.forget(name)
		c.conflicts.forget(name)
		c.refusals.Delete(name)
		c.guard.Forget(name)
		return nil
	}
	state := c.states.get(node)
	if slices.Contains(state.replacedVersions, node.ResourceVersion) {
		c.queue.AddAfter(name, time.Second) // the cache does not show the last sync's write yet
		return nil
	}
	prepared := state.preparedVersion == node.ResourceVersion
	state.replacedVersions, state.preparedVersion = nil, ""
	if prepared {
		c.states.put(node, state)
		c.filter.HandOver(node) // ApproveInitialisation asks the daemon, and has the Node synced if its record has changed
		return nil
	}
	// This comes before the call, so that a change of readiness restarts the wait even while the daemon is down.
	state.deletableSince = state.stillDeletableSince(node)
	_, state.readinessSince = nodeplan.Readiness(node)

	err := c.syncNode(ctx, node, &state)
	c.states.put(node, state)
	return err
}

func (c *Controller) syncNode(ctx context.Context, node *v1.Node, state *state) error {
	facts, err := c.gatherFacts(ctx, node)
	if err != nil {
		return errors.Join(err, c.reportUnavailable(ctx, node, state, err))
	}
	plan := c.claims.planAndReserve(facts)
	state.Outcome, state.InstanceID = plan.Outcome, plan.Instance.GetId()
	if plan.Outcome == nodeplan.Managed {
		state.lastRecordID = plan.Instance.Id
	}
	notices := slices.Concat(plan.Notices, c.trackDeletion(node, plan, state, facts.Now))

	switch {
	case plan.Unclaimed != nil:
		err = c.withdrawClaim(ctx, node, plan.Unclaimed, state)
	case plan.Node == nil:
	case state.flaps.BackingOff(repairOf(plan), facts.Now):
		notices = append(notices, flapNotice(plan))
	default:
		err = c.apply(ctx, node, plan, state)
	}
	if failure := cmp.Or(err, c.upstreamRefusal(node)); plan.Node != nil && isRefusal(failure) {
		notices = append(notices, nodeplan.Noticef(nodeplan.ReasonNodeUpdateRefused,
			"%v; check the shim's RBAC rights, and admission policies on Nodes", failure))
	}

	c.refreshStalePower(ctx, node, plan)
	c.trackConflict(node, plan.ConflictingNode)
	state.Notice = nodeplan.Notice{}
	if len(notices) > 0 {
		state.Notice = notices[0]
		c.queue.AddAfter(node.Name, controller.RecheckInterval)
	}
	return errors.Join(err, c.EnsureEvents(ctx, node, &state.events, notices...))
}

// reportUnavailable tells a new Node why it waits. The Event has only the error's code,
// because its text differs with each attempt.
func (c *Controller) reportUnavailable(ctx context.Context, node *v1.Node, state *state, cause error) error {
	if !nodeplan.Uninitialized(node) || node.Spec.ProviderID != "" && !nodeplan.BelongsToMuster(node) {
		return nil
	}
	state.Outcome, state.InstanceID = nodeplan.Waiting, ""
	state.Notice = nodeplan.Noticef(nodeplan.ReasonInventoryUnavailable,
		"the muster daemon gives no answer (%s); the log of muster-ccm has the details", status.Code(cause))
	return c.EnsureEvents(ctx, node, &state.events, state.Notice)
}

// refreshStalePower has the daemon read the BMC of a Ready Node whose record still says off. Otherwise
// the record would stay wrong, because the failover controller asks only about Nodes that are not Ready.
func (c *Controller) refreshStalePower(ctx context.Context, node *v1.Node, plan nodeplan.Plan) {
	ready, _ := nodeplan.Readiness(node)
	in := plan.Instance
	if !ready || plan.Outcome != nodeplan.Managed || in.Bmc.GetCredentials() == "" || in.Power.GetState() != musterv1.Power_OFF {
		return
	}
	answer, err := c.Daemon.CheckPower(ctx, nodeplan.PowerRequest(node, in))
	if err != nil || answer.Problem == "" {
		c.queue.AddAfter(node.Name, controller.RecheckInterval)
	}
}
