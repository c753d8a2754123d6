package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// fleetSummary has each cluster's counts, and the machines that have no Node.
func (w *world) fleetSummary(daemon *client.Client) (string, error) {
	all, err := daemon.ListClusters(w.Context(), new(musterv1.ListClustersRequest))
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for _, c := range all.Clusters {
		if c.Silent || c.ShimVersion == "" {
			fmt.Fprintf(&text, "%s is silent; ", c.Name)
		} else {
			fmt.Fprintf(&text, "%s has %d ready, %d not, %d without, %d strange; ",
				c.Name, c.Ready, c.NotReady, c.WithoutNode, c.NodesWithoutMachine)
		}
	}
	text.WriteString("none:")
	for in, err := range daemon.Instances(w.Context(), &musterv1.ListInstancesRequest{Node: "none"}) {
		if err != nil {
			return "", err
		}
		text.WriteString(" " + in.Name)
	}
	return text.String(), nil
}

func (w *world) awaitFleet(want string, daemons ...*rig.Daemon) {
	w.Helper()
	for _, d := range daemons {
		daemon := w.connect(d)
		w.await(func() error {
			got, err := w.fleetSummary(daemon)
			return unless(got == want, "got %q, %v\nwant %q", got, err, want)
		})
	}
}

func (w *world) deleteNode(name string) {
	w.Helper()
	must(w, w.cluster.CoreV1().Nodes().Delete(w.Context(), name, metav1.DeleteOptions{}))
}

func TestTwoClustersReportTheirNodes(t *testing.T) {
	prod := withCluster(t, currentRelease)
	prod.daemon.Kill()
	etcd, err := prod.rig.StartEtcd(t.Context(), 1)
	must(t, err)
	replicas := prod.startReplicas([]string{"--etcd", etcd[0].URL}, []string{"--etcd", etcd[0].URL})
	edge := withCluster(t, oldestRelease)
	edge.daemon.Kill()
	edge.daemon = prod.daemon // both shims know only the first replica

	for i, name := range []string{"prod-1", "prod-2", "edge-1", "edge-2"} {
		prod.register(`{"name": %q, "cluster": %q, "addresses": [{"address": "192.0.2.%d"}]}`, name, name[:4], i+1)
	}
	expect := func(edgeHas, prodHas, none string) {
		t.Helper()
		prod.awaitFleet(fmt.Sprintf("edge %s; prod %s; none:%s", edgeHas, prodHas, none), replicas...)
	}
	has := func(ready, notReady, without, strange int) string {
		return fmt.Sprintf("has %d ready, %d not, %d without, %d strange", ready, notReady, without, strange)
	}
	prod.startShim("")
	expect("is silent", has(0, 0, 2, 0), " prod-1 prod-2")
	config, err := edge.daemon.CloudConfig(t.Context(), "edge")
	must(t, err)
	edge.startShimWith(config + "nodeSelector: '!ignored'\n")

	prod.join("prod-1")
	prod.join("stranger")
	edge.join("edge-1")
	edge.join("edge-2", label("ignored", "yes"))
	expect(has(2, 0, 0, 0), has(1, 0, 1, 1), " prod-2")
	prod.await(func() error {
		waiting := prod.rest("GET", "/v1/nodes?outcome=WAITING", "")
		return unless(strings.Contains(waiting, "InstanceNotFound"), "the Nodes that wait are %s", waiting)
	})

	prod.edit("prod-1", notReady)
	edge.deleteNode("edge-1")
	expect(has(1, 0, 1, 0), has(0, 1, 1, 1), " edge-1 prod-2")

	replicas[0].Kill()
	prod.join("prod-2")
	edge.deleteNode("edge-2")
	must(t, replicas[0].Start(t.Context()))
	expect(has(0, 0, 2, 0), has(1, 1, 0, 1), " edge-1 edge-2")

	// A backup has no reports, so the shims must send everything again.
	prod.run("backup", "saved")
	replicas[0].Kill()
	replicas = replicas[:1]
	restored := prod.restored("saved", prod.daemon.TokenFile()).daemon
	restored.Kill()
	prod.daemon.Args = nil
	prod.restartOn(restored.DataDir)
	expect(has(0, 0, 2, 0), has(1, 1, 0, 1), " edge-1 edge-2")

	// The second cluster now gets a shim with the first one's name.
	twin := edge.startShim("", "--leader-elect=false")
	expect(has(0, 0, 2, 0), "is silent", " edge-1 edge-2")
	twin.awaitLog(edge, "several clusters report under the name prod")
}

func (s *shim) awaitLog(w *world, words string) {
	w.Helper()
	must(w, s.Await(w.Context(), func() error { return unless(strings.Contains(s.Log(), words), "the log lacks %q", words) }))
}

func TestCommandsWarnAboutNodesThatTheyCannotSeeOrWouldStrand(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.run("add", "n1", "--cluster", "prod", "--provider-id", "muster://n1-id")
	w.says("nodes --outcome frozen", "these clusters are silent: prod")
	w.reportNodes(`{"name": "n1", "providerId": "muster://n1-id", "ready": true, "outcome": "MANAGED"}`)
	w.says("nodes --outcome frozen", `^No Nodes found.\n$`)
	w.run("retire", "n1")
	w.says("purge n1 --dry-run", "error: n1: its Node n1 .* still exists")
}
