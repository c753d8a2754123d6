package nodesync

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
)

// upstreamCanFinish reports whether upstream's one write, which removes the cloud taint, can
// make every change of a plan but the addresses and the sync annotation.
func upstreamCanFinish(node *v1.Node, plan nodeplan.Plan) bool {
	upstreamCannotMake := func(c nodeplan.Change) bool { return c.What != "addresses" && !c.UpstreamCanMake() }
	return nodeplan.Uninitialized(node) && !slices.ContainsFunc(plan.Changes, upstreamCannotMake) &&
		node.Annotations[nodekeys.CordonAnnotation] == plan.Node.Annotations[nodekeys.CordonAnnotation]
}

// ApproveInitialisation returns what upstream should write to this version of a new Node as it removes the cloud
// taint, and reserves the providerID for that write. It returns nil if the Node would then still lack something that
// its record calls for. Upstream may get to a Node long after it was handed over, so this asks the daemon again.
func (c *Controller) ApproveInitialisation(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	facts, err := c.gatherFacts(ctx, node)
	if err != nil {
		c.queue.Add(node.Name) // its sync writes the Event
		return nil, fmt.Errorf("ask muster about Node %s: %w", node.Name, err)
	}
	plan := c.claims.planAndReserve(facts)
	if plan.Node == nil || len(writesFor(node, plan)) > 0 {
		c.queue.Add(node.Name)
		return nil, nil
	}

	in := plan.Instance
	metadata := &cloudprovider.InstanceMetadata{
		ProviderID: plan.Node.Spec.ProviderID, NodeAddresses: plan.Node.Status.Addresses,
		Region: in.Region, Zone: in.Zone, InstanceType: in.InstanceType, AdditionalLabels: map[string]string{},
	}
	for _, change := range plan.Changes {
		if change.AddsOrdinaryLabel() {
			metadata.AdditionalLabels[change.Key] = *change.New
		}
	}
	return metadata, nil
}

// A refusal is the API server's answer to upstream's write, such as that of an admission policy.
type refusal struct {
	uid types.UID
	err error
}

// upstreamFailed has a Node synced if upstream's write was refused, so that it gets an Event. That sync hands the
// Node over again, so only the first refusal causes one. Later ones wait for the Event's recheck.
func (c *Controller) upstreamFailed(node *v1.Node, err error) {
	if !isRefusal(err) {
		return
	}
	last, repeated := c.refusals.Swap(node.Name, refusal{node.UID, err})
	if !repeated || last.(refusal).uid != node.UID {
		c.queue.Add(node.Name)
	}
}

// upstreamRefusal returns why upstream's last write to a Node that still waits for it was refused, or nil.
func (c *Controller) upstreamRefusal(node *v1.Node) error {
	last, found := c.refusals.Load(node.Name)
	if !found || last.(refusal).uid != node.UID || !nodeplan.Uninitialized(node) {
		return nil
	}
	return last.(refusal).err
}
