package nodeplan

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// cordonedByShim reports whether a Node has the shim's mark. The mark is an annotation of its own, so that people and
// their programs can tell muster's cordon from another.
func cordonedByShim(node *v1.Node) bool { return hasKey(node.Annotations, nodekeys.CordonAnnotation) }

// setCordon cordons a Node while its machine is in maintenance. Afterwards it lifts the cordon, if the shim made it.
func setCordon(node *v1.Node, in *musterv1.Instance, lineage lineage) {
	switch {
	case in.Maintenance != nil && !node.Spec.Unschedulable:
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, nodekeys.CordonAnnotation, "true")
	case in.Maintenance == nil && cordonedByShim(node):
		delete(node.Annotations, nodekeys.CordonAnnotation)
		// A record that is new to the Node does not show that anybody has ended the maintenance, so the cordon stays.
		if lineage != firstRecord && lineage != recreated {
			node.Spec.Unschedulable = false
		}
	}
}

// CordonNotice returns the Event to write once a plan has been applied to a Node, if the plan cordons or uncordons it.
func CordonNotice(node *v1.Node, plan Plan) (_ Notice, changed bool) {
	if plan.Node == nil || plan.Node.Spec.Unschedulable == node.Spec.Unschedulable {
		return Notice{}, false
	}
	in := plan.Instance
	if in.Maintenance == nil {
		return Noticef(ReasonUncordoned, "%s is no longer in maintenance, so the Node is uncordoned", in.Name), true
	}
	why := ""
	if in.Maintenance.Reason != "" {
		why = fmt.Sprintf(" (%s)", in.Maintenance.Reason)
	}
	return Noticef(ReasonCordoned, "%s is in maintenance%s, so the Node is cordoned, and no pod is evicted; "+
		"to uncordon it, run: muster maintenance end %s", in.Name, why, in.Name), true
}
