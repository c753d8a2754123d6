package shim

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

// instances answers upstream's node and node lifecycle controllers. Every answer
// comes from one plan, and doubt is an error.
type instances struct{ nodes *nodeController }

// InstanceMetadata lets upstream lift the cloud taint, once the Node shows all
// that its record calls for.
func (i instances) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	if !nodeplan.Uninitialized(node) {
		// Without addresses upstream writes nothing. On nil it would crash.
		return new(cloudprovider.InstanceMetadata), nil
	}
	plan, err := i.nodes.plan(ctx, node)
	if err != nil || !settled(node, plan) {
		return nil, err // nil skips a tainted Node, until it is handed over again
	}
	// The Node has its zone, region and type. Upstream is not told them, because it would
	// write them again even if the record has been corrected in the meantime.
	metadata := &cloudprovider.InstanceMetadata{ProviderID: node.Spec.ProviderID}
	// The Node has its addresses. Upstream would write a dual-stack Node's again, so it
	// is told them only where it insists on checking them.
	if metav1.HasAnnotation(node.ObjectMeta, cloudproviderapi.AnnotationAlphaProvidedIPAddr) {
		metadata.NodeAddresses = plan.Node.Status.Addresses
	}
	i.nodes.guard.allow(actionInitialise, node)
	return metadata, nil
}

// InstanceShutdown is asked about Nodes that are not Ready.
func (i instances) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	if !nodeplan.HasSyncAnnotation(node) { // it may be another machine, and upstream may not see it again to lift the taint
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	off, err := i.nodes.checkPower(ctx, node)
	if off {
		i.nodes.guard.allow(actionShutDown, node)
	}
	return off, err
}

// InstanceExists is asked about Nodes that are not Ready, and one no deletes the
// Node. Upstream's copy may be old; so before saying no, this reads the Node
// afresh, and after that the record. Only that version of the Node can be deleted.
func (i instances) InstanceExists(ctx context.Context, cached *v1.Node) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if state := i.nodes.states.get(cached); state.seenDoomed.IsZero() || state.held != "" {
		return true, nil
	}
	if plan, err := i.nodes.plan(ctx, cached); err != nil || !plan.Deletion.Due(time.Now()) {
		return true, err
	}

	node, err := i.nodes.kube.CoreV1().Nodes().Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil || node.UID != cached.UID || node.DeletionTimestamp != nil {
		return true, err
	}
	if plan, err := i.nodes.plan(ctx, node); err != nil || !plan.Deletion.Due(time.Now()) {
		return true, err
	}
	if !i.nodes.budget.spend(node.UID, time.Now()) {
		i.nodes.queue.Add(node.Name) // to say so
		return true, nil
	}
	i.nodes.guard.allow(actionDelete, node)
	return false, nil
}
