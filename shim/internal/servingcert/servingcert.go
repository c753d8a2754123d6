// Package servingcert is the controller that approves a kubelet's serving certificate, if the Node's record has every
// name and address in the request. It never denies a request, because the record may be corrected later.
package servingcert

import (
	"context"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

type signingRequest = certificatesv1.CertificateSigningRequest

// A Controller approves kubelets' serving certificates.
type Controller struct {
	*controller.Env
	plan      controller.PlanFunc
	informer  cache.SharedIndexInformer
	pendingOf func(username string) []*signingRequest
	queue     controller.Queue
	events    map[string]pendingEvents // by request name; there is only one worker, so it needs no lock
}

type pendingEvents struct{ onRequest, onNode controller.PostedEvents }

// New returns a controller that watches CertificateSigningRequests.
func New(env *controller.Env, plan controller.PlanFunc) *Controller {
	c := &Controller{
		Env: env, plan: plan, informer: env.Informers.Certificates().V1().CertificateSigningRequests().Informer(),
		queue: controller.NewQueue("muster_serving_certs"), events: map[string]pendingEvents{},
	}
	c.pendingOf = controller.AddIndex(c.informer, "requester", func(csr *signingRequest) []string {
		if !isPending(csr) {
			return nil
		}
		return []string{csr.Spec.Username}
	})
	controller.OnChange[*signingRequest](c.informer, c.queue.Add, nil)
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
	csr := controller.Cached[signingRequest](c.informer, name)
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

const (
	nodeUserPrefix = "system:node:"
	nodesGroup     = "system:nodes"
)

var subjectAltName = asn1.ObjectIdentifier{2, 5, 29, 17}

// requestingNode returns the name of the Node that made a request, if a Node did.
func requestingNode(csr *certificatesv1.CertificateSigningRequest) (nodeName string, ok bool) {
	nodeName, ok = strings.CutPrefix(csr.Spec.Username, nodeUserPrefix)
	return nodeName, ok && slices.Contains(csr.Spec.Groups, nodesGroup)
}

// checkServingCert says why a Node may not have the certificate that it asks for.
// It trusts only the record: a kubelet writes its own Node's addresses, and
// chooses the UUID and providerID that it was matched by.
func checkServingCert(csr *certificatesv1.CertificateSigningRequest, nodeName string, in *musterv1.Instance) error {
	request, err := parseKubeletRequest(csr)
	if err != nil {
		return fmt.Errorf("it is not a kubelet's: %w; look at it, and deny it", err)
	}

	names := append([]string{in.Name}, in.Aliases...)
	if !slices.Contains(names, nodeName) {
		return fmt.Errorf("the Node's name is neither the name nor an alias of %s; if it is that machine, add the alias %s",
			in.Name, nodeName)
	}
	var ips, lacking []string
	for _, a := range in.Addresses {
		if kind := v1.NodeAddressType(a.Type); kind == v1.NodeInternalIP || kind == v1.NodeExternalIP {
			ips = append(ips, a.Address)
		} else {
			names = append(names, a.Address)
		}
	}
	for _, ip := range request.IPAddresses {
		if !slices.Contains(ips, ip.String()) {
			lacking = append(lacking, ip.String())
		}
	}
	for _, name := range request.DNSNames {
		if !slices.Contains(names, strings.ToLower(name)) {
			lacking = append(lacking, refusal.Quote(name))
		}
	}
	if len(lacking) > 0 {
		return fmt.Errorf("the record of %s lacks %.500s; if that is right, add it to the record's addresses",
			in.Name, strings.Join(lacking, ", "))
	}
	return nil
}

func parseKubeletRequest(csr *certificatesv1.CertificateSigningRequest) (*x509.CertificateRequest, error) {
	const maxBytes = 32 << 10 // checking the signature of a huge key would hold up every other request
	if len(csr.Spec.Request) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d KiB", maxBytes>>10)
	}
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil || block.Type != "CERTIFICATE REQUEST" {
		return nil, errors.New("it holds no PEM certificate request")
	}
	request, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return nil, err
	}
	if err := request.CheckSignature(); err != nil {
		return nil, err
	}

	// A kubelet asks for key encipherment only with an RSA key, or before 1.27.
	usages := slices.DeleteFunc(slices.Sorted(slices.Values(csr.Spec.Usages)), func(u certificatesv1.KeyUsage) bool {
		return u == certificatesv1.UsageKeyEncipherment
	})
	switch subject := request.Subject; {
	case subject.CommonName != csr.Spec.Username || !slices.Equal(subject.Organization, []string{nodesGroup}),
		len(subject.Names) != 2:
		return nil, fmt.Errorf("its subject is %s", refusal.Quote(subject.String()))
	case !slices.Equal(usages, []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth}):
		return nil, fmt.Errorf("its usages are %q", csr.Spec.Usages)
	case len(request.EmailAddresses)+len(request.URIs) > 0:
		return nil, errors.New("it names an e-mail address or a URI")
	case len(request.DNSNames)+len(request.IPAddresses) == 0:
		return nil, errors.New("it names no address")
	case len(request.Extensions) != 1 || !request.Extensions[0].Id.Equal(subjectAltName):
		return nil, errors.New("it asks for other extensions than its names")
	}
	// Go ignores the kinds of name that it does not know.
	var all []asn1.RawValue
	_, err = asn1.Unmarshal(request.Extensions[0].Value, &all)
	if err != nil || len(all) != len(request.DNSNames)+len(request.IPAddresses) {
		return nil, errors.New("it has names that are neither DNS names nor IP addresses")
	}
	return request, nil
}
