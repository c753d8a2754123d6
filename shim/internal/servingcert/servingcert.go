// Package servingcert is the controller that approves a kubelet's serving certificate, if the Node's record has every
// name and address in the request. It never denies a request, because the record may be corrected later.
package servingcert

import (
	"context"
	"errors"
	"fmt"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

type signingRequest = certificatesv1.CertificateSigningRequest

// A Controller approves kubelets' serving certificates.
type Controller struct {
	*controller.Env
	plan      controller.PlanFunc
	informer  cache.TypedSharedIndexInformer[*signingRequest]
	pendingOf func(username string) []*signingRequest
	queue     controller.Queue
	events    map[string]pendingEvents // by request name; there is only one worker, so it needs no lock
}

type pendingEvents struct{ onRequest, onNode controller.PostedEvents }

// New returns a controller that watches CertificateSigningRequests.
func New(env *controller.Env, plan controller.PlanFunc) *Controller {
	c := &Controller{
		Env: env, plan: plan, informer: env.Informers.Certificates().V1().CertificateSigningRequests().TypedInformer(),
		queue: controller.NewQueue("muster_serving_certs"), events: map[string]pendingEvents{},
	}
	c.pendingOf = controller.AddIndex(c.informer, "requester", func(csr *signingRequest) []string {
		if !isPending(csr) {
			return nil
		}
		return []string{csr.Spec.Username}
	})
	controller.OnChange(c.informer, c.queue.Add, nil)
	return c
}

// Run starts the worker, which stops when ctx ends.
func (c *Controller) Run(ctx context.Context) {
	if cache.WaitForCacheSync(ctx.Done(), c.informer.HasSynced, c.NodeInformer.HasSynced) {
		c.queue.Work(ctx, 1, c.sync)
	}
}

// QueueRequestsOf has a Node's pending requests looked at again, after the Node or its record has changed.
func (c *Controller) QueueRequestsOf(nodeName string) {
	for _, csr := range c.pendingOf(nodeUserPrefix + nodeName) {
		c.queue.Add(csr.Name)
	}
}

func isPending(csr *signingRequest) bool {
	return csr.Spec.SignerName == certificatesv1.KubeletServingSignerName && len(csr.Status.Conditions) == 0
}

func (c *Controller) sync(ctx context.Context, name string) error {
	csr := controller.Cached(c.informer, name)
	if csr == nil || !isPending(csr) {
		delete(c.events, name)
		return nil
	}

	nodeName, byNode := requestingNode(csr)
	if !byNode {
		return c.leavePending(ctx, csr, nil, fmt.Sprintf(
			"it was made by %s, who is not a Node; look at it, and deny it", refusal.Quote(csr.Spec.Username)))
	}
	node := c.CachedNode(nodeName)
	if node == nil {
		return c.leavePending(ctx, csr, nil, fmt.Sprintf("there is no Node %s yet", refusal.Quote(nodeName)))
	}
	plan, err := c.plan(ctx, node)
	switch {
	case err != nil:
		return err
	case plan.Outcome != nodeplan.Managed:
		// No Event goes on the Node. Either it is not muster's, or it has an Event that says why already.
		return c.leavePending(ctx, csr, nil, fmt.Sprintf(
			"muster does not serve Node %s, which is %s; see that Node's Events, or approve it yourself",
			nodeName, plan.Outcome))
	case !nodeplan.HasSyncAnnotation(node) || node.Spec.ProviderID == "":
		return nil // the Node may still become another machine; its next sync queues the request again
	}
	if problem := checkServingCert(csr, nodeName, plan.Instance); problem != nil {
		return c.leavePending(ctx, csr, node, problem.Error())
	}
	return c.approve(ctx, csr, node, fmt.Sprintf("the record of %s has every name in the request %s", plan.Instance.Name, name))
}

func (c *Controller) approve(ctx context.Context, csr *signingRequest, node *v1.Node, message string) error {
	csr = csr.DeepCopy()
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
		Type: certificatesv1.CertificateApproved, Status: v1.ConditionTrue,
		Reason: "MusterRecord", Message: message, LastUpdateTime: metav1.Now(),
	}}
	_, err := c.Kube.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, csr.Name, csr, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	metrics.CertsApproved.Inc()
	return c.PostEvent(ctx, node, nodeplan.Notice{Reason: nodeplan.ReasonServingCertApproved, Message: message})
}

// leavePending says why in an Event on the request, and in one on the Node if that is not nil.
func (c *Controller) leavePending(ctx context.Context, csr *signingRequest, node *v1.Node, why string) error {
	c.queue.AddAfter(csr.Name, controller.RecheckInterval)
	notice := nodeplan.Noticef(nodeplan.ReasonServingCertPending, "the request %s stays pending: %s", csr.Name, why)
	events := c.events[csr.Name]
	err := c.EnsureEvents(ctx, csr, &events.onRequest, notice)
	if node != nil {
		err = errors.Join(err, c.EnsureEvents(ctx, node, &events.onNode, notice))
	}
	c.events[csr.Name] = events
	return err
}
