package e2e

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const cordonMark = "muster.internal/cordoned"

func (w *world) cordonByHand(name string, cordoned bool) {
	w.Helper()
	patch := fmt.Appendf(nil, `{"spec": {"unschedulable": %t}}`, cordoned)
	_, err := w.cluster.CoreV1().Nodes().Patch(w.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	must(w, err)
}

// setMaintenance also sets a label, and so returns the Node once it has followed the change.
func (w *world) setMaintenance(name string, on bool) *v1.Node {
	w.Helper()
	maintenance := map[bool]string{true: `{"reason": "new disk"}`, false: "null"}[on]
	w.rest("PATCH", "/v1/instances/"+name, fmt.Sprintf(`{"maintenance": %s, "labels": {"on": "%t"}}`, maintenance, on))
	return w.awaitLabel(name, "on", fmt.Sprint(on))
}

func (w *world) hasCordon(node *v1.Node, cordoned, marked bool) {
	w.Helper()
	if node.Spec.Unschedulable != cordoned || metav1.HasAnnotation(node.ObjectMeta, cordonMark) != marked {
		w.Errorf("%s has unschedulable=%t, and %v", node.Name, node.Spec.Unschedulable, node.Annotations)
	}
}

func TestMaintenanceCordonsTheNode(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.startShim("")

	w.subtest("it is cordoned, again if need be, and later uncordoned", func(w *world) {
		w.serving("n1")
		w.hasCordon(w.setMaintenance("n1", true), true, true)
		w.awaitEvent("n1", "Cordoned", "new disk", "muster maintenance end n1")
		w.cordonByHand("n1", false)
		w.awaitNode("n1", "was cordoned again", func(n *v1.Node) bool { return n.Spec.Unschedulable })
		w.hasCordon(w.setMaintenance("n1", false), false, false)
		w.awaitEvent("n1", "Uncordoned")
	})

	w.subtest("one that was cordoned before stays so", func(w *world) {
		w.serving("n2")
		w.cordonByHand("n2", true)
		w.hasCordon(w.setMaintenance("n2", true), true, false)
		w.hasCordon(w.setMaintenance("n2", false), true, false)
	})

	w.subtest("one that joins is cordoned before it is initialised", func(w *world) {
		w.register(`{"name": "n3", "maintenance": {}}`)
		w.hasCordon(w.awaitInitialised(w.join("n3", nodeIP("192.0.2.3")).Name), true, true)
		w.awaitEvent("n3", "Cordoned")
	})

	w.subtest("one that a restore has frozen follows its record only once that is confirmed", func(w *world) {
		w.serving("n4")
		old := w.copyOfData()
		cordoned := w.setMaintenance("n4", true)
		w.restartOn(old)
		w.awaitEvent("n4", "RecordOutdated", "muster confirm n4")
		w.untouched(cordoned)
		w.rest("POST", "/v1/instances/n4:confirm", "")
		w.hasCordon(w.awaitLabel("n4", "on", ""), false, false)
	})
}
