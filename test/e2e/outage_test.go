package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// restartOn kills the daemon, and starts it on another data directory.
func (w *world) restartOn(dir string) {
	w.Helper()
	w.daemon.Kill()
	w.daemon.DataDir = dir
	must(w, w.daemon.Start(w.Context()))
}

func (w *world) copyOfData() string {
	w.Helper()
	dir := filepath.Join(w.TempDir(), "copy")
	must(w, w.daemon.Stop())
	must(w, os.CopyFS(dir, os.DirFS(w.daemon.DataDir)))
	must(w, w.daemon.Start(w.Context()))
	return dir
}

// With every guard but doubt turned off, no state of the daemon harms a Node.
func TestOutage(t *testing.T) {
	const count = 50
	w := withCluster(t, currentRelease)
	each := func(do func(i int, name string)) {
		for i := range count {
			do(i, fmt.Sprint("n", i))
		}
	}

	s := w.startShim("deletion: {after: 0s, maxNodes: 1000, controlPlane: true}\n", refreshOften, logRefreshes)
	empty := w.copyOfData() // it knows the shim's token, but no machine

	// In the old copy, half of the machines are retired, and none has its label.
	each(func(i int, name string) {
		w.register(`{"name": %q, "providerId": %q, "addresses": [{"address": "192.0.2.%d"}]}`, name, []string{"", "", "k3s://" + name}[i%3], i+1)
		w.join(name)
	})
	each(func(i int, name string) {
		if w.awaitInitialised(name); i%2 == 0 {
			w.retire(name)
		}
	})
	current, old := w.daemon.DataDir, w.copyOfData()
	each(func(_ int, name string) {
		w.rest("POST", "/v1/instances/"+name+":reinstate", "")
		w.rest("PATCH", "/v1/instances/"+name, `{"labels": {"added": "later"}}`)
	})
	var nodes []*v1.Node
	each(func(_ int, name string) {
		w.awaitLabel(name, "added", "later")
		w.edit(name, notReady)
		nodes = append(nodes, w.node(name))
	})
	unharmed := func(awaitSynced func(*shim)) {
		t.Helper()
		awaitSynced(s)
		w.awaitPasses(s)
		w.awaitRefresh(s)
		for _, node := range nodes {
			w.untouched(node)
		}
	}

	w.daemon.Kill()
	w.awaitMetric(s, "muster_ccm_inventory_connected", 0)
	w.awaitEvent(w.join("latecomer").Name, "InventoryUnavailable")
	unharmed(w.awaitSyncedWithoutDaemon)

	// A daemon on an empty directory has another CA, so the shim does not even ask it.
	w.restartOn(t.TempDir())
	unharmed(w.awaitSyncedWithoutDaemon)
	w.awaitMetric(s, "muster_ccm_inventory_connected", 0)

	w.restartOn(empty)
	each(func(_ int, name string) { w.awaitEvent(name, "RecordMissing") })
	unharmed(w.awaitSynced)

	w.restartOn(old)
	each(func(_ int, name string) { w.awaitEvent(name, "RecordOutdated", "kubectl annotate node "+name) })
	// An edit moves a stale record's updateTime, but does not make its retirement true.
	w.rest("PATCH", "/v1/instances/n0", `{"rack": "edited"}`)
	w.awaitEvent("n0", "RecordOutdated", "was retired at")
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Frozen"}`, count)
	unharmed(w.awaitSynced)

	w.restartOn(current)
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Managed"}`, count)
	unharmed(w.awaitSynced)
	w.rest("PATCH", "/v1/instances/n7", `{"zone": "afterwards"}`)
	w.awaitLabel("n7", zoneLabel, "afterwards")
	w.register(`{"name": "latecomer", "addresses": [{"address": "192.0.2.200"}]}`)
	w.awaitInitialised("latecomer")
}

// A shim whose token is revoked harms nothing, and takes up a new one without a restart.
func TestTokenRotation(t *testing.T) {
	w := withCluster(t, currentRelease)
	tokenFile := filepath.Join(t.TempDir(), "token")
	issue := func(name string) {
		must(t, os.WriteFile(tokenFile, []byte(w.run("token", "create", name, "--role", "ccm", "--cluster", "prod")), 0o600))
	}
	issue("first")
	s := w.startShimWith(fmt.Sprintf("{servers: [%q], cluster: prod, caFile: %q, tokenFile: %q, deletion: {after: 0s}}", w.daemon.GRPCAddr, w.daemon.CAFile(), tokenFile))
	w.serving("stays", notReady)
	w.serving("goes", notReady)

	w.run("token", "revoke", "first")
	w.awaitMetric(s, "muster_ccm_inventory_connected", 0)
	w.retire("goes")
	w.rest("PATCH", "/v1/instances/stays", `{"zone": "a"}`)
	w.awaitEvent(w.join("latecomer").Name, "InventoryUnavailable", "Unauthenticated")
	w.kept(s, "stays", "goes")

	issue("second")
	w.awaitLabel("stays", zoneLabel, "a")
	w.awaitDeleted("goes")
}

