package autoscaler

import (
	"maps"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/autoscaler/externalgrpc"
)

func (p *pool) hasTemplate() bool {
	return p.Status.GetTemplate() != nil && len(p.Status.Allocatable) > 0
}

// template describes the Node that a spare would become.
func (p *pool) template() (*externalgrpc.Template, error) {
	record := p.Status.GetTemplate()
	if !p.hasTemplate() {
		// An empty answer would crash the autoscaler, and any other error would stop it for all pools.
		return nil, status.Errorf(codes.Unimplemented,
			"the pool %[1]s has no members, or their cpu and memory are not known; see muster pool get %[1]s", p.Name)
	}
	name := "template-" + p.Name
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}}}
	maps.Copy(node.Labels, p.Status.NodeLabels)
	maps.Copy(node.Labels, nodeplan.LabelsOf(record))
	for _, t := range record.Taints {
		node.Spec.Taints = append(node.Spec.Taints, v1.Taint{Key: t.Key, Value: t.Value, Effect: v1.TaintEffect(t.Effect)})
	}
	resources := v1.ResourceList{}
	for name, text := range p.Status.Allocatable {
		quantity, err := resource.ParseQuantity(text)
		if err != nil {
			return nil, status.Errorf(codes.Unimplemented, "the allocatable %s of the pool %s: %v", name, p.Name, err)
		}
		resources[v1.ResourceName(name)] = quantity
	}
	node.Status = v1.NodeStatus{
		Allocatable: resources, Capacity: resources,
		Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
	}
	encoded, err := node.Marshal()
	return &externalgrpc.Template{NodeInfo: encoded, NodeBytes: encoded}, err
}
