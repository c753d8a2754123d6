package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// A machine that is registered over REST gives its Node a real provider's identity.
func TestRegisteredMachineInitialisesItsNode(t *testing.T) {
	for _, release := range []string{currentRelease, oldestRelease} {
		t.Run(release, func(t *testing.T) { testRegisteredMachine(t, release) })
	}
}

func testRegisteredMachine(t *testing.T, release string) {
	w := withCluster(t, release)
	if version, err := w.cluster.Version(); err != nil || !strings.HasPrefix(version, release+".") {
		t.Fatalf("the API server is %s (%v)", version, err)
	}
	example, err := os.ReadFile(filepath.Join(rig.Root(), "examples", "machines", "r12-n07.json"))
	must(t, err)
	w.rest("POST", "/v1/instances", string(example))
	registered := w.rest("GET", "/v1/instances/r12-n07", "")
	var record struct{ ID string }
	must(t, json.Unmarshal([]byte(registered), &record))

	w.join("r12-n07")
	w.startShim("")
	node := w.awaitInitialised("r12-n07")

	if want := (v1.NodeSpec{ProviderID: "muster://" + record.ID}); record.ID == "" || !cmp.Equal(node.Spec, want) {
		t.Errorf("spec is %v, want %v", node.Spec, want)
	}
	wantAddresses := []v1.NodeAddress{{Type: "InternalIP", Address: "192.0.2.7"}, {Type: "InternalIP", Address: "2001:db8::7"}}
	if diff := cmp.Diff(wantAddresses, node.Status.Addresses); diff != "" {
		t.Errorf("addresses (-want +got):\n%s", diff)
	}
	wantLabels := map[string]string{
		"kubernetes.io/hostname":                   "r12-n07",
		"kubernetes.io/os":                         "linux",
		"topology.kubernetes.io/region":            "fra",
		"topology.kubernetes.io/zone":              "fra-a",
		"node.kubernetes.io/instance-type":         "r650-32c-256g",
		"failure-domain.beta.kubernetes.io/region": "fra",
		"failure-domain.beta.kubernetes.io/zone":   "fra-a",
		"beta.kubernetes.io/instance-type":         "r650-32c-256g",
		"muster.internal/rack":                     "r12",
		"example.com/gpu":                          "a100",
	}
	if diff := cmp.Diff(wantLabels, node.Labels); diff != "" {
		t.Errorf("labels (-want +got):\n%s", diff)
	}

	must(t, w.daemon.Stop())
	must(t, w.daemon.Start(t.Context()))
	withoutReport := func(answer string) (fields map[string]any) { // the shim may or may not have reported the Node yet
		must(t, json.Unmarshal([]byte(answer), &fields))
		delete(fields, "node")
		delete(fields, "nodeStatus")
		delete(fields, "install")
		return fields
	}
	if diff := cmp.Diff(withoutReport(registered), withoutReport(w.rest("GET", "/v1/instances/r12-n07", ""))); diff != "" {
		t.Errorf("the record after a restart (-want +got):\n%s", diff)
	}
	w.register(`{"name": "later", "addresses": [{"address": "192.0.2.8"}]}`)
	w.join("later")
	w.awaitInitialised("later")
}

// A daemon that cannot have its database says why, and leaves the file alone.
func TestDaemonRefusesADatabaseItCannotUse(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.register(`{"name": "n1"}`)
	path := filepath.Join(w.daemon.DataDir, "muster.db")
	refuses := func(want string) {
		t.Helper()
		before, err := os.ReadFile(path)
		must(t, err)
		output, err := w.muster("", "serve", "--grpc-listen=127.0.0.1:0", "--http-listen=127.0.0.1:0")
		if err == nil || !strings.Contains(output, path+want) || strings.Count(output, "\n") != 1 {
			t.Errorf("got %v and %q, want one line with %q", err, output, want)
		}
		if after, _ := os.ReadFile(path); string(before) != string(after) {
			t.Error("the file changed")
		}
	}

	refuses(" is in use by another process; stop the daemon")
	if output, err := w.muster("", "get", "n1"); err != nil {
		t.Errorf("the first daemon no longer answers: %s", output)
	}
	must(t, w.daemon.Stop())
	must(t, os.Truncate(path, 3*int64(os.Getpagesize())))
	refuses(" is damaged: it is cut short")
}
