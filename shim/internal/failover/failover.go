// Package failover is the controller for Nodes that are not Ready. It asks the daemon whether their machines are off,
// and upstream sets the shutdown taint on that answer. With outOfServiceTaint, it then sets the out-of-service taint,
// which makes Kubernetes release a Node's pods and volumes. It removes that taint when the Node is Ready again.
//
// Releasing the volumes of a machine that still runs would corrupt them. So the taint needs all of this:
//
//   - The Node is Managed and not Ready, and had the shutdown taint at the previous check.
//   - Two readings of the BMC that began during this outage say off.
//   - The Node's system UUID does not contradict the record's.
//   - The kubelet has stopped renewing its Lease.
//   - The Node has not changed since the check began.
//
// With a fence, a person declares that the machine is dead. That needs no setting and no BMC, but the last two rules hold.
package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

// Kubernetes reads only this taint's key. The value shows that muster set it and so may remove it,
// even when the daemon is down, or the record or the sync annotation is gone.
var outOfService = v1.Taint{Key: v1.TaintNodeOutOfService, Value: "muster", Effect: v1.TaintEffectNoExecute}

func isOurOutOfService(t v1.Taint) bool {
	return t.MatchTaint(&outOfService) && t.Value == outOfService.Value
}

func isShutdown(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintNodeShutdown }

// A Controller checks the power of Nodes that are not Ready, and takes those that are off out of service.
type Controller struct {
	*controller.Env
	// OnFenceHeld is called with a Node's name when its FenceHeld may have changed. Set it before Run.
	OnFenceHeld func(nodeName string)

	plan    controller.PlanFunc
	period  time.Duration
	workers int
	queue   controller.Queue
	outages sync.Map // each Node's *outage, by its name
}

// New returns a controller that checks each Node that is not Ready once per period.
func New(env *controller.Env, plan controller.PlanFunc, period time.Duration, workers int) *Controller {
	c := &Controller{Env: env, plan: plan, period: period, workers: workers, queue: controller.NewQueue("muster_failover")}
	controller.OnChange(env.NodeInformer, c.queue.Add, func(before, after *v1.Node) bool {
		return c.needsPowerCheck(before) || c.needsPowerCheck(after) || c.needsTaintsRemoved(after)
	})
	return c
}

// Run starts the workers, which stop when ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if cache.WaitForCacheSync(ctx.Done(), c.NodeInformer.HasSynced) {
		c.queue.Work(ctx, c.workers, c.sync)
	}
}

// IsOff reports whether the latest check found a Node's machine off. It is false if that check failed,
// or was about an earlier outage or another Node of this name.
func (c *Controller) IsOff(node *v1.Node) bool {
	o := c.outageOf(node)
	return o != nil && o.off.Load() && c.needsPowerCheck(node)
}

// followsRecord reports whether a Node is within nodeSelector and has been synced.
// A Node that was never synced may be another machine than its providerID says.
func (c *Controller) followsRecord(node *v1.Node) bool {
	return c.Planner.Selects(node) && nodeplan.HasSyncAnnotation(node)
}

func (c *Controller) needsPowerCheck(node *v1.Node) bool {
	ready, _ := nodeplan.Readiness(node)
	return !ready && c.followsRecord(node)
}

// needsTaintsRemoved reports whether a Node is Ready, but has a taint from its outage that nothing else will remove.
// Upstream removes the shutdown taint, but only from the Nodes that it sees.
func (c *Controller) needsTaintsRemoved(node *v1.Node) bool {
	if ready, _ := nodeplan.Readiness(node); !ready {
		return false
	}
	return slices.ContainsFunc(node.Spec.Taints, isOurOutOfService) ||
		slices.ContainsFunc(node.Spec.Taints, isShutdown) && nodeplan.BelongsToMuster(node) && !c.followsRecord(node)
}

func (c *Controller) sync(ctx context.Context, name string) (err error) {
	node := c.CachedNode(name)
	if node == nil {
		c.outages.Delete(name)
		return nil
	}
	if !c.needsPowerCheck(node) {
		c.outages.Delete(name)
		return c.returnToService(ctx, node)
	}
	o := c.outageOf(node)
	if o == nil {
		_, since := nodeplan.Readiness(node)
		o = &outage{uid: node.UID, readinessSince: since, start: time.Now()}
		c.outages.Store(name, o)
	}

	// Updates of the Node and retries also lead here, but they do not make the checks more frequent.
	if !time.Now().Before(o.nextCheck) {
		err = c.check(ctx, node, o)
		o.nextCheck = time.Now().Add(c.period)
	}
	c.queue.AddAfter(name, time.Until(o.nextCheck))
	return err
}

