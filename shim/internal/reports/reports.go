// Package reports is the controller that tells the daemon about every Node of the cluster.
//
// Each report has the Nodes that have changed, and a digest of all of them. If the daemon's digest then differs, the
// controller sends every Node again. That one rule repairs a lost report, a restarted shim and a restored daemon.
//
// A matching digest tells the daemon that a machine which is not listed has no Node, and people act on that. So the
// true digest is sent only just after the API server has confirmed how many Nodes there are.
//
// The other controllers only queue a Node's name here, so they never wait for a report.
package reports

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

const (
	// batchDelay lets the changes of many Nodes share a report.
	batchDelay = 200 * time.Millisecond
	// heartbeatInterval is the longest time between two reports.
	heartbeatInterval = time.Minute
	// startupWait bounds how long the first report waits for every Node's first sync.
	startupWait = 10 * time.Second
	// The wait after a failure doubles from firstRetry up to maxRetry.
	firstRetry, maxRetry = 250 * time.Millisecond, 30 * time.Second
	// refusedRetry is the wait after a daemon has said that it takes no reports from this shim.
	refusedRetry = 10 * time.Minute
	// The daemon allows twice this rate.
	requestsPerSecond, requestBurst = 10, 20
)

// A Controller reports the cluster's Nodes.
type Controller struct {
	*controller.Env
	// DrainStatus is nil unless the shim may drain. Set it before Run.
	DrainStatus func(*v1.Node) *musterv1.DrainStatus

	lastSync  func(*v1.Node) controller.SyncResult
	queued    *controller.Batch
	connected chan struct{}

	// Only Run uses these.
	nodes       *nodeList
	unsent      sets.Set[string] // the names of the Nodes whose changes the daemon has not taken
	lastSuccess time.Time
	clusterUID  string
	uidAskedAt  time.Time
	limiter     *rate.Limiter
	lastProblem string // the last one that was logged
}

// New returns a controller that takes each Node's outcome from lastSync.
func New(env *controller.Env, lastSync func(*v1.Node) controller.SyncResult) *Controller {
	c := &Controller{
		Env: env, lastSync: lastSync, queued: controller.NewBatch(), connected: make(chan struct{}, 1),
		nodes: newNodeList(), unsent: sets.New[string](),
		limiter: rate.NewLimiter(requestsPerSecond, requestBurst),
	}
	controller.OnChange(env.NodeInformer, c.Queue, nil)
	return c
}

// Queue has a Node reported, if anything that a report says of it has changed.
func (c *Controller) Queue(name string) { c.queued.Add(name) }

// DaemonConnected has a report sent at once, because the daemon may have been restored.
func (c *Controller) DaemonConnected() { controller.Signal(c.connected) }

// Run reports until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if !c.awaitFirstSyncs(ctx) {
		return
	}
	c.queued.Add(c.NodeInformer.GetStore().ListKeys()...)
	c.updateNodeList()
	clear(c.unsent) // the daemon may have these Nodes already, so the first report has only their digest
	c.lastSuccess = time.Now()

	due := time.NewTimer(0)
	defer due.Stop()
	wake, retry := c.queued.Wake, firstRetry
	for c.awaitNextReport(ctx, due.C, wake) {
		err := c.report(ctx)
		if ctx.Err() != nil {
			return
		}
		c.logProblem(err)

		next := retry
		wake, retry = nil, min(2*retry, maxRetry) // after a failure, a change does not shorten the wait
		switch {
		case err == nil:
			wake, next, retry = c.queued.Wake, heartbeatInterval, firstRetry
			c.lastSuccess = time.Now()
		case errors.Is(err, errCacheBehind):
			wake = c.queued.Wake // a Node that has joined must be known all the same
		case status.Code(err) == codes.PermissionDenied:
			next = refusedRetry
			clear(c.unsent)
		case errors.Is(err, errIgnored):
			next = heartbeatInterval
			clear(c.unsent)
		}
		due.Reset(next)
	}
}

// awaitNextReport waits until there is a reason to report. It returns false if ctx has ended.
func (c *Controller) awaitNextReport(ctx context.Context, due <-chan time.Time, wake <-chan struct{}) bool {
	for {
		select {
		case <-ctx.Done():
			return false
		case <-due:
			return true
		case <-c.connected:
			return true
		case <-wake:
			time.Sleep(batchDelay)
			c.updateNodeList()
			if c.unsent.Len() > 0 {
				return true
			}
		}
	}
}

// awaitFirstSyncs keeps a restarted shim from replacing the outcomes that the daemon has with guesses.
// It returns false if ctx has ended.
func (c *Controller) awaitFirstSyncs(ctx context.Context) bool {
	if !cache.WaitForCacheSync(ctx.Done(), c.NodeInformer.HasSynced) {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-c.connected:
	}
	allSynced := func(context.Context) (bool, error) {
		for _, node := range c.NodeInformer.GetStore().List() {
			if c.lastSync(node.(*v1.Node)).Outcome == "" {
				return false, nil
			}
		}
		return true, nil
	}
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, startupWait, true, allSynced) // guessOutcome covers the rest
	return ctx.Err() == nil
}

// updateNodeList brings the queued Nodes up to date in the list, and notes which have changed.
func (c *Controller) updateNodeList() {
	for name := range c.queued.Take() {
		var report *musterv1.Node
		if node := c.CachedNode(name); node != nil {
			var drain *musterv1.DrainStatus
			if c.DrainStatus != nil {
				drain = c.DrainStatus(node)
			}
			report = describe(c.Planner, node, c.lastSync(node), drain)
		}
		if c.nodes.set(name, report) {
			c.unsent.Insert(name)
		}
	}
}

// logProblem logs a problem once, however long it lasts.
func (c *Controller) logProblem(err error) {
	var problem string
	switch {
	case err == nil:
		if c.lastProblem != "" {
			klog.InfoS("Reporting Nodes to the daemon again")
		}
		c.lastProblem = ""
		return
	case errors.Is(err, errCacheBehind) && time.Since(c.lastSuccess) < 2*heartbeatInterval, status.Code(err) == codes.Unavailable:
		// The first is routine while Nodes join. The second is logged by the inventory watch.
		klog.V(2).InfoS("Will report again", "err", err)
		return
	case status.Code(err) == codes.PermissionDenied:
		problem = "The token may not report Nodes; give the shim a ccm token to use muster status. Nodes are served as usual"
	case errors.Is(err, errIgnored):
		problem = "The daemon does not take this cluster's reports of Nodes"
	default:
		problem = "Cannot report Nodes; muster status will show this cluster as silent"
	}
	if problem != c.lastProblem {
		klog.ErrorS(err, problem)
	}
	c.lastProblem = problem
}
