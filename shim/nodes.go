package shim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// noticeRecheck is how soon a Node with a notice is looked at again, for causes that
// no watch reports: another cluster's record may change, and Events expire.
const noticeRecheck = time.Minute

// The nodeController makes each Node follow its record.
type nodeController struct {
	daemon  *client.Client
	planner *nodeplan.Planner
	kube    kubernetes.Interface
	events  *events

	informer  cache.SharedIndexInformer
	lister    corelisters.NodeLister
	queue     queue
	claims    *claims
	conflicts *conflicts
	sweeper   *sweeper
	states    *states
	outages   *outages
	budget    *budget
	view      *view
	guard     *writeGuard

	afterSync func(nodeName string)
}

func newNodeController(daemon *client.Client, planner *nodeplan.Planner, nodes coreinformers.NodeInformer) *nodeController {
	c := &nodeController{
		daemon: daemon, planner: planner,
		informer: nodes.Informer(), lister: nodes.Lister(), queue: newQueue("muster_nodes"),
		claims: newClaims(nodes.Informer()), states: newStates(), outages: newOutages(), budget: newBudget(planner.Deletion),
		conflicts: newConflicts(), sweeper: newSweeper(nodes.Informer(), planner), guard: newWriteGuard(),
		afterSync: func(string) {},
	}
	c.view = &view{visible: func(node *v1.Node) bool {
		return planner.Selects(node) && (nodeplan.HasSyncAnnotation(node) || c.states.get(node).outcome == nodeplan.Retired)
	}}
	utilruntime.Must(c.informer.SetTransform(slim)) // these fail only on an informer that has started
	_, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    c.queue.addObject,
		DeleteFunc: c.nodeChanged,
		UpdateFunc: func(old, node any) {
			if !samePlan(old.(*v1.Node), node.(*v1.Node)) {
				c.nodeChanged(node)
			}
		},
	})
	utilruntime.Must(err)
	return c
}

// nodeChanged queues a Node, and those that wait for it to give up its machine.
func (c *nodeController) nodeChanged(object any) {
	name, err := cache.DeletionHandlingMetaNamespaceKeyFunc(object)
	if err != nil {
		return
	}
	c.queue.Add(name)
	for _, waiting := range c.conflicts.waitingFor(name) {
		c.queue.Add(waiting)
	}
}

// slim drops the bulk of a cached Node. An update without these leaves them as they
// are, and the status is only ever patched.
func slim(object any) (any, error) {
	if node, ok := object.(*v1.Node); ok {
		node.ManagedFields = nil
		node.Status = v1.NodeStatus{
			Addresses: node.Status.Addresses, NodeInfo: v1.NodeSystemInfo{SystemUUID: node.Status.NodeInfo.SystemUUID},
			Conditions: slices.Clone(slices.DeleteFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type != v1.NodeReady })),
		}
	}
	return object, nil
}

// samePlan reports whether an update, such as a heartbeat, left alone all that a plan reads.
func samePlan(a, b *v1.Node) bool {
	aReady, aSince := nodeplan.Readiness(a)
	bReady, bSince := nodeplan.Readiness(b)
	return a.UID == b.UID && aReady == bReady && aSince.Equal(bSince) &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		slices.Equal(a.Status.Addresses, b.Status.Addresses) && a.Status.NodeInfo.SystemUUID == b.Status.NodeInfo.SystemUUID &&
		equality.Semantic.DeepEqual(a.Spec, b.Spec)
}

func (c *nodeController) run(ctx context.Context, workers int) {
	if cache.WaitForCacheSync(ctx.Done(), c.informer.HasSynced) {
		c.queue.work(ctx, workers, c.sync)
		c.followInventory(ctx)
	}
}

// ask gathers the facts about a Node, with the daemon's verdict as of now.
func (c *nodeController) ask(ctx context.Context, node *v1.Node) (nodeplan.Facts, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var verdict *musterv1.ResolveNodeResponse
	var err error
	if c.planner.DependsOnInventory(node) {
		verdict, err = c.daemon.ResolveNode(ctx, c.planner.ResolveRequest(node))
	}
	return nodeplan.Facts{
		Node: node, Verdict: verdict, Claimants: c.claims.cached, LastRecordID: func(n *v1.Node) string { return c.states.get(n).served },
		DeletableSince: c.states.get(node).doomedSince(node), Now: time.Now(),
	}, err
}

// plan is for those who only read. A writer must use claims.plan.
func (c *nodeController) plan(ctx context.Context, node *v1.Node) (nodeplan.Plan, error) {
	facts, err := c.ask(ctx, node)
	if err != nil {
		return nodeplan.Plan{}, fmt.Errorf("ask muster about Node %s: %w", node.Name, err)
	}
	return c.planner.Plan(facts), nil
}

func (c *nodeController) sync(ctx context.Context, name string) error {
	defer c.afterSync(name)
	c.claims.settle(name)
	node, err := c.lister.Get(name)
	if apierrors.IsNotFound(err) {
		c.states.forget(name)
		c.outages.forget(name)
		c.guard.forget(name)
		c.conflicts.forget(name)
		return nil
	} else if err != nil {
		return err
	}
	state := c.states.get(node)
	if slices.Contains(state.overwritten, node.ResourceVersion) {
		c.queue.AddAfter(name, time.Second) // the cache has yet to show our own write
		return nil
	}
	if ready, _ := nodeplan.Readiness(node); !ready {
		c.outages.of(node)
	} else if c.outages.forget(name); c.heldBack(node) {
		return c.returnToService(ctx, node) // its write brings the Node here again
	}
	// The wait for deletion is judged here, as it must also be while the daemon is down.
	state.overwritten, state.seenDoomed = nil, state.doomedSince(node)
	_, state.readinessSince = nodeplan.Readiness(node)
	defer func() { c.states.put(node, state) }()

	facts, err := c.ask(ctx, node)
	if err != nil {
		if nodeplan.Uninitialized(node) && (node.Spec.ProviderID == "" || nodeplan.BelongsToMuster(node)) {
			state.outcome = nodeplan.Waiting
			err = errors.Join(err, c.events.stand(ctx, node, &state.posted, unavailable(err)))
		}
		return err
	}

	plan := c.claims.plan(c.planner, facts)
	if state.outcome = plan.Outcome; plan.Outcome == nodeplan.Managed && node.Spec.ProviderID != "" {
		state.served = plan.Instance.Id
	}
	plan.Notices = append(plan.Notices, c.trackDeletion(node, plan, &state, facts.Now)...)
	if plan.Node != nil {
		if notice, truce := state.contest.truce(plan, facts.Now); truce {
			plan.Notices = append(plan.Notices, notice)
		} else if err = c.apply(ctx, node, plan, &state); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			plan.Notices = append(plan.Notices, nodeplan.Notice{
				Reason: nodeplan.ReasonNodeUpdateRefused, Message: fmt.Sprintf("%v; check the shim's RBAC rights, and admission policies on Nodes", err),
			})
		}
	}

	c.refreshPower(ctx, node, plan)
	c.trackConflict(node, plan.ConflictingNode)
	if len(plan.Notices) > 0 {
		c.queue.AddAfter(name, noticeRecheck)
	}
	return errors.Join(err, c.events.stand(ctx, node, &state.posted, plan.Notices...))
}

// unavailable leaves out the error's own words, which differ with each attempt.
func unavailable(err error) nodeplan.Notice {
	return nodeplan.Notice{
		Reason:  nodeplan.ReasonInventoryUnavailable,
		Message: fmt.Sprintf("the muster daemon gives no answer (%s); the log of muster-ccm has the details", status.Code(err)),
	}
}
