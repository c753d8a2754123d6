// Package drain is the controller that looks at the pods of cordoned Nodes, and evicts them if the record asks for it.
//
// It has no cache of pods, and no watch on them. It lists one Node's pods from the API server's own cache, which has an
// index for that, and does so less and less often while nothing changes. Such a list may be old, so only a consistent
// read makes a Node count as drained.
//
// It stores nothing. A new leader finds the same pods, and goes on.
package drain

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

const (
	workers     = 16
	syncTimeout = time.Minute
	// The wait between two inspections of a Node starts at firstWait, and doubles while they find the same. Its maximum is
	// chosen so that all cordoned Nodes together make one request per requestInterval, but is kept within the two limits.
	firstWait                     = 500 * time.Millisecond
	requestInterval               = 200 * time.Millisecond
	lowestMaxWait, highestMaxWait = 5 * time.Second, 10 * time.Minute
)

// A Controller drains Nodes, and knows how far each cordoned Node is drained.
type Controller struct {
	*controller.Env
	plan    controller.PlanFunc
	evict   func(context.Context, *v1.Pod) error
	cordons *cordons
	queue   controller.Queue
	// Checks have their own workers, so that they never wait for evictions.
	checkQueue controller.Queue
	checks     atomic.Pointer[musterv1.WatchDrainChecksResponse]
}

// New returns a controller that calls changed with the name of each Node whose Status may have changed.
func New(env *controller.Env, plan controller.PlanFunc, changed func(nodeName string)) *Controller {
	c := &Controller{
		Env: env, plan: plan, cordons: newCordons(env.CachedNode, changed),
		queue: controller.NewQueue("muster_drain"), checkQueue: controller.NewQueue("muster_drain_checks"),
	}
	c.evict, c.queue.Timeout = c.postEviction, syncTimeout
	controller.OnObjectChange(env.NodeInformer, c.nodeChanged, func(a, b *v1.Node) bool {
		return controller.NodeDiffers(a, b) || a.Status.NodeInfo.BootID != b.Status.NodeInfo.BootID ||
			!slices.Equal(attachedVolumes(a), attachedVolumes(b))
	})
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if cache.WaitForCacheSync(ctx.Done(), c.NodeInformer.HasSynced) {
		c.queue.Work(ctx, workers, c.sync)
		c.checkQueue.Work(ctx, workers, c.answerCheck)
		controller.KeepWatching(ctx, "Cannot follow the daemon's checks, so it cannot confirm that a Node is drained", c.watchChecks)
	}
}

// Queue queues a Node whose record may have changed.
func (c *Controller) Queue(name string) { c.queue.Add(name) }

// Status returns what the latest inspection of a cached Node found, or nil if there was none since its cordon and its boot.
// A Node that has a status is cordoned, even if the cache does not show that yet.
func (c *Controller) Status(node *v1.Node) *musterv1.DrainStatus { return c.cordons.statusOf(node) }

func (c *Controller) nodeChanged(node *v1.Node) {
	c.cordons.observe(node)
	c.queue.Add(node.Name)
	c.checkQueue.Add(node.Name)
}

func (c *Controller) sync(ctx context.Context, name string) error {
	node := c.CachedNode(name)
	if node == nil || !c.Planner.Selects(node) {
		c.cordons.forget(name)
		return nil
	}
	cordon := c.cordons.getOrStart(node)
	if cordon == nil {
		return nil
	}
	maintenance, daemonErr := c.requestedDrain(ctx, node)
	if daemonErr == nil && !proto.Equal(maintenance, cordon.maintenance.Load()) {
		cordon.maintenance.Store(maintenance)
		cordon.refusals.Store(nil)
		cordon.wait, cordon.nextInspection = 0, time.Time{}
	}

	var err error
	hasChanged := node.ResourceVersion != cordon.lastVersion || !sameFindings(c.Status(node), cordon.lastStatus)
	if hasChanged || !time.Now().Before(cordon.nextInspection) {
		err = c.inspectAndEvict(ctx, node, cordon)
	}
	c.queue.AddAfter(name, time.Until(cordon.nextInspection))
	return errors.Join(daemonErr, err)
}

// requestedDrain asks the daemon, and returns the maintenance that asks for a Node to be drained now, or nil.
func (c *Controller) requestedDrain(ctx context.Context, node *v1.Node) (*musterv1.Maintenance, error) {
	if !node.Spec.Unschedulable {
		return nil, nil
	}
	plan, err := c.plan(ctx, node)
	if err != nil || plan.Outcome != nodeplan.Managed || plan.Instance.GetMaintenance().GetDrain() == nil {
		return nil, err
	}
	return plan.Instance.Maintenance, nil
}

// inspectAndEvict inspects a Node, evicts what it may, and decides when to inspect it again.
func (c *Controller) inspectAndEvict(ctx context.Context, node *v1.Node, cordon *cordon) error {
	found := c.inspect(ctx, node, cordon)
	c.cordons.publish(cordon, found, "")

	var evictErr error
	if pods := found.evictableNow(); len(pods) > 0 {
		evictErr = c.evictAll(ctx, cordon, found.maintenance, pods)
		found.requests += len(pods)
		c.cordons.publish(cordon, found, "")
	}

	after := c.Status(node)
	if !sameFindings(after, cordon.lastStatus) {
		cordon.wait = 0
	}
	maxWait := time.Duration(c.cordons.count()*found.requests) * requestInterval
	maxWait = min(max(maxWait, lowestMaxWait), highestMaxWait)
	cordon.wait = min(max(2*cordon.wait, firstWait), maxWait)
	cordon.nextInspection, cordon.lastVersion, cordon.lastStatus = time.Now().Add(cordon.wait), node.ResourceVersion, after
	return errors.Join(found.err, evictErr, c.postEvents(ctx, node, cordon, after))
}

func sameFindings(a, b *musterv1.DrainStatus) bool {
	return a.GetPods() == b.GetPods() && a.GetMessage() == b.GetMessage()
}

// postEvents writes the Events of a drain that a record asks for.
func (c *Controller) postEvents(ctx context.Context, node *v1.Node, cordon *cordon, status *musterv1.DrainStatus) error {
	if cordon.maintenance.Load() == nil || status == nil {
		cordon.postedStage, cordon.events = "", controller.PostedEvents{}
		return nil
	}
	stage := nodeplan.Noticef(nodeplan.ReasonDraining, "the machine's maintenance asks for the Node's pods to be evicted")
	if status.Drained {
		stage = nodeplan.Noticef(nodeplan.ReasonDrained, "no pod is left to evict, and no volume to detach")
	}
	if stage.Reason != cordon.postedStage {
		if err := c.PostEvent(ctx, node, stage); err != nil {
			return err
		}
		cordon.postedStage = stage.Reason
	}
	var notices []nodeplan.Notice
	if status.Blocked {
		notices = append(notices, nodeplan.Notice{Reason: nodeplan.ReasonDrainBlocked, Message: status.Message})
	}
	return c.EnsureEvents(ctx, node, &cordon.events, notices...)
}
