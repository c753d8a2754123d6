package nodes

import (
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has what a write of a record needs to know of the machine's Nodes.

// DescribeNode names a machine's Node in a message, as far as the caller may know of it.
func (v *View) DescribeNode(n *musterv1.Node) string {
	if !v.sees(n.Cluster) {
		return "its Node in another cluster"
	}
	return fmt.Sprintf("its Node %s in the cluster %s", n.Name, refusal.Quote(n.Cluster))
}

// CompareUUID says whether a machine's Nodes have a system UUID, or have only other ones. If either side has none or a
// placeholder, it says neither.
func (v *View) CompareUUID(in *musterv1.Instance, uuid string) (agrees, differs bool) {
	for _, n := range v.NodesOf(in) {
		if key := smbios.UUIDKey(uuid); key != "" && key == smbios.UUIDKey(n.SystemUuid) {
			return true, false
		}
		differs = differs || smbios.DifferentUUIDs(uuid, n.SystemUuid)
	}
	return false, differs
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