// After the daemon's disk is lost, importing the Nodes brings their records back, and changes none of them.
func TestRebuildingALostInventory(t *testing.T) {
	w := withCluster(t, currentRelease)
	s := w.startShim("")
	empty := w.copyOfData()
	w.run("add", "n1", "--cluster", "prod", "--zone", "a", "--rack", "r", "--ip", "192.0.2.1,2001:db8::1", "--label", "gpu=a100", "--taint", "ml=yes:NoSchedule")
	before, exported := w.awaitInitialised(w.join("n1", label("theirs", "x"), taint("theirs")).Name), w.run("export")

	w.restartOn(empty)
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Frozen"}`, 1)
	nodes, err := w.cluster.CoreV1().RESTClient().Get().Resource("nodes").SetHeader("Accept", "application/json").DoRaw(t.Context())
	must(t, err)
	_, err = w.muster(string(nodes), "import", "-", "--set", "cluster=prod")
	if must(t, err); w.run("export") != exported {
		t.Errorf("the records are:\n%s\nwant:\n%s", w.run("export"), exported)
	}
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Managed"}`, 1)
	if after := w.node("n1"); !cmp.Equal([]any{before.Labels, before.Spec, before.Status}, []any{after.Labels, after.Spec, after.Status}) {
		t.Errorf("%v became %v", before, after)
	}
}

// Removing the annotation, as the Event says, accepts a restored record and removes nothing.
func TestThawingAFrozenNode(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.startShim("")
	w.register(`{"name": "n1", "zone": "a", "addresses": [{"address": "192.0.2.1"}]}`)
	old := w.copyOfData()
	w.rest("PATCH", "/v1/instances/n1", `{"zone": "b", "labels": {"added": "later"}}`)
	w.awaitInitialised(w.join("n1").Name)

	w.restartOn(old)
	w.awaitEvent("n1", "RecordOutdated", note+"-")
	w.edit("n1", func(n *v1.Node) { delete(n.Annotations, note) })
	if node := w.awaitLabel("n1", zoneLabel, "a"); node.Labels["added"] != "later" || !rig.Initialised(node) {
		t.Errorf("the Node became %v", node)
	}
}

func TestASeedOnAnEmptyDiskTakesNoNodeBack(t *testing.T) {
	w := withCluster(t, currentRelease)
	const secret = "muster_AAAAAAAAAAAAAAAAAAAAAAAAAA"
	w.writeFile("tokens.yaml", "tokens: [{name: root, role: admin, secret: "+secret+"}]")
	const seed = "id,name,ip,labels\na1,moved,192.0.2.1,old=1\na2,same,192.0.2.2,a=1\n"
	w.writeFile("seed.csv", seed+"a3,edited,192.0.2.3,\na4,dropped,192.0.2.4,gpu=1\na5,less,192.0.2.5,gpu=1\n")
	cert, key := w.selfSigned()
	w.daemon.Args = []string{"--seed-tokens=tokens.yaml", "--seed-inventory=seed.csv", "--tls-cert=" + cert, "--tls-key=" + key}
	start := func(dir string) {
		w.daemon.Kill()
		w.daemon.DataDir = dir
		must(t, w.daemon.Launch())
	}
	first := t.TempDir()
	start(first)
	s := w.startShimWith(fmt.Sprintf("{servers: [%q], caFile: %q, token: %s}", w.daemon.GRPCAddr, cert, secret))
	w.awaitInitialised(w.join("moved").Name)
	same, edited := w.awaitInitialised(w.join("same").Name), w.awaitInitialised(w.join("edited").Name)
	w.awaitInitialised(w.join("dropped").Name)
	less := w.awaitInitialised(w.join("less").Name)
	w.run("set", "moved", "--ip", "192.0.2.11", "--label", "old-")
	w.awaitAddresses("moved", "192.0.2.11")
	moved := w.awaitLabel("moved", "old", "")

	w.writeFile("seed.csv", seed+"a3,edited,192.0.2.99,new=1\na5,less,192.0.2.5,\n")
	start(t.TempDir())
	w.awaitEvent("moved", "RecordOutdated", "the daemon's seed")
	w.awaitEvent("edited", "RecordOutdated", "seeded anew", "192.0.2.99", "label new")
	w.awaitEvent("less", "RecordOutdated", "seeded anew", "label gpu: 1 -> <none>")
	w.awaitEvent("dropped", "RecordMissing")
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Managed"}`, 1)
	w.run("add", "dropped", "--id", "a4", "--ip", "192.0.2.4", "--zone", "z")
	if node := w.awaitLabel("dropped", zoneLabel, "z"); node.Labels["gpu"] != "1" {
		t.Errorf("a record made in haste left the labels %v", node.Labels)
	}
	w.awaitEvent("dropped", "RecordReplaced", "label gpu")

	start(first)
	w.awaitEvent("dropped", "RecordOutdated")
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Managed"}`, 4)
	w.untouched(moved)
	w.untouched(less)
	w.untouched(edited)
	// Its note has named each planting in turn.
	w.awaitNode("same", "was as before", func(n *v1.Node) bool {
		return maps.Equal(n.Annotations, same.Annotations) && maps.Equal(n.Labels, same.Labels) && addresses(n) == addresses(same)
	})
}
