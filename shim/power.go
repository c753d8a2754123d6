package shim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Kubernetes goes by the key. The value says who set the taint, and so may lift it,
// in a way that holds without the daemon, the record or the note.
var ourOutOfService = v1.Taint{Key: v1.TaintNodeOutOfService, Value: ProviderName, Effect: v1.TaintEffectNoExecute}

func isOurOutOfService(t v1.Taint) bool {
	return t.MatchTaint(&ourOutOfService) && t.Value == ourOutOfService.Value
}

func isOutOfService(t v1.Taint) bool { return t.Key == v1.TaintNodeOutOfService }

func isShutdown(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintNodeShutdown }

func powerQuestion(node *v1.Node, plan nodeplan.Plan) *musterv1.CheckPowerRequest {
	question := &musterv1.CheckPowerRequest{Ref: plan.Instance.Id}
	if uuid := node.Status.NodeInfo.SystemUUID; strings.Contains(uuid, "-") { // or else it is a machine-id, which no BMC knows
		question.SystemUuid = uuid
	}
	return question
}

// checkPower reports whether the machine of a Node that is not Ready is off. It never waits for a BMC.
func (c *nodeController) checkPower(ctx context.Context, node *v1.Node) (bool, error) {
	outage := c.outages.of(node)
	plan, err := c.plan(ctx, node)
	if err != nil || plan.Instance == nil {
		return false, err
	}
	sent := time.Now()
	answer, err := c.daemon.CheckPower(ctx, powerQuestion(node, plan))
	if err != nil {
		return false, fmt.Errorf("ask muster about the power of Node %s: %w", node.Name, err)
	}

	var notices []nodeplan.Notice
	if answer.Problem != "" {
		notices = append(notices, nodeplan.Notice{Reason: nodeplan.ReasonPowerUnknown, Message: answer.Problem})
	}
	confirmed := outage.confirmsOff(plan.Instance.Etag, answer, sent, time.Now())
	if !outage.offBy.IsZero() && c.mayFailOver(node, plan) {
		var doubt string
		doubt, err = c.failOver(ctx, node, plan, &outage.heartbeat, confirmed)
		if doubt != "" {
			message := fmt.Sprintf("the BMC of %s says off, but %s", plan.Instance.Name, doubt)
			notices = append(notices, nodeplan.Notice{Reason: nodeplan.ReasonOutOfServiceHeld, Message: message})
		}
	}
	// None of this may cost the Node its shutdown taint, and the next pass tries again.
	if err = errors.Join(err, c.events.stand(ctx, node, &outage.posted, notices...)); err != nil && !apierrors.IsConflict(err) {
		klog.ErrorS(err, "Will try again", "node", node.Name)
	}
	return answer.Power.GetState() == musterv1.Power_OFF, nil
}

func (c *nodeController) mayFailOver(node *v1.Node, plan nodeplan.Plan) bool {
	return c.planner.OutOfServiceTaint && plan.Outcome == nodeplan.Managed && !slices.ContainsFunc(node.Spec.Taints, isOutOfService)
}

// failOver is called from the first reading of off, so that the kubelet's Lease is watched from then on.
// Once a second reading confirms it, the Node is taken out of service, unless there is a doubt that the BMC
// is this machine's. Releasing the volumes of a machine that still runs would corrupt them.
func (c *nodeController) failOver(
	ctx context.Context, node *v1.Node, plan nodeplan.Plan, h *heartbeat, confirmed bool,
) (doubt string, err error) {
	kubelet, err := c.checkKubelet(ctx, node, h)
	switch {
	case !confirmed:
		return "", err
	case slices.ContainsFunc(plan.Notices, func(n nodeplan.Notice) bool { return n.Reason == nodeplan.ReasonHardwareChanged }):
		return "the Node's system UUID is not the record's; correct the record", err
	case kubelet == kubeletAlive:
		return "its kubelet has sent a heartbeat since; if that goes on, bmc.url is another machine's", nil
	case kubelet == kubeletSilent:
		return "", c.takeOutOfService(ctx, node, plan.Instance)
	default:
		return "", err
	}
}

func (c *nodeController) takeOutOfService(ctx context.Context, node *v1.Node, in *musterv1.Instance) error {
	taint := ourOutOfService
	taint.TimeAdded = new(metav1.Now())
	if err := c.replaceTaints(ctx, node, append(slices.Clone(node.Spec.Taints), taint)); err != nil {
		return err
	}
	takenOutOfService.Inc()
	return c.events.post(ctx, node, nodeplan.Notice{
		Reason:  nodeplan.ReasonOutOfService,
		Message: fmt.Sprintf("the BMC of %s has said twice that it is off, so Kubernetes may release its pods and volumes; the taint goes when the Node is Ready", in.Name),
	})
}

// heldBack reports whether a Ready Node has a taint from its outage that nobody else will lift.
// Upstream lifts the shutdown taint, but only from the Nodes that it sees.
func (c *nodeController) heldBack(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, isOurOutOfService) ||
		slices.ContainsFunc(node.Spec.Taints, isShutdown) && nodeplan.BelongsToMuster(node) && !c.view.visible(node)
}

// returnToService asks nobody, and heeds no setting. A Ready Node must be able to run pods, even the daemon's.
func (c *nodeController) returnToService(ctx context.Context, node *v1.Node) error {
	lifted := func(t v1.Taint) bool { return isOurOutOfService(t) || isShutdown(t) }
	if err := c.replaceTaints(ctx, node, slices.DeleteFunc(slices.Clone(node.Spec.Taints), lifted)); err != nil {
		return err
	}
	return c.events.post(ctx, node, nodeplan.Notice{Reason: nodeplan.ReasonBackInService, Message: "the Node is Ready, so the taints of its outage are lifted"})
}

// replaceTaints fails if the Node has changed since it was read, such as by becoming Ready.
func (c *nodeController) replaceTaints(ctx context.Context, node *v1.Node, taints []v1.Taint) error {
	_, err := c.patch(ctx, node.Name, node.ResourceVersion, object{"metadata": object{}, "spec": object{"taints": taints}})
	if err == nil {
		nodeWrites.Inc()
	}
	return err
}

// refreshPower has the BMC of a Ready Node asked while its record still says off. Nobody else would.
func (c *nodeController) refreshPower(ctx context.Context, node *v1.Node, plan nodeplan.Plan) {
	if ready, _ := nodeplan.Readiness(node); ready && plan.Outcome == nodeplan.Managed && plan.Instance.Bmc.GetCredentials() != "" &&
		plan.Instance.Power.GetState() == musterv1.Power_OFF {
		if answer, err := c.daemon.CheckPower(ctx, powerQuestion(node, plan)); err != nil || answer.Problem == "" {
			c.queue.AddAfter(node.Name, noticeRecheck)
		}
	}
}
