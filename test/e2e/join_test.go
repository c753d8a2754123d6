package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const (
	cloudTaint    = "node.cloudprovider.kubernetes.io/uninitialized"
	shutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"
	zoneLabel     = "topology.kubernetes.io/zone"
	note          = "muster.internal/instance"
)

// waits checks that a new Node is refused with an Event, and left as it is.
func (w *world) waits(node *v1.Node, reason string, words ...string) {
	w.Helper()
	if event := w.awaitEvent(node.Name, reason, words...); event.Type != v1.EventTypeWarning || event.InvolvedObject.UID != node.UID {
		w.Errorf("the Event is %v", event)
	}
	w.untouched(node)
}

func (w *world) becomes(name, id string) {
	w.Helper()
	if got := w.awaitInitialised(name).Spec.ProviderID; got != "muster://"+id {
		w.Errorf("%s became %s, want %s", name, got, id)
	}
}

func TestJoining(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.startShim("trustedNodeCIDRs: [203.0.113.0/24]\n")

	w.subtest("Nodes match by whatever they have", func(w *world) {
		for i, c := range []struct {
			record, node string
			edit         func(*v1.Node)
		}{
			{`"name": "md-v1.26.4", "hardware": {"systemUuid": "10000000-0000-0000-0000-0000000000aa"}`, "md-v1-26-4", systemUUID("100000000000000000000000000000AA")},
			{`"name": "flipped", "hardware": {"systemUuid": "00112233-4455-6677-8899-aabbccddeeff"}`, "other-order", systemUUID("33221100-5544-7766-8899-aabbccddeeff")},
			{`"name": "by-flag"`, "named-otherwise", providerID("muster://m2")},
			{`"name": "long.example.com"`, "long", ready},
			{`"name": "short"`, "short.example.com", ready},
			{`"name": "Worker-01"`, "worker-01", ready},
			{`"name": "twin-a", "hardware": {"systemUuid": "20000000-0000-0000-0000-0000000000aa"}`, "twin-a", systemUUID("20000000-0000-0000-0000-0000000000aa")},
			{`"name": "twin-b", "hardware": {"systemUuid": "20000000-0000-0000-0000-0000000000aa"}`, "twin-b", systemUUID("20000000-0000-0000-0000-0000000000aa")},
			{`"name": "zeros", "hardware": {"systemUuid": "00000000-0000-0000-0000-000000000000"}`, "zeros", systemUUID("00000000-0000-0000-0000-000000000000")},
			{`"name": "by-ip"`, "localhost", nodeIP("192.0.2.109")},
		} {
			w.register(`{"id": "m%d", "addresses": [{"address": "192.0.2.%d"}], %s}`, i, 100+i, c.record)
			w.join(c.node, c.edit)
			w.becomes(c.node, fmt.Sprint("m", i))
		}
	})

	w.subtest("a new board matches by name, with a warning", func(w *world) {
		w.register(`{"name": "repaired", "addresses": [{"address": "192.0.2.2"}], "hardware": {"systemUuid": "30000000-0000-0000-0000-0000000000aa"}}`)
		w.join("repaired", systemUUID("30000000-0000-0000-0000-0000000000bb"))
		w.awaitInitialised("repaired")
		w.awaitEvent("repaired", "HardwareChanged", "0000000000aa", "0000000000bb")
	})

	w.subtest("addresses come in the order that was asked for", func(w *world) {
		for i, c := range []struct {
			edit func(*v1.Node)
			want string
		}{
			{ready, "192.0.2.10 2001:db8::10"},
			{nodeIP("2001:db8::11,192.0.2.11"), "2001:db8::11 192.0.2.11"},
			{nodeIP("203.0.113.12"), "203.0.113.12"},
		} {
			w.register(`{"name": "dual-%d", "addresses": [{"address": "2001:db8::1%[1]d"}, {"address": "192.0.2.1%[1]d"}]}`, i)
			w.awaitAddresses(w.join(fmt.Sprint("dual-", i), c.edit).Name, c.want)
		}
	})

	w.subtest("a record without an IP uses the kubelet's", func(w *world) {
		w.register(`{"name": "dhcp"}`)
		w.awaitAddresses(w.join("dhcp", nodeIP("198.51.100.3")).Name, "198.51.100.3")
	})

	w.subtest("a refused Node waits with an Event, and starts once the inventory is corrected", func(w *world) {
		w.register(`{"name": "no-ip"}`)
		w.register(`{"name": "wrong-ip", "addresses": [{"address": "192.0.2.20"}]}`)
		w.register(`{"name": "either.a.test", "addresses": [{"address": "192.0.2.21"}]}`)
		w.register(`{"name": "either.b.test", "addresses": [{"address": "192.0.2.22"}]}`)
		w.register(`{"name": "theirs", "cluster": "stage", "addresses": [{"address": "192.0.2.23"}]}`)
		w.register(`{"name": "gone", "addresses": [{"address": "192.0.2.24"}]}`)
		w.rest("DELETE", "/v1/instances/gone", "")

		for _, c := range []struct {
			node   *v1.Node
			reason string
			words  []string
			cure   string
		}{
			{w.join("early"), "InstanceNotFound", []string{"register the machine"}, "add early.example.com --ip 192.0.2.25"},
			{w.join("no-ip"), "NoAddress", []string{"muster set no-ip --ip"}, "set no-ip --ip 192.0.2.26"},
			{w.join("wrong-ip", nodeIP("198.51.100.10")), "NodeIPMismatch", []string{"192.0.2.20", "198.51.100.10"}, "set wrong-ip --ip 198.51.100.10"},
			{w.join("either"), "InstanceAmbiguous", []string{"either.a.test", "either.b.test"}, "set either.b.test --alias either"},
			{w.join("theirs"), "InstanceInOtherCluster", []string{"another cluster", "muster move NAME --to prod"}, "set theirs --cluster prod"},
			{w.join("gone"), "InstanceRetired", []string{"reinstate"}, "reinstate gone"},
			{w.join("lost-id", providerID("muster://i-lost")), "InstanceNotFound", []string{"i-lost"}, "add found --id i-lost --ip 192.0.2.27"},
		} {
			w.waits(c.node, c.reason, c.words...)
			w.run(strings.Fields(c.cure)...)
			w.awaitInitialised(c.node.Name)
		}
	})

	w.subtest("of clones that join at the same moment, one gets the machine", func(w *world) {
		const uuid = "40000000-0000-0000-0000-0000000000aa"
		var clones []string
		for i := range 8 {
			clones = append(clones, w.join(fmt.Sprint("clone-", i), systemUUID(uuid)).Name)
			w.awaitEvent(clones[i], "InstanceNotFound")
		}
		// One registration releases them all into the workers at once.
		w.register(`{"id": "golden", "name": "golden", "addresses": [{"address": "192.0.2.30"}], "hardware": {"systemUuid": %q}}`, uuid)
		for range 2 {
			var winner int
			w.await(func() error {
				winner = slices.IndexFunc(clones, func(name string) bool { return rig.Initialised(w.node(name)) })
				return unless(winner >= 0, "no clone was initialised")
			})
			name := clones[winner]
			clones = slices.Delete(clones, winner, winner+1)
			w.edit(name, notReady)
			for _, loser := range clones {
				w.awaitEvent(loser, "InstanceInUse", "Node "+name)
				if id := w.node(loser).Spec.ProviderID; id != "" {
					w.Errorf("%s and %s are both %s", name, loser, id)
				}
			}
			must(w, w.cluster.CoreV1().Nodes().Delete(w.Context(), name, metav1.DeleteOptions{}))
		}
	})

	w.subtest("a newcomer with the same providerID does not unseat a Node", func(w *world) {
		w.register(`{"id": "held", "name": "holder", "addresses": [{"address": "192.0.2.31"}]}`)
		w.awaitInitialised(w.join("holder").Name)
		w.waits(w.join("a-newcomer", providerID("muster://held")), "InstanceInUse", "Node holder")
		w.rest("PATCH", "/v1/instances/held", `{"zone": "still"}`)
		w.awaitLabel("holder", zoneLabel, "still")
	})
}

