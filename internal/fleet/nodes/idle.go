package nodes

import (
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// WhyMayHaveWork says why a machine may be running pods, and how to rule that out. It is empty only if
// a fresh report shows that the machine has no Node, or that its Node is cordoned for maintenance.
func (v *View) WhyMayHaveWork(in *musterv1.Instance) string {
	switch {
	case in.Cluster == "":
		return fmt.Sprintf("it has no cluster, so no report says whether it has a Node; "+
			"set one with muster set %s --cluster NAME", in.Name)
	case v.silent(in.Cluster):
		return fmt.Sprintf("its cluster %s is silent, so nothing is known of its Node; see muster status", in.Cluster)
	}
	own := v.NodesOf(in)
	for _, n := range own {
		if in.Maintenance == nil {
			return fmt.Sprintf("it has the Node %s; run muster maintenance start %s, and drain the Node", n.Name, in.Name)
		}
		if !n.Cordoned {
			return fmt.Sprintf("its Node %s is not cordoned; drain the Node", n.Name)
		}
	}

	return v.WhyMayBeAnotherNode(in, func(n *musterv1.Node) bool { return slices.Contains(own, n) })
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
