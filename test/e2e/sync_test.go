package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func TestLiveSync(t *testing.T) {
	w := withCluster(t, currentRelease)
	// Upstream's own refresh runs often, to show that it does not fight ours.
	s := w.startShim("", refreshOften, logRefreshes)
	w.register(`{"name": "n1", "zone": "a", "rack": "r1", "labels": {"gpu": "a100", "old": "x", "theirs": "same"},
		"taints": [{"key": "old", "effect": "NoSchedule"}],
		"addresses": [{"address": "192.0.2.1"}, {"address": "2001:db8::1"}, {"type": "ExternalIP", "address": "203.0.113.1"}]}`)
	w.join("n1", label("theirs", "same"), taint("theirs"))
	w.awaitInitialised("n1")

	w.subtest("the Node follows its record, and loses only what muster set", func(w *world) {
		w.rest("PATCH", "/v1/instances/n1?updateMask=zone,rack,labels,taints,addresses", `{"zone": "b", "labels": {"gpu": "h100"},
			"taints": [{"key": "new", "effect": "NoExecute"}],
			"addresses": [{"address": "192.0.2.2"}, {"address": "2001:db8::2"}]}`)
		node := w.awaitLabel("n1", "gpu", "h100")
		got, _ := json.Marshal([]any{node.Labels, node.Spec.Taints, addresses(node)})
		want := `[{"failure-domain.beta.kubernetes.io/zone":"b","gpu":"h100","kubernetes.io/hostname":"n1","kubernetes.io/os":"linux","theirs":"same","topology.kubernetes.io/zone":"b"},` +
			`[{"key":"theirs","effect":"NoSchedule"},{"key":"new","effect":"NoExecute"}],"192.0.2.2 2001:db8::2"]`
		if string(got) != want {
			w.Errorf("got  %s\nwant %s", got, want)
		}
		w.awaitEvent("n1", "TopologyChanged", "topology.kubernetes.io/zone: a -> b", "rack: r1 -> <none>")
		w.awaitEvent("n1", "AddressesChanged", "192.0.2.1", "192.0.2.2")
	})

	w.subtest("drift is repaired", func(w *world) {
		w.edit("n1", func(n *v1.Node) {
			delete(n.Labels, "gpu")
			n.Labels[v1.LabelFailureDomainBetaZone], n.Spec.Taints = "wrong", nil
			n.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "198.51.100.1"}}
		})
		w.awaitNode("n1", "was repaired", func(n *v1.Node) bool {
			return n.Labels["gpu"] == "h100" && n.Labels[v1.LabelFailureDomainBetaZone] == "b" && n.Labels[zoneLabel] == "b" &&
				rig.HasTaint(n, "new") && addresses(n) == "192.0.2.2 2001:db8::2"
		})
	})

	w.subtest("renaming a record does not affect its Node", func(w *world) {
		before := w.node("n1")
		w.rest("PATCH", "/v1/instances/n1", `{"name": "renamed", "rack": "r2"}`)
		if after := w.awaitLabel("n1", "muster.internal/rack", "r2"); after.UID != before.UID || after.Spec.ProviderID != before.Spec.ProviderID {
			w.Errorf("the Node became %v", after)
		}
	})

	w.subtest("at rest nothing is written, and an Event is not repeated", func(w *world) {
		w.join("stranger")
		event := w.awaitEvent("stranger", "InstanceNotFound")
		w.awaitSynced(s)
		writes := func() (sum float64) {
			for _, method := range []string{"PATCH", "POST"} {
				sum += w.sum(s, `rest_client_requests_total\{.*method="`+method+`"\}`)
			}
			return sum
		}
		before := writes()
		w.edit("n1", ready) // a heartbeat
		node := w.node("n1")
		w.register(`{"name": "unrelated"}`)
		w.rest("POST", "/v1/instances/renamed:reportPower", `{"state": "ON"}`)
		w.awaitSynced(s)
		w.awaitRefresh(s)
		w.untouched(node)
		if after := writes(); after != before+sentinelEvents {
			w.Errorf("writes went from %v to %v, of which the sentinel explains %d", before, after, sentinelEvents)
		}
		if again := w.events("stranger"); len(again) != 1 || again[0].ResourceVersion != event.ResourceVersion {
			w.Errorf("the Events are %v", again)
		}
	})

	w.subtest("a record that contradicts --node-ip leaves the addresses be", func(w *world) {
		w.register(`{"name": "pinned", "addresses": [{"address": "192.0.2.3"}]}`)
		w.awaitInitialised(w.join("pinned", nodeIP("192.0.2.3")).Name)
		w.rest("PATCH", "/v1/instances/pinned", `{"zone": "c", "addresses": [{"address": "192.0.2.4"}]}`)
		w.awaitEvent("pinned", "NodeIPMismatch", "192.0.2.3", "192.0.2.4")
		if node := w.awaitLabel("pinned", zoneLabel, "c"); addresses(node) != "192.0.2.3" {
			w.Errorf("the addresses are %s", addresses(node))
		}
	})

	w.subtest("the shim does not fight another writer for ever", func(w *world) {
		for name, other := range map[string]func(*v1.Node){
			"kubelet": func(n *v1.Node) {
				n.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: "198.51.100.5"}}
			},
			"controller": label("gpu", "none"),
		} {
			w.register(`{"name": %q, "labels": {"gpu": "a100"}}`, name)
			w.awaitInitialised(w.join(name, nodeIP("192.0.2.5")).Name)
			repaired := func(n *v1.Node) bool { return addresses(n) == "192.0.2.5" && n.Labels["gpu"] == "a100" }
			for range 5 {
				w.edit(name, other)
				w.awaitNode(name, "was repaired", repaired)
			}
			w.edit(name, other)
			if w.awaitEvent(name, "NodeContested", "stop the other writer"); repaired(w.node(name)) {
				w.Errorf("the shim still fights the %s", name)
			}
			w.rest("PATCH", "/v1/instances/"+name, `{"rack": "changed"}`)
			w.awaitLabel(name, "muster.internal/rack", "changed")
		}
	})

	w.subtest("a Node whose record is missing or has moved is frozen", func(w *world) {
		for name, away := range map[string]func(){
			"moved":  func() { w.rest("PATCH", "/v1/instances/moved?force=true", `{"cluster": "stage", "labels": {}}`) },
			"purged": func() { w.run("retire", "purged"); w.run("purge", "purged", "--force") },
		} {
			w.register(`{"name": %q, "labels": {"kept": "yes"}}`, name)
			node := w.awaitInitialised(w.join(name, nodeIP("198.51.100.6")).Name)
			away()
			w.awaitEvent(name, "RecordMissing", "neither changed nor deleted")
			w.untouched(node)
		}
		w.awaitMetric(s, `muster_ccm_nodes{outcome="Frozen"}`, 2)
	})
}

