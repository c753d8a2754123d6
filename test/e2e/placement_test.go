package e2e

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// afterPowerOff leaves a Node with only the taints of a machine that was off. The
// out-of-service taint's value says who set it.
func afterPowerOff(setBy string) func(*v1.Node) {
	return func(n *v1.Node) {
		n.Spec.Taints = []v1.Taint{
			{Key: shutdownTaint, Effect: v1.TaintEffectNoSchedule},
			{Key: v1.TaintNodeOutOfService, Value: setBy, Effect: v1.TaintEffectNoExecute},
		}
	}
}

// Only the shim lifts the taints of a power cut, so it must be able to start under them.
func TestTheShimsPodAfterAPowerCut(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	w.shell("kubectl apply -f deploy/muster.yaml")
	pods := w.cluster.CoreV1().Pods(system)
	create := func(w *world, name string, spec v1.PodSpec) {
		_, err := pods.Create(w.Context(), &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
		must(w, err)
	}

	// The pod prefers the control plane, so only their taints can keep it off these two.
	controlPlane := machine{labels: "node-role.kubernetes.io/control-plane="}.with("4", "8Gi")
	w.join("still-off", controlPlane, afterPowerOff("muster"), notReady)
	w.join("in-repair", controlPlane, afterPowerOff("nodeshutdown"))
	w.join("back", machine{}.with("4", "8Gi"), afterPowerOff("muster"))
	w.startControl("kube-controller-manager", "--controllers=node-lifecycle-controller,taint-eviction-controller",
		"--node-monitor-grace-period=1h") // the test says when a Node is not Ready
	w.awaitNode("still-off", "became unreachable", func(n *v1.Node) bool {
		return slices.ContainsFunc(n.Spec.Taints, func(t v1.Taint) bool {
			return t.Key == v1.TaintNodeUnreachable && t.Effect == v1.TaintEffectNoSchedule
		})
	})
	w.startControl("kube-scheduler")

	for name, spec := range map[string]v1.PodSpec{
		"manifest":       w.installedPod().Spec,
		"daemon-on-etcd": w.renderPod("daemon: {enabled: true, etcd: {endpoints: ['https://etcd.example:2379']}}"),
		"daemon-on-disk": w.renderPod("daemon: {enabled: true, nodeName: back}"),
	} {
		w.subtest("it is scheduled on the Node that came back: "+name, func(w *world) {
			create(w, name, spec)
			defer func() { must(w, pods.Delete(w.Context(), name, *metav1.NewDeleteOptions(0))) }() // to free its host port
			var pod *v1.Pod
			w.await(func() (err error) {
				pod, err = pods.Get(w.Context(), name, metav1.GetOptions{})
				must(w, err)
				return unless(len(pod.Status.Conditions) > 0, "the scheduler has not decided")
			})
			if pod.Spec.NodeName != "back" {
				w.Errorf("the pod is on %q: %s", pod.Spec.NodeName, pod.Status.Conditions[0].Message)
			}
		})
	}

	w.subtest("it is evicted from a machine that stays off", func(w *world) {
		spec := w.installedPod().Spec
		spec.NodeName = "still-off"
		for _, toleration := range spec.Tolerations {
			if toleration.TolerationSeconds != nil {
				*toleration.TolerationSeconds = 1 // rather than wait for minutes
			}
		}
		create(w, "stranded", spec)
		w.await(func() error {
			pod, err := pods.Get(w.Context(), "stranded", metav1.GetOptions{})
			must(w, err)
			return unless(pod.DeletionTimestamp != nil, "the pod stays, with the tolerations %v", pod.Spec.Tolerations)
		})
	})
}

// Kubernetes goes by the first toleration that matches a taint.
func TestAnExtraTolerationOfOutOfServiceComesFirst(t *testing.T) {
	t.Parallel()
	pod := bare(t).renderPod("extraTolerations: [{key: node.kubernetes.io/out-of-service, operator: Exists}]")
	first := slices.IndexFunc(pod.Tolerations, func(t v1.Toleration) bool { return t.Key == v1.TaintNodeOutOfService })
	if first < 0 || pod.Tolerations[first].TolerationSeconds != nil {
		t.Errorf("the tolerations are %v", pod.Tolerations)
	}
}
