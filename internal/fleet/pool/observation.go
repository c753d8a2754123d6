package pool

import (
	"maps"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func checkObservation(seen *musterv1.Observation) error {
	var bad refusal.Fields
	if seen.GetId() == "" {
		bad.Add("observation.id", "is required")
	}
	if node := seen.GetNode(); node != nil {
		if len(content.IsDNS1123Subdomain(node.Name)) > 0 {
			bad.Add("observation.node.name", "%s is not a Node's name", refusal.Quote(node.Name))
		}
		if node.Uid == "" || len(node.Uid) > 64 {
			bad.Add("observation.node.uid", "%s is not a Node's UID", refusal.Quote(node.Uid))
		}
		if len(node.ProviderId) > 1024 {
			bad.Add("observation.node.providerId", "%s is too long", refusal.Quote(node.ProviderId))
		}
		if len(node.BootId) > 128 {
			bad.Add("observation.node.bootId", "%s is too long", refusal.Quote(node.BootId))
		}
		if len(content.IsLabelValue(node.GetAutoscalerTaint())) > 0 {
			bad.Add("observation.node.autoscalerTaint", "%s is not a taint's value", refusal.Quote(node.GetAutoscalerTaint()))
		}
	}
	return bad.Err(refusal.Invalid)
}

// noteNode remembers a member's Node, or that it has none.
func (g *group) noteNode(m *member, node *musterv1.ObservedNode) {
	switch {
	case node != nil:
		m.edit().Node = &stored.Node{
			Name: node.Name, Uid: node.Uid, ProviderId: node.ProviderId, BootId: node.BootId, NotReady: !node.Ready,
			Problem: g.whyNodeForbidsStop(m, node),
		}
	case m.row.GetNode() != nil:
		m.edit().Node = nil
	}
}

// noteAllocatable remembers what a Node offers, for when every member is off. A kubelet may
// report anything, so what would not pass in a pool's definition is left out.
func (g *group) noteAllocatable(node *musterv1.ObservedNode) {
	allocatable := maps.Clone(node.Allocatable)
	maps.DeleteFunc(allocatable, func(name, value string) bool { return value == "0" || resourceProblem(name, value) != "" })
	if allocatable["cpu"] == "" || allocatable["memory"] == "" || len(allocatable) > maxResources ||
		len(content.IsLabelValue(node.Os)) > 0 || len(content.IsLabelValue(node.Arch)) > 0 {
		return
	}
	row := g.edit()
	row.Allocatable, row.Os, row.Arch = allocatable, node.Os, node.Arch
}