// check gets the daemon's latest power reading for a Node, and acts on it. The daemon does not wait for the BMC.
func (c *Controller) check(ctx context.Context, node *v1.Node, o *outage) error {
	plan, err := c.plan(ctx, node)
	if err != nil || plan.Instance == nil {
		o.off.Store(false)
		if err == nil { // the Node has no record now, and its own notice says why
			c.setFenceHeld(node, o, nil)
		}
		return err
	}
	sent := time.Now()
	answer, err := c.Daemon.CheckPower(ctx, nodeplan.PowerRequest(node, plan.Instance))
	o.off.Store(answer.GetPower().GetState() == musterv1.Power_OFF)
	if err != nil {
		return fmt.Errorf("ask muster about the power of Node %s: %w", node.Name, err)
	}
	confirmed := o.confirmsOff(plan.Instance.Etag, answer, sent, time.Now())

	var notices []nodeplan.Notice
	if answer.Problem != "" {
		notices = append(notices, nodeplan.Notice{Reason: nodeplan.ReasonPowerUnknown, Message: answer.Problem})
	}
	mayFailOver := c.Planner.OutOfServiceTaint && plan.Outcome == nodeplan.Managed && !nodeplan.HasTaint(node, outOfService.Key)
	var held *nodeplan.Notice
	switch {
	case answer.Fence != nil && !nodeplan.HasTaint(node, outOfService.Key):
		held, err = c.fence(ctx, node, plan.Instance, answer.Fence, o)
	case mayFailOver && !o.firstOff.IsZero():
		var whyHeld string
		whyHeld, err = c.failOver(ctx, node, plan, o, confirmed)
		if whyHeld != "" {
			notices = append(notices, nodeplan.Noticef(nodeplan.ReasonOutOfServiceHeld,
				"the BMC of %s says off, but %s", plan.Instance.Name, whyHeld))
		}
	}
	if held != nil {
		notices = append(notices, *held)
	}
	c.setFenceHeld(node, o, held)
	o.hadShutdownTaint = slices.ContainsFunc(node.Spec.Taints, isShutdown)
	return errors.Join(err, c.EnsureEvents(ctx, node, &o.events, notices...))
}

// failOver takes a Node out of service if the rules allow it, or returns why the BMC may be another machine's.
// It is called from the first reading of off, so that the kubelet's Lease is watched from then on.
func (c *Controller) failOver(
	ctx context.Context, node *v1.Node, plan nodeplan.Plan, o *outage, confirmed bool,
) (whyHeld string, err error) {
	kubelet, err := c.checkKubelet(ctx, node, &o.heartbeat)
	switch {
	case !confirmed:
		return "", err
	case plan.HasNotice(nodeplan.ReasonHardwareChanged):
		return "the Node's system UUID is not the record's; correct the record", err
	case kubelet == kubeletAlive:
		return "its kubelet has sent a heartbeat since; if that goes on, bmc.url is another machine's", nil
	case kubelet == kubeletSilent && o.hadShutdownTaint:
		return "", c.takeOutOfService(ctx, node, fmt.Sprintf("the BMC of %s has said twice that it is off", plan.Instance.Name))
	default:
		return "", err
	}
}

func (c *Controller) takeOutOfService(ctx context.Context, node *v1.Node, why string) error {
	taint := outOfService
	taint.TimeAdded = new(metav1.Now())
	if err := c.replaceTaints(ctx, node, append(slices.Clone(node.Spec.Taints), taint)); err != nil {
		return err
	}
	metrics.OutOfService.Inc()
	return c.PostEvent(ctx, node, nodeplan.Noticef(nodeplan.ReasonOutOfService,
		"%s, so Kubernetes may release its pods and volumes; the taint is removed when the Node is Ready", why))
}

// returnToService removes an outage's taints from a Ready Node. It does not ask the daemon or read
// outOfServiceTaint, because a Ready Node must be able to run pods, and the daemon may be one of them.
func (c *Controller) returnToService(ctx context.Context, node *v1.Node) error {
	if !c.needsTaintsRemoved(node) {
		return nil
	}
	fromOutage := func(t v1.Taint) bool { return isOurOutOfService(t) || isShutdown(t) }
	if err := c.replaceTaints(ctx, node, slices.DeleteFunc(slices.Clone(node.Spec.Taints), fromOutage)); err != nil {
		return err
	}
	return c.PostEvent(ctx, node, nodeplan.Noticef(nodeplan.ReasonBackInService,
		"the Node is Ready, so the taints of its outage were removed"))
}

// replaceTaints fails if the Node has changed since it was read, such as by becoming Ready.
func (c *Controller) replaceTaints(ctx context.Context, node *v1.Node, taints []v1.Taint) error {
	_, err := c.PatchNode(ctx, node, controller.Patch{"spec": controller.Patch{"taints": taints}})
	if err == nil {
		metrics.NodeWrites.Inc()
	}
	return err
}
