package shim

import (
	"context"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/upstream"
)

// instances answers upstream's node and node lifecycle controllers, and writes nothing to the cluster.
// Each answer that makes upstream write leaves a permit with the write guard.
type instances struct{ *Cloud }

// InstanceMetadata lets upstream initialise a Node, once that write is all that the Node lacks.
func (i instances) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	if !nodeplan.Uninitialized(node) {
		// Upstream writes nothing if the answer has no addresses. It would crash on nil.
		return new(cloudprovider.InstanceMetadata), nil
	}
	metadata, err := i.nodes.ApproveInitialisation(ctx, node)
	if metadata == nil {
		return nil, err // on nil, upstream skips an uninitialized Node until it is handed over again
	}
	// The Node has its addresses, but upstream would work out a patch of a dual-stack Node's all the
	// same. So it is told them only if the kubelet has a --node-ip, which upstream checks against them.
	if !metav1.HasAnnotation(node.ObjectMeta, cloudproviderapi.AnnotationAlphaProvidedIPAddr) {
		metadata.NodeAddresses = nil
	}
	i.guard.Allow(upstream.Initialise, node)
	return metadata, nil
}

// InstanceShutdown is asked about Nodes that are not Ready. It gives the failover controller's latest reading.
func (i instances) InstanceShutdown(_ context.Context, node *v1.Node) (bool, error) {
	if !i.failover.IsOff(node) {
		return false, nil
	}
	i.guard.Allow(upstream.SetShutdownTaint, node)
	return true, nil
}

// InstanceExists is asked about Nodes that are not Ready. Upstream deletes the Node on the first false.
func (i instances) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	approved, err := i.nodes.ApproveDeletion(ctx, node)
	if approved == nil {
		return true, err
	}
	i.guard.Allow(upstream.Delete, approved)
	return false, nil
}
