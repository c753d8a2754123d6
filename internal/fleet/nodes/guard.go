package nodes

import (
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has what a write of a record, or a power command, needs to know of the machine's Nodes.

// Find returns the report of a Node, or nil if the caller sees none.
func (v *View) Find(cluster, name string) *musterv1.Node {
	if n, found := v.reports.nodes.Get(keyOf(cluster, name)); found && v.sees(cluster) {
		return n
	}
	return nil
}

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

// WhyMayBeAnotherNode names a Ready Node, in any cluster, that has a record's id or UUID and is not the expected one.
// The machine may have joined again under another name, or the record may have been given another machine's UUID.
func (v *View) WhyMayBeAnotherNode(in *musterv1.Instance, isExpected func(*musterv1.Node) bool) string {
	for _, link := range appendCommonLinks([]string{reportedLink(in.Id), factLink("id", record.Fold(in.Id))},
		"", in.Hardware.GetSystemUuid(), nil) {
		for n := range withPrefix(v.reports.links, link+" ", "") {
			if !n.Ready || isExpected(n) {
				continue
			}
			if !v.sees(n.Cluster) {
				return "a Ready Node of another cluster has its id or UUID; correct the record, or remove that Node"
			}
			return fmt.Sprintf("the Ready Node %s of the cluster %s has its id or UUID; correct the record, or remove that Node",
				n.Name, refusal.Quote(n.Cluster))
		}
	}
	return ""
}
