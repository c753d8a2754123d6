package nodes

import (
	"slices"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// CheckMove refuses to take a machine away from a Node that is in use. It believes the last
// report even of a silent cluster, because a shim that is down says nothing about the cluster's pods.
func (v *View) CheckMove(in *musterv1.Instance, destination string) error {
	for _, n := range v.NodesOf(in) {
		if n.Ready && destination != "" && n.Cluster != destination {
			return refusal.New(refusal.WrongState, "its Node %s in the cluster %s was Ready when last reported; "+
				"drain and delete that Node first, or use muster move --force", n.Name, refusal.Quote(n.Cluster))
		}
	}
	return nil
}

// ProviderIDAfterMove drops a providerID that is from the cluster which a machine is leaving.
// One of muster's own scheme is valid in every cluster.
func (v *View) ProviderIDAfterMove(in *musterv1.Instance, destination string) string {
	_, isOurs := nodekeys.ParseProviderID(in.ProviderId)
	leaves := in.Cluster != destination
	if in.Cluster == "" {
		// The record does not say which cluster has used it. If that may be the destination, its Node needs the providerID.
		reported := v.NodesOf(in)
		inDestination := func(n *musterv1.Node) bool { return n.Cluster == destination || n.Cluster == "" }
		leaves = len(reported) > 0 && !slices.ContainsFunc(reported, inDestination)
	}
	if isOurs || !leaves {
		return in.ProviderId
	}
	return nodekeys.ProviderID(in.Id)
}