func TestExistingCluster(t *testing.T) {
	w := withCluster(t, currentRelease)
	existing := map[string]*v1.Node{}
	for name, id := range map[string]string{"k3s": "k3s://k3s", "rke2": "rke2://rke2", "metal3": "metal3://ns/host/machine", "bare": ""} {
		w.register(`{"name": %q, "providerId": %q, "zone": "a", "labels": {"gpu": "a100"}}`, name, id)
		existing[name] = w.join(name, running("192.0.2.1"), providerID(id))
	}
	w.register(`{"name": "outside", "providerId": "k3s://outside", "zone": "a"}`)
	w.register(`{"name": "foreign", "addresses": [{"address": "192.0.2.2"}]}`)
	// Upstream would copy a beta label over the GA one, on any Node that it could see.
	beta := label(v1.LabelFailureDomainBetaZone, "elsewhere")
	others := []*v1.Node{
		w.join("foreign", running("192.0.2.3"), providerID("other://x"), notReady, beta),
		w.join("foreign-waiting", providerID("other://y"), notReady),
		w.join("edge", running("192.0.2.4"), notReady, beta),
		w.join("outside", running("192.0.2.5"), providerID("k3s://outside"), label("site", "cloud"), taint(shutdownTaint), beta),
		w.join("outside-waiting", label("site", "cloud")),
	}

	// explain tells beforehand what the shim then does.
	nodes, err := w.cluster.CoreV1().RESTClient().Get().Resource("nodes").SetHeader("Accept", "application/json").DoRaw(t.Context())
	must(t, err)
	output, err := w.muster(string(nodes), "explain", "-", "--cluster", "prod")
	for _, want := range []string{
		"k3s Managed k3s provider-id 3", "foreign Foreign foreign name 0", "bare Unmanaged bare name 0", "outside-waiting Waiting",
		"label topology.kubernetes.io/zone: <none> -> a", "1 of 9 Nodes would be blocked",
	} {
		if err == nil || !strings.Contains(strings.Join(strings.Fields(output), " "), want) {
			t.Errorf("explain (%v) does not say %q:\n%s", err, want, output)
		}
	}

	const config = "nodeSelector: site!=cloud\ndeletion: {after: 0s}\n"
	s := w.startShim(config, refreshOften, logRefreshes, "--leader-elect=false")
	served := func(name string) {
		t.Helper()
		node := w.awaitLabel(name, zoneLabel, "a")
		if was := existing[name]; node.UID != was.UID || node.Labels["gpu"] != "a100" || addresses(node) != addresses(was) || len(node.Spec.Taints) > 0 {
			t.Errorf("%s became %v", name, node)
		}
	}
	for _, name := range []string{"k3s", "rke2", "metal3"} {
		served(name)
	}
	for outcome, count := range map[string]float64{"Managed": 3, "Foreign": 2, "Unmanaged": 2, "Excluded": 2, "Waiting": 0} {
		w.awaitMetric(s, `muster_ccm_nodes{outcome="`+outcome+`"}`, count)
	}
	w.awaitSynced(s)
	w.awaitPasses(s) // it must leave the others alone, though some are not Ready and one has the shutdown taint
	w.awaitRefresh(s)
	w.untouched(existing["bare"])

	// Under another provider's ID a Node gets the full service, deletion included.
	w.rest("PATCH", "/v1/instances/k3s", `{"addresses": [{"address": "192.0.2.9"}]}`)
	w.awaitAddresses("k3s", "192.0.2.9 k3s")
	w.rest("DELETE", "/v1/instances/rke2", "")
	w.edit("rke2", notReady)
	w.awaitDeleted("rke2")
	log := s.Log()
	s.Kill()

	s = w.startShim(config+"adoptNodes: true\n", "--leader-elect=false")
	served("bare")
	w.awaitSynced(s)
	w.awaitPasses(s)
	if id := w.node("bare").Spec.ProviderID; !strings.HasPrefix(id, "muster://i-") {
		t.Errorf("the adopted Node has the providerID %q", id)
	}
	for _, node := range others {
		w.untouched(node)
		if events := w.events(node.Name); len(events) > 0 || strings.Contains(log+s.Log(), node.Name) {
			t.Errorf("%s has the Events %v, or is in the log", node.Name, events)
		}
	}
}

