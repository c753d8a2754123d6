package e2e

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// claim has a Node join, and keeps it between its two writes: it has its addresses and its claim, but no providerID.
func (w *world) claim(api *slowAPIServer, name string, edits ...func(*v1.Node)) *v1.Node {
	w.Helper()
	arrived := new(atomic.Bool)
	api.failing.Store("PUT /api/v1/nodes/"+name, arrived)
	w.join(name, edits...)
	w.await(func() error { return unless(arrived.Load(), "upstream never tried to initialise %s", name) })
	return w.node(name)
}

func TestWhatChangesBetweenANewNodesTwoWrites(t *testing.T) {
	const config = "deletion: {after: 0s}\n"
	w := withCluster(t, currentRelease)
	s, api := w.startShimBehindSlowAPIServer(config)

	w.register(`{"id": "right", "name": "right", "addresses": [{"address": "192.0.2.2"}],
		"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}`)
	w.register(`{"name": "rematched.example.com", "addresses": [{"address": "192.0.2.3"}, {"address": "2001:db8::3"},
		{"type": "ExternalIP", "address": "203.0.113.3"}]}`)
	rematched := w.claim(api, "rematched")
	for i, name := range []string{"first", "swapped-a", "swapped-b", "retired", "renamed", "untainted", "moved"} {
		w.run("add", "m-"+name, "--id", name, "--alias", name, "--zone", "a", "--ip", fmt.Sprint("192.0.2.", 10+i))
		w.claim(api, name, notReady)
	}

	s.Kill()
	w.run("set", "right", "--alias", "rematched")
	twin := w.join("twin", providerID("muster://first"))
	w.rest("PATCH", "/v1/instances/m-swapped-a?updateMask=aliases", `{}`)
	w.rest("PATCH", "/v1/instances/m-swapped-b?updateMask=aliases", `{"aliases": ["swapped-a"]}`)
	w.rest("PATCH", "/v1/instances/m-swapped-a?updateMask=aliases", `{"aliases": ["swapped-b"]}`)
	w.retire("m-retired")
	w.rest("PATCH", "/v1/instances/m-renamed?updateMask=aliases", `{"aliases": ["another-name"]}`)
	w.edit("untainted", func(n *v1.Node) { n.Spec.Taints = nil })
	w.rest("POST", "/v1/instances/m-moved:move", `{"cluster": "other"}`)
	w.startShim(config)

	w.subtest("a Node gets another record's providerID only once it has lost the first one's addresses", func(w *world) {
		for _, node := range w.versionsUntilInitialised(rematched) {
			if node.Spec.ProviderID != "" && (addresses(node) != "192.0.2.2" || !rig.HasTaint(node, "dedicated")) {
				w.Errorf("the Node was %v", node)
			}
		}
		w.becomes("rematched", "right")
	})
	w.subtest("a newcomer with the providerID waits", func(w *world) {
		w.becomes("first", "first")
		w.waits(twin, "InstanceInUse")
	})
	w.subtest("two Nodes exchange their records", func(w *world) {
		w.becomes("swapped-a", "swapped-b")
		w.becomes("swapped-b", "swapped-a")
		if got := addresses(w.node("swapped-a")) + " " + addresses(w.node("swapped-b")); got != "192.0.2.12 192.0.2.11" {
			w.Errorf("their addresses are %s", got)
		}
	})
	w.subtest("a retired machine's Node is deleted", func(w *world) { w.awaitDeleted("retired") })
	w.subtest("renaming the record breaks nothing", func(w *world) { w.becomes("renamed", "renamed") })
	w.subtest("a Node whose cloud taint was removed by hand is served", func(w *world) {
		if node := w.awaitLabel("untainted", zoneLabel, "a"); node.Spec.ProviderID != "muster://untainted" {
			w.Errorf("the Node is %v", node)
		}
	})
	w.subtest("a Node whose machine has left the cluster gives it up", func(w *world) {
		w.awaitEvent("moved", "InstanceInOtherCluster")
		w.awaitNode("moved", "gave up its claim", func(n *v1.Node) bool {
			return n.Annotations[note] == "" && addresses(n) == "" && rig.HasTaint(n, cloudTaint)
		})
	})
}

func TestAClaimHoldsAgainstANewcomerWithACopyOfIt(t *testing.T) {
	w := withCluster(t, currentRelease)
	_, api := w.startShimBehindSlowAPIServer("")
	w.run("add", "n1", "--id", "m1", "--ip", "192.0.2.1")
	claimed := w.claim(api, "n1")
	copied := w.join("copy", running("198.51.100.1"), providerID("muster://m1"), func(n *v1.Node) {
		n.Annotations = claimed.Annotations
	})
	w.awaitEvent("copy", "InstanceInUse", "Node n1 has claimed that machine")
	w.untouched(copied)
}

func TestAServingCertificateWaitsForTheProviderID(t *testing.T) {
	w := withCluster(t, currentRelease)
	_, api := w.startShimBehindSlowAPIServer("approveServingCerts: true\n")
	awaitApproval := func(name string) {
		w.await(func() error { return unless(w.decision(name) == "Approved", "%s is not approved", name) })
	}
	w.run("add", "n1", "--ip", "192.0.2.1")
	w.run("add", "n2", "--ip", "192.0.2.2")
	w.join("n2")
	w.awaitInitialised("n2")
	w.claim(api, "n1")

	// Requests are looked at in order, so the early one has had its turn when the later one is approved.
	w.requestCert("early", "n1", "n1", net.IP{192, 0, 2, 1})
	w.requestCert("later", "n2", "n2", net.IP{192, 0, 2, 2})
	awaitApproval("later")
	if got := w.decision("early"); got != "Pending" {
		t.Errorf("the request of a Node without a providerID is %s", got)
	}
	api.failing.Clear()
	w.run("set", "n1", "--rack", "r1") // so that the test does not wait for upstream's next attempt
	awaitApproval("early")
}
