package drain

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// isShim reports whether a pod is a replica of the shim, by the label that the chart and the manifest give it.
func isShim(pod *v1.Pod) bool { return pod.Labels["app.kubernetes.io/name"] == controller.Component }

// fitsNoNode reports whether no Node would take a pod. Evicting the shim then would leave nobody to end the drain,
// or to uncordon the Node.
func (c *Controller) fitsNoNode(pod *v1.Pod) bool {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	blocksScheduling := func(taint *v1.Taint) bool { return taint.Effect != v1.TaintEffectPreferNoSchedule }
	return !slices.ContainsFunc(c.NodeInformer.GetStore().List(), func(object any) bool {
		node := object.(*v1.Node)
		ready, _ := nodeplan.Readiness(node)
		matches, _ := affinity.Match(node) // an affinity that cannot be read matches nothing
		_, hasUntoleratedTaint := scheduling.FindMatchingUntoleratedTaint(
			klog.Background(), node.Spec.Taints, pod.Spec.Tolerations, blocksScheduling, false)
		return ready && !node.Spec.Unschedulable && matches && !hasUntoleratedTaint
	})
}
