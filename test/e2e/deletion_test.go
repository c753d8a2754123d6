package e2e

import (
	"fmt"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// serving registers a machine and brings its Node up.
func (w *world) serving(name string, edits ...func(*v1.Node)) *v1.Node {
	w.Helper()
	w.register(`{"name": %q}`, name)
	return w.awaitInitialised(w.join(name, append(edits, nodeIP("192.0.2.1"))...).Name)
}

func (w *world) retire(name string) { w.rest("DELETE", "/v1/instances/"+name, "") }

func (w *world) kept(s *shim, names ...string) {
	w.Helper()
	w.awaitPasses(s)
	for _, name := range names {
		if !w.exists(name) {
			w.Errorf("%s was deleted", name)
		}
	}
}

func TestDeletion(t *testing.T) {
	w := withCluster(t, currentRelease)
	s := w.startShim("deletion: {after: 0s, maxNodes: 3, per: 1h}\n")

	w.subtest("a machine that is off gets the shutdown taint, and stays", func(w *world) {
		w.serving("off", notReady)
		w.kept(s, "off")
		if rig.HasTaint(w.node("off"), shutdownTaint) {
			w.Error("unknown power was taken for off")
		}
		w.rest("POST", "/v1/instances/off:reportPower", `{"state": "OFF"}`)
		w.awaitNode("off", "was tainted", func(n *v1.Node) bool { return rig.HasTaint(n, shutdownTaint) })
		w.kept(s, "off")
		w.edit("off", ready)
		w.awaitNode("off", "lost the taint", func(n *v1.Node) bool { return !rig.HasTaint(n, shutdownTaint) })
	})

	w.subtest("a retired machine's Node is kept while it is Ready, and deleted after", func(w *world) {
		node := w.serving("old")
		w.retire("old")
		w.awaitEvent("old", "InstanceRetired", "is Ready, so it is kept")
		w.kept(s, "old")
		w.untouched(node)
		w.edit("old", notReady)
		w.awaitDeleted("old")
	})

	w.subtest("a Node is deleted only by its providerID", func(w *world) {
		w.register(`{"name": "namesake"}`)
		w.join("namesake", notReady)
		w.awaitEvent("namesake", "NoAddress")
		w.retire("namesake")
		w.awaitEvent("namesake", "InstanceRetired")
		w.kept(s, "namesake")
	})

	w.subtest("a Node that was created after the retirement is kept", func(w *world) {
		w.register(`{"name": "reborn", "providerId": "k3s://reborn"}`)
		w.rest("POST", "/v1/instances/reborn:reportPower", `{"state": "OFF"}`)
		w.retire("reborn")
		w.join("reborn", running("192.0.2.2"), providerID("k3s://reborn"), notReady)
		w.awaitEvent("reborn", "DeletionHeld", "created after")
		w.awaitMetric(s, `muster_ccm_deletions_held{reason="NodeNewerThanRetirement"}`, 1)
		if w.kept(s, "reborn"); rig.HasTaint(w.node("reborn"), shutdownTaint) {
			w.Error("it was tainted for another machine's power")
		}
	})

	w.subtest("control-plane and etcd Nodes are kept", func(w *world) {
		for _, role := range []string{"control-plane", "controlplane", "master", "etcd"} {
			w.serving(role, label("node-role.kubernetes.io/"+role, ""), notReady)
			w.retire(role)
			w.awaitEvent(role, "DeletionHeld", "deletion.controlPlane")
		}
		w.awaitMetric(s, `muster_ccm_deletions_held{reason="ControlPlane"}`, 4)
		w.kept(s, "control-plane", "controlplane", "master", "etcd")
	})

	w.subtest("a whole rack that is retired by mistake stops at the budget", func(w *world) {
		for i := range 6 {
			w.retire(w.serving(fmt.Sprint("rack-", i), notReady).Name)
		}
		w.awaitMetric(s, `muster_ccm_deletions_held{reason="Budget"}`, 4)
		w.awaitPasses(s)
		left := 0
		for i := range 6 {
			if name := fmt.Sprint("rack-", i); w.exists(name) {
				left++
				w.awaitEvent(name, "DeletionHeld", "budget of 3 Nodes")
			}
		}
		if deletions := w.metric(s, "muster_ccm_deletions_total"); left != 4 || deletions != 3 {
			w.Errorf("%d Nodes are left after %v deletions, want 4 and 3", left, deletions)
		}
	})
}

// A reboot is shorter than deletion.after, even if the machine's clock says otherwise.
func TestAMachineRetiredByMistakeReboots(t *testing.T) {
	w := withCluster(t, currentRelease)
	s := w.startShim("")
	w.retire(w.serving("n1").Name)
	w.edit("n1", notReady, func(n *v1.Node) {
		n.Status.Conditions[0].LastTransitionTime.Time = n.CreationTimestamp.AddDate(-20, 0, 0)
	})
	w.awaitEvent("n1", "DeletionScheduled", "muster reinstate")
	w.kept(s, "n1")
	w.edit("n1", ready)
	w.rest("POST", "/v1/instances/n1:reinstate", "")
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Managed"}`, 1)
}

// Waiting and the budget delay a deletion; they do not cancel it.
func TestHeldDeletionsHappenInTheEnd(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.register(`{"name": "k3s", "providerId": "k3s://k3s"}`)
	w.join("k3s", running("192.0.2.2"), providerID("k3s://k3s"), notReady)
	w.startShim("deletion: {after: 1s, maxNodes: 1, per: 1s, controlPlane: true}\n")
	w.serving("a", notReady)
	w.serving("b", notReady, label("node-role.kubernetes.io/control-plane", ""))
	w.awaitNode("k3s", "was noted", func(n *v1.Node) bool { return n.Annotations[note] != "" })
	for _, name := range []string{"a", "b", "k3s"} {
		w.retire(name)
	}
	for _, name := range []string{"a", "b", "k3s"} {
		w.awaitDeleted(name)
	}
}
