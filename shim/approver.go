package shim

import (
	"context"
	"errors"
	"fmt"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	certinformers "k8s.io/client-go/informers/certificates/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/nodeplan"
)

const byRequester = "requester"

// An approver approves kubelets' serving certificates. It never denies one: a
// request that the record does not bear out today may be right once it is corrected.
type approver struct {
	nodes    *nodeController
	informer cache.SharedIndexInformer
	queue    queue
	// onRequest and onNode are the standing Events, by request. The one worker owns them.
	onRequest, onNode map[string]posted
}

func undecided(csr *certificatesv1.CertificateSigningRequest) bool {
	return csr.Spec.SignerName == certificatesv1.KubeletServingSignerName && len(csr.Status.Conditions) == 0
}

func newApprover(nodes *nodeController, requests certinformers.CertificateSigningRequestInformer) *approver {
	a := &approver{
		nodes: nodes, informer: requests.Informer(), queue: newQueue("muster_serving_certs"),
		onRequest: map[string]posted{}, onNode: map[string]posted{},
	}
	utilruntime.Must(a.informer.AddIndexers(cache.Indexers{byRequester: func(object any) ([]string, error) {
		if csr := object.(*certificatesv1.CertificateSigningRequest); undecided(csr) {
			return []string{csr.Spec.Username}, nil
		}
		return nil, nil
	}}))
	_, err := a.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: a.queue.addObject, DeleteFunc: a.queue.addObject, UpdateFunc: func(_, csr any) { a.queue.addObject(csr) },
	})
	utilruntime.Must(err)
	return a
}

func (a *approver) run(ctx context.Context) {
	if cache.WaitForCacheSync(ctx.Done(), a.informer.HasSynced, a.nodes.informer.HasSynced) {
		a.queue.work(ctx, 1, a.sync)
	}
}

// reconsider queues a Node's requests, after it or its record has changed.
func (a *approver) reconsider(nodeName string) {
	names, _ := a.informer.GetIndexer().IndexKeys(byRequester, nodeUserPrefix+nodeName) // fails only for an unknown index
	for _, name := range names {
		a.queue.Add(name)
	}
}

func (a *approver) sync(ctx context.Context, name string) error {
	object, _, err := a.informer.GetStore().GetByKey(name)
	csr, exists := object.(*certificatesv1.CertificateSigningRequest)
	if !exists || !undecided(csr) {
		delete(a.onRequest, name)
		delete(a.onNode, name)
		return err
	}

	nodeName, byNode := requester(csr)
	if !byNode {
		return a.leavePending(ctx, csr, nil, fmt.Sprintf("it was made by %s, who is not a Node; look at it, and deny it", refusal.Quote(csr.Spec.Username)))
	}
	node, err := a.nodes.lister.Get(nodeName)
	if err != nil {
		return a.leavePending(ctx, csr, nil, fmt.Sprintf("there is no Node %s yet", refusal.Quote(nodeName)))
	}
	plan, err := a.nodes.plan(ctx, node)
	switch {
	case err != nil:
		return err
	case plan.Outcome != nodeplan.Managed:
		// The Node has Events of its own if it is any business of muster's.
		return a.leavePending(ctx, csr, nil, fmt.Sprintf("muster does not serve Node %s, which is %s; see that Node's Events, or approve it yourself", nodeName, plan.Outcome))
	case !nodeplan.HasSyncAnnotation(node):
		return nil // its claim on the machine is about to be settled
	}
	if problem := checkServingCert(csr, nodeName, plan.Instance); problem != nil {
		return a.leavePending(ctx, csr, node, problem.Error())
	}

	message := fmt.Sprintf("the record of %s has every name in the request %s", plan.Instance.Name, name)
	csr = csr.DeepCopy()
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
		Type: certificatesv1.CertificateApproved, Status: v1.ConditionTrue, Reason: "MusterRecord", Message: message, LastUpdateTime: metav1.Now(),
	}}
	if _, err := a.nodes.kube.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, name, csr, metav1.UpdateOptions{}); err != nil {
		return err
	}
	certsApproved.Inc()
	return a.nodes.events.post(ctx, node, nodeplan.Notice{Reason: nodeplan.ReasonServingCertApproved, Message: message})
}

// leavePending says why on the request, and on the Node if one is given.
func (a *approver) leavePending(ctx context.Context, csr *certificatesv1.CertificateSigningRequest, node *v1.Node, why string) error {
	a.queue.AddAfter(csr.Name, noticeRecheck)
	notice := nodeplan.Notice{Reason: nodeplan.ReasonServingCertPending, Message: fmt.Sprintf("the request %s stays pending: %s", csr.Name, why)}
	stand := func(about metav1.Object, all map[string]posted) error {
		standing := all[csr.Name]
		defer func() { all[csr.Name] = standing }()
		return a.nodes.events.stand(ctx, about, &standing, notice)
	}
	err := stand(csr, a.onRequest)
	if node != nil {
		err = errors.Join(err, stand(node, a.onNode))
	}
	return err
}