// A pending record initialises nothing.
func TestPendingRecord(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.rest("POST", "/v1/instances:enroll", `{"name": "new", "addresses": [{"address": "192.0.2.1"}], "hardware": {"serial": "S1"}}`)
	w.startShim("")
	w.waits(w.join("new"), "InstancePending", "approve it")
	w.run("approve", "new")
	w.awaitInitialised("new")
}

// The shim names a misspelt key and every bad value, and does not start.
func TestBadCloudConfig(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	for config, words := range map[string][]string{
		"deletion: {enabeld: false}\n":        {"deletion.enabeld", `did you mean "enabled"`},
		"ipFamilies: [v4]\nnodeSelector: a b": {"ipFamilies[0]", "nodeSelector"},
	} {
		shim, err := w.rig.StartShim("no-kubeconfig", "servers: ["+w.daemon.GRPCAddr+"]\n"+config)
		must(t, err)
		if shim.Wait() == nil || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(shim.Log(), word) }) {
			t.Errorf("want a failure with %q, got:\n%s", words, shim.Log())
		}
	}
}

// Admission policies on Nodes do not see a write to the status.
func TestWhatUpstreamCannotWriteComesWithTheIdentityInOneWriteBeforeIt(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.register(`{"name": "n1", "labels": {"a": "b"}, "maintenance": {}, "addresses": [{"address": "192.0.2.1"}]}`)
	watch, err := w.cluster.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{ResourceVersion: w.join("n1").ResourceVersion})
	must(t, err)
	defer watch.Stop()
	w.startShim("")
	w.awaitInitialised("n1")
	first := (<-watch.ResultChan()).Object.(*v1.Node)
	if first.Spec.ProviderID == "" || first.Labels["a"] != "b" || first.Annotations[note] == "" || !rig.HasTaint(first, cloudTaint) || len(first.Status.Addresses) > 0 {
		t.Errorf("after the first write the Node is %v", first)
	}
	if !first.Spec.Unschedulable || first.Annotations[cordonMark] == "" {
		t.Errorf("the first write did not cordon the Node: %v", first)
	}
}