func TestOnlyTheLeaderWrites(t *testing.T) {
	w := withCluster(t, currentRelease)
	quickly := []string{"--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=6s", "--leader-elect-retry-period=500ms"}
	w.register(`{"name": "n1", "addresses": [{"address": "192.0.2.1"}]}`)
	leader := w.startShim("", quickly...)
	w.awaitInitialised(w.join("n1").Name)
	_, err := w.cluster.CoordinationV1().Leases("kube-system").Get(t.Context(), "muster-ccm", metav1.GetOptions{})
	must(t, err)

	standby := w.startShim("", quickly...)
	w.awaitMetric(standby, `leader_election_master_status{name="muster-ccm"}`, 0)
	w.rest("PATCH", "/v1/instances/n1", `{"zone": "a"}`)
	w.awaitLabel("n1", zoneLabel, "a")
	w.awaitEvent(w.join("stranger").Name, "InstanceNotFound")
	if writes := w.sum(standby, `rest_client_requests_total\{.*method="(PATCH|POST|PUT|DELETE)"\}`); writes > 0 {
		t.Errorf("the standby made %v writes", writes)
	}

	leader.Kill()
	w.rest("PATCH", "/v1/instances/n1", `{"zone": "b"}`)
	w.awaitLabel("n1", zoneLabel, "b")
	w.awaitSynced(standby)
	if events := w.events("stranger"); len(events) != 1 {
		t.Errorf("the new leader repeated an Event: %v", events)
	}
}

func TestAnOlderNodeCannotForgeItsWayToAServedMachine(t *testing.T) {
	w := withCluster(t, currentRelease)
	s := w.startShim("")
	w.join("forger", running("192.0.2.9"))
	w.register(`{"id": "a1", "name": "victim", "addresses": [{"address": "192.0.2.1"}]}`)
	w.awaitInitialised(w.join("victim").Name)
	w.run("set", "victim", "--zone", "a")
	w.awaitLabel("victim", zoneLabel, "a")
	w.awaitSynced(s)

	w.shell(`kubectl patch node forger -p '{"spec": {"providerID": "muster://a1"},
		"metadata": {"annotations": {"` + note + `": "{\"id\": \"a1\", \"updateTime\": \"2020-01-01T00:00:00Z\"}"}}}'`)
	w.awaitEvent("forger", "InstanceInUse", "victim")
	w.run("set", "victim", "--zone", "b")
	w.awaitLabel("victim", zoneLabel, "b")
}
