package console

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func TestATileFollowsARealShimsNode(t *testing.T) {
	b := newBrowser(t)
	cluster, err := b.rig.StartCluster(t.Context(), "1.34")
	must(t, err)
	b.muster("add", "n1", "--cluster", "prod", "--ip", "192.0.2.1", "--zone", "a", "--rack", "r1")
	b.signIn()
	b.open("/ui/racks") // and it is never loaded again
	expectTile := func(class, title string) {
		t.Helper()
		b.await(`(kind, title) => document.querySelector(".slot." + kind)?.title == title`, class, title)
	}
	expectTile("unknown", "n1: Unknown")
	b.see("The cluster prod is silent")

	config, err := b.daemon.CloudConfig(t.Context(), "prod")
	must(t, err)
	_, err = b.rig.StartShim(cluster.Kubeconfig, config)
	must(t, err)
	expectTile("plain", "n1: No Node")
	b.await(`() => !document.getElementById("silence")`)

	nodes := cluster.CoreV1().Nodes()
	setReady := func(status string) {
		t.Helper()
		patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status)
		_, err := nodes.Patch(t.Context(), "n1", types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
		must(t, err)
	}
	_, err = nodes.Create(t.Context(), rig.NewNode("n1"), metav1.CreateOptions{})
	must(t, err)
	expectTile("good", "n1: Ready")
	b.muster("maintenance", "start", "n1")
	expectTile("good", "n1: Ready, Maintenance")
	setReady("False")
	expectTile("bad", "n1: Not ready, Maintenance")
	setReady("True")
	expectTile("good", "n1: Ready, Maintenance")
}
