package autoscaler

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/shim/internal/controller"
)

const (
	// pollInterval is how soon the leader learns of what the autoscaler has asked of another replica.
	pollInterval = 2 * time.Second
	// advanceTimeout leaves the daemon time to find that a BMC hangs, and to note that.
	advanceTimeout = 55 * time.Second
	workers        = 32
)

// A Controller advances the members of the cluster's pools, and shows their states on their Nodes.
type Controller struct {
	*controller.Env
	poolCache *poolCache
	plan      controller.PlanFunc
	// members has the ids of records to advance, and nodes the names of Nodes to annotate.
	members, nodes controller.Queue

	// cancelFuncs has the context.CancelFunc of each member that is being advanced, by its id.
	cancelFuncs sync.Map
	// events has the *controller.PostedEvents of each failed member's Node, by the Node's name.
	events   sync.Map
	snapshot atomic.Pointer[snapshot] // the last one, or nil before the first
	logLimit rate.Sometimes
}

// NewController registers its event handlers.
func (a *Autoscaler) NewController(env *controller.Env, plan controller.PlanFunc) *Controller {
	c := &Controller{
		Env: env, poolCache: a.poolCache, plan: plan, logLimit: rate.Sometimes{Interval: time.Minute},
		members: controller.NewQueue("muster_pool_members"), nodes: controller.NewQueue("muster_pool_nodes"),
	}
	c.members.Timeout = advanceTimeout
	controller.OnObjectChange(env.NodeInformer, c.nodeChanged, func(before, after *v1.Node) bool {
		c.cancelIfDrainEnded(before, after)
		// An update matters if it changed anything that the daemon is told. A heartbeat does not.
		return controller.NodeDiffers(before, after) || before.Status.NodeInfo.BootID != after.Status.NodeInfo.BootID ||
			!equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable)
	})
	return c
}

// nodeChanged is called with a Node as it was, and as it is.
func (c *Controller) nodeChanged(node *v1.Node) {
	snap := c.snapshot.Load()
	if snap == nil {
		return // the first snapshot queues everything
	}
	c.nodes.Add(node.Name)
	if m := snap.memberOf(node); m != nil {
		c.members.Add(m.Id)
	}
}

// Run follows the pools until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), c.NodeInformer.HasSynced) {
		return
	}
	c.poolCache.setOnLoad(c.queueChanges)
	c.members.Work(ctx, workers, c.advance)
	c.nodes.Work(ctx, workers, c.syncNode)
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, controller.CallTimeout)
		defer cancel()
		snap, err := c.poolCache.reload(ctx)
		if err == nil {
			err = snap.skipped
		}
		c.logSometimes(err)
	}, pollInterval)
}

// logSometimes limits the log of the daemon's errors, because the same one comes again for every member.
func (c *Controller) logSometimes(err error) {
	if err != nil {
		c.logLimit.Do(func() { klog.ErrorS(err, "Cannot scale the machine pools") })
	}
}

// queueChanges queues what differs from the last snapshot.
func (c *Controller) queueChanges(next *snapshot) {
	last := c.snapshot.Swap(next)
	if last == nil || last.skipped != nil && next.skipped == nil {
		c.nodes.AddAll(c.NodeInformer.GetStore().ListKeys())
	}
	last = cmp.Or(last, new(snapshot))
	for _, snap := range []*snapshot{last, next} {
		for id, m := range snap.byID {
			if sameMember(last.byID[id], next.byID[id]) {
				continue
			}
			c.members.Add(id)
			for _, node := range c.nodesOf(m) {
				c.nodes.Add(node.Name)
			}
		}
	}
}

func sameMember(a, b *member) bool {
	return a != nil && b != nil && a.Etag == b.Etag && proto.Equal(a.Status, b.Status) && a.NodeName == b.NodeName &&
		a.ScaleDownDisabled == b.ScaleDownDisabled && a.pool.Etag == b.pool.Etag && a.pool.Paused == b.pool.Paused
}

// nodesOf returns the cached Nodes that claim a member's record, the oldest first.
func (c *Controller) nodesOf(m *member) (nodes []*v1.Node) {
	for _, key := range m.claimKeys() {
		for _, node := range c.Claimants(key) {
			if !slices.ContainsFunc(nodes, func(known *v1.Node) bool { return known.Name == node.Name }) {
				nodes = append(nodes, node)
			}
		}
	}
	slices.SortFunc(nodes, func(a, b *v1.Node) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return nodes
}
