package autoscaler

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/internal/text/bootid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// resyncInterval catches changes that queue no member, such as another record that freezes a member's Node.
const resyncInterval = 5 * time.Minute

// advance describes a member's Node to the daemon, and does what the daemon answers.
func (c *Controller) advance(ctx context.Context, id string) error {
	m := c.snapshot.Load().byID[id]
	if m == nil {
		return nil
	}
	ctx, done := c.untilDrainEnds(ctx, id)
	defer done()
	node, seen, err := c.observeMember(ctx, m)
	if err != nil {
		return err
	}
	answer, err := c.Daemon.AdvancePoolMember(ctx, &musterv1.AdvancePoolMemberRequest{Ref: m.pool.Name, Observation: seen})
	if err != nil {
		// These two codes mean that it has left the pool, or that its drain has ended.
		if code := status.Code(err); code != codes.NotFound && code != codes.Canceled {
			c.logSometimes(err)
		}
		return err
	}
	if answer.RetryAfter != nil {
		c.members.AddAfter(id, answer.RetryAfter.AsDuration())
	} else {
		c.members.AddAfter(id, resyncInterval)
	}
	if answer.DeleteNode && seen.JustRead && node != nil {
		return c.deleteNode(ctx, m, node)
	}
	return nil
}

// observeMember finds a member's Node, or nil, and describes it. For a stopping member it does not trust the cache,
// because a command may follow.
func (c *Controller) observeMember(ctx context.Context, m *member) (node *v1.Node, _ *musterv1.Observation, err error) {
	name, cached := m.NodeName, c.nodesOf(m)
	if len(cached) > 0 {
		known := slices.IndexFunc(cached, func(n *v1.Node) bool { return n.Name == name })
		node = cached[max(known, 0)] // the Node that the daemon knows, or else the oldest
		name = node.Name
	}
	justRead := m.Status.GetState() == musterv1.PoolStatus_STOPPING
	if justRead {
		node, err = readNode(ctx, c.Kube, m, name)
		if err == nil && node != nil {
			node, err = c.syncStoppingTaint(ctx, node, m)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	seen, err := observe(ctx, c.plan, m, node)
	if err != nil {
		return nil, nil, err
	}
	seen.JustRead = justRead
	if node != nil {
		seen.Node.Duplicated = len(cached) > 1
	}
	return node, seen, nil
}

// deleteNode fails if the Node has changed since the daemon saw it, such as by becoming Ready.
func (c *Controller) deleteNode(ctx context.Context, m *member, node *v1.Node) error {
	unchanged := &metav1.Preconditions{UID: &node.UID, ResourceVersion: &node.ResourceVersion}
	if err := c.Kube.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: unchanged}); err != nil {
		return err
	}
	return c.PostEvent(ctx, node, nodeplan.Noticef(nodeplan.ReasonSwitchedOff,
		"the autoscaler has released %s, and its BMC says that it is off, so the Node was deleted; it is a spare of the pool %s",
		m.Name, m.pool.Name))
}

// toBeDeletedTaint is what the autoscaler puts on a Node before it drains it.
const toBeDeletedTaint = "ToBeDeletedByClusterAutoscaler"

// readNode reads a member's Node from the API server. It returns nil if no Node of that name claims the member's record.
func readNode(ctx context.Context, kube kubernetes.Interface, m *member, name string) (*v1.Node, error) {
	node, err := kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	claimsMember := func(key string) bool { return slices.Contains(m.claimKeys(), key) }
	if !slices.ContainsFunc(nodeplan.ClaimKeys(node), claimsMember) {
		return nil, nil
	}
	return node, nil
}

var ownBootID = sync.OnceValue(bootid.Read)

// observe describes a member's Node to the daemon. The Node may be nil.
func observe(ctx context.Context, planOf controller.PlanFunc, m *member, node *v1.Node) (*musterv1.Observation, error) {
	seen := &musterv1.Observation{Id: m.Id, Etag: m.Etag}
	if node == nil {
		return seen, nil
	}
	plan, err := planOf(ctx, node)
	if err != nil {
		return nil, err
	}
	ready, _ := nodeplan.Readiness(node)
	bootID := node.Status.NodeInfo.BootID
	seen.Node = &musterv1.ObservedNode{
		Name: node.Name, Uid: string(node.UID), ProviderId: node.Spec.ProviderID, SystemUuid: node.Status.NodeInfo.SystemUUID,
		Ready: ready, Managed: plan.Outcome == nodeplan.Managed && plan.Instance.Id == m.Id,
		ControlPlane: nodeplan.IsControlPlane(node), BootId: bootID, RunsShim: bootID != "" && bootID == ownBootID(),
		Os: node.Labels[v1.LabelOSStable], Arch: node.Labels[v1.LabelArchStable], Allocatable: map[string]string{},
	}
	if taint := findTaint(node, toBeDeletedTaint); taint != nil {
		seen.Node.AutoscalerTaint = &taint.Value
	}
	for name, quantity := range node.Status.Allocatable {
		seen.Node.Allocatable[string(name)] = quantity.String()
	}
	return seen, nil
}
