package autoscaler

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// drainTaint is what the autoscaler puts on a Node before it drains it.
const drainTaint = "ToBeDeletedByClusterAutoscaler"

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
	seen.Node = &musterv1.ObservedNode{
		Name: node.Name, Uid: string(node.UID), ProviderId: node.Spec.ProviderID, SystemUuid: node.Status.NodeInfo.SystemUUID,
		Ready: ready, Managed: plan.Outcome == nodeplan.Managed && plan.Instance.Id == m.Id,
		ControlPlane: nodeplan.IsControlPlane(node),
		Os:           node.Labels[v1.LabelOSStable], Arch: node.Labels[v1.LabelArchStable], Allocatable: map[string]string{},
	}
	if taint := findTaint(node, drainTaint); taint != nil {
		seen.Node.AutoscalerTaint = &taint.Value
	}
	for name, quantity := range node.Status.Allocatable {
		seen.Node.Allocatable[string(name)] = quantity.String()
	}
	return seen, nil
}
