package shim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// instances answers upstream's node and node lifecycle controllers.
type instances struct{ *Cloud }

func (c *Cloud) resolve(ctx context.Context, node *v1.Node) (*musterv1.ResolveNodeResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return c.daemon.ResolveNode(ctx, &musterv1.ResolveNodeRequest{
		Cluster:    c.config.Cluster,
		Name:       node.Name,
		ProviderId: node.Spec.ProviderID,
		SystemUuid: node.Status.NodeInfo.SystemUUID,
		NodeIps:    strings.FieldsFunc(node.Annotations[cloudproviderapi.AnnotationAlphaProvidedIPAddr], func(r rune) bool { return r == ',' }),
	})
}

// InstanceExists says no only for a retired record, found by providerID.
// Upstream deletes the Node on a single no.
func (i instances) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	if node.Spec.ProviderID == "" {
		return true, nil
	}
	verdict, err := i.resolve(ctx, node)
	return verdict.GetOutcome() != musterv1.ResolveNodeResponse_RETIRED, err
}

func (i instances) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	if node.Spec.ProviderID == "" {
		return false, nil
	}
	verdict, err := i.resolve(ctx, node)
	return verdict.GetInstance().GetPower().GetState() == musterv1.Power_OFF, err
}

func (i instances) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	tainted := slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudproviderapi.TaintExternalCloudProvider })
	if !tainted && node.Spec.ProviderID == "" {
		return new(cloudprovider.InstanceMetadata), nil
	}
	verdict, err := i.resolve(ctx, node)
	switch {
	case err != nil:
		return nil, err
	case verdict.Outcome != musterv1.ResolveNodeResponse_MATCHED && tainted:
		return nil, errors.New(verdict.Reason)
	case verdict.Outcome != musterv1.ResolveNodeResponse_MATCHED:
		return new(cloudprovider.InstanceMetadata), nil // nil would crash upstream
	}

	in := verdict.Instance
	metadata := &cloudprovider.InstanceMetadata{
		ProviderID: in.ProviderId, InstanceType: in.InstanceType, Zone: in.Zone, Region: in.Region,
		AdditionalLabels: map[string]string{},
	}
	maps.Copy(metadata.AdditionalLabels, in.Labels)
	if in.Rack != "" {
		metadata.AdditionalLabels["muster.internal/rack"] = in.Rack
	}
	for _, a := range in.Addresses {
		metadata.NodeAddresses = append(metadata.NodeAddresses, v1.NodeAddress{Type: v1.NodeAddressType(a.Type), Address: a.Address})
	}
	return metadata, nil
}
