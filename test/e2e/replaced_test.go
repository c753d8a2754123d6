package e2e

import (
	"regexp"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// replace deletes a Node, and creates another of that name.
func (w *world) replace(name string, edits ...func(*v1.Node)) *v1.Node {
	w.Helper()
	must(w, w.cluster.CoreV1().Nodes().Delete(w.Context(), name, metav1.DeleteOptions{}))
	return w.join(name, edits...)
}

// awaitUpstream waits until upstream's node controller has initialised a Node, or has left it alone.
func (w *world) awaitUpstream(s *shim, name string) {
	w.Helper()
	done := regexp.MustCompile(`(Successfully initialized|Skip sync) node ` + name + ` `)
	w.await(func() error { return unless(done.MatchString(s.Log()), "upstream never finished with %s", name) })
}

// Upstream asks the shim about a Node, and then writes to whichever Node has that name.
func TestAnAnswerAboutOneNodeNeverReachesAnother(t *testing.T) { onEachRelease(t, testReplacedNodes) }

func testReplacedNodes(w *world) {
	s, slow := w.startShimBehindSlowAPIServer("syncTopology: false\ndeletion: {after: 0s}\n")
	foreign := []func(*v1.Node){running("198.51.100.1"), providerID("other://1")}

	w.subtest("the new Node keeps its own zone", func(w *world) {
		w.run("add", "zoned", "--zone", "old", "--region", "old", "--ip", "192.0.2.1")
		w.run("add", "successor", "--id", "i-new", "--zone", "new", "--ip", "192.0.2.2")
		held := slow.hold("PUT", "zoned")
		w.join("zoned")
		w.during(held, func() {
			w.replace("zoned", providerID("muster://i-new"))
			w.awaitNode("zoned", "got its address", func(n *v1.Node) bool { return addresses(n) == "192.0.2.2" })
		})
		labels := w.awaitInitialised("zoned").Labels
		if labels[zoneLabel] != "new" || labels[v1.LabelTopologyRegion] != "" {
			w.Errorf("the labels are %v", labels)
		}
	})

	w.subtest("a new Node that is refused keeps the cloud taint", func(w *world) {
		w.run("add", "refused", "--ip", "192.0.2.3")
		held := slow.hold("PUT", "refused")
		w.join("refused")
		var node *v1.Node
		w.during(held, func() {
			annotations := w.node("refused").Annotations // as when a Node is applied from a saved copy
			node = w.replace("refused", providerID("muster://i-lost"), func(n *v1.Node) { n.Annotations = annotations })
			w.awaitEvent("refused", "InstanceNotFound")
		})
		w.awaitUpstream(s, "refused")
		w.untouched(node)
	})

	w.subtest("the new Node keeps its own addresses", func(w *world) {
		// Upstream would put this Node's ExternalIP first.
		w.register(`{"name": "dual", "addresses": [{"address": "192.0.2.4"}, {"address": "2001:db8::4"},
			{"type": "ExternalIP", "address": "203.0.113.4"}]}`)
		held := slow.hold(answerTo+"PUT", "dual") // its patch of the addresses comes next
		w.join("dual", nodeIP("203.0.113.4"))
		var node *v1.Node
		w.during(held, func() { node = w.replace("dual", foreign...) })
		w.awaitUpstream(s, "dual")
		w.awaitSynced(s)
		w.untouched(node)
	})

	w.subtest("the new Node does not get the old one's providerID", func(w *world) {
		w.run("add", "reborn", "--ip", "192.0.2.6")
		held := slow.hold("PUT", "reborn")
		w.join("reborn")
		var node *v1.Node
		w.during(held, func() {
			annotations := w.node("reborn").Annotations
			node = w.replace("reborn", func(n *v1.Node) { n.Annotations = annotations }, nodeIP("198.51.100.6"))
			w.awaitEvent("reborn", "NodeIPMismatch")
		})
		w.awaitUpstream(s, "reborn")
		w.untouched(node)
	})

	w.subtest("the new Node gets no shutdown taint", func(w *world) {
		w.serving("off", notReady)
		held := slow.hold("GET", "off")
		w.run("power", "off", "--report", "off")
		var node *v1.Node
		w.during(held, func() { node = w.replace("off", foreign...) })
		w.awaitPasses(s)
		w.untouched(node)
	})

	w.subtest("the new Node is not deleted", func(w *world) {
		w.serving("retired", notReady)
		held := slow.hold("DELETE", "retired")
		w.retire("retired")
		w.during(held, func() { w.replace("retired", foreign...) })
		w.kept(s, "retired")
	})

	w.subtest("nor is a Node that has just become Ready", func(w *world) {
		w.serving("revived", notReady)
		held := slow.hold("DELETE", "revived")
		w.retire("revived")
		w.during(held, func() { w.edit("revived", ready) })
		w.kept(s, "revived")
	})

	w.subtest("a zone that is corrected while the Node joins stays corrected", func(w *world) {
		w.run("add", "corrected", "--zone", "wrong", "--ip", "192.0.2.5")
		held := slow.hold("PUT", "corrected")
		w.join("corrected")
		w.during(held, func() {
			w.run("set", "corrected", "--zone", "right")
			w.awaitLabel("corrected", zoneLabel, "right")
		})
		if zone := w.awaitInitialised("corrected").Labels[zoneLabel]; zone != "right" {
			w.Errorf("the zone is %s", zone)
		}
	})
}
