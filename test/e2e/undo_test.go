package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// changeMany runs a command that changes many machines, and returns the change that it offers to undo.
func (w *world) changeMany(args ...string) string {
	w.Helper()
	output, err := w.muster("", args...)
	must(w, err)
	offer := regexp.MustCompile(`To undo it: muster undo (\S+)`).FindStringSubmatch(output)
	if offer == nil {
		w.Fatalf("the command offers no undo:\n%s", output)
	}
	return offer[1]
}

// awaitEveryNode waits until each Node passes a check, and returns them by name.
func (w *world) awaitEveryNode(what string, check func(*v1.Node) bool) map[string]*v1.Node {
	w.Helper()
	nodes := map[string]*v1.Node{}
	w.await(func() error {
		list, err := w.cluster.CoreV1().Nodes().List(w.Context(), metav1.ListOptions{})
		must(w, err)
		for _, node := range list.Items {
			if !check(&node) {
				return fmt.Errorf("%s never %s: %s", node.Name, what, labelsAndTaints(&node))
			}
			nodes[node.Name] = &node
		}
		return nil
	})
	return nodes
}

func labelsAndTaints(node *v1.Node) string {
	text := fmt.Sprint(node.Labels)
	for _, taint := range node.Spec.Taints {
		text += " " + taint.ToString()
	}
	return text
}

func TestUndoPutsNodesBack(t *testing.T) {
	const count, byHand = 200, "n77"
	w := withCluster(t, currentRelease)
	sheet := "name,cluster,zone,ip,labels,taints\n"
	for i := range count {
		sheet += fmt.Sprintf("n%d,prod,zone-%d,192.0.2.%d,team=db-%d,dedicated=db:NoSchedule\n", i, i%3, i+1, i%7)
		w.join(fmt.Sprint("n", i), ready, label("not-from-muster", "kept"))
	}
	_, err := w.muster(sheet, "import", "-")
	must(t, err)
	w.startShim("")
	before := w.awaitEveryNode("was initialised", rig.Initialised)
	if len(before) != count {
		t.Fatalf("there are %d Nodes", len(before))
	}

	w.subtest("all but the one that was changed again", func(w *world) {
		mistake := w.changeMany("set", "--where", "cluster=prod", "--yes",
			"--taint", "oops:NoExecute", "--label", "team=web", "--label", "extra=1", "--zone", "wrong")
		w.awaitEveryNode("followed the mistake", func(n *v1.Node) bool {
			return n.Labels[v1.LabelTopologyZone] == "wrong" && n.Labels["team"] == "web" && n.Labels["extra"] == "1" &&
				strings.Contains(labelsAndTaints(n), " oops:NoExecute")
		})
		w.run("set", byHand, "--zone", "by-hand")
		w.awaitLabel(byHand, v1.LabelTopologyZone, "by-hand")

		left := regexp.MustCompile(`(?m)^Left +(\S+) +(\w+):`).FindAllStringSubmatch(w.run("undo", mistake, "--yes"), -1)
		if len(left) != 1 || left[0][1] != byHand || left[0][2] != "zone" {
			w.Errorf("the undo says that it has left %q", left)
		}
		want := maps.Clone(before)
		want[byHand] = before[byHand].DeepCopy()
		for key, value := range want[byHand].Labels {
			if strings.HasPrefix(value, "zone-") {
				want[byHand].Labels[key] = "by-hand"
			}
		}
		w.awaitEveryNode("was put back", func(n *v1.Node) bool { return labelsAndTaints(n) == labelsAndTaints(want[n.Name]) })
	})

	w.subtest("only those that the command retired", func(w *world) {
		w.register(`{"name": "elsewhere", "cluster": "edge"}`)
		w.run("retire", "n1")
		mistake := w.changeMany("retire", "--cluster", "prod", "--yes")
		w.run("retire", "elsewhere")
		if active := w.run("list", "-o", "name"); active != "" {
			w.Fatalf("these were not retired: %s", active)
		}

		w.run("undo", mistake)
		if retired := w.run("list", "--state", "retired", "-o", "name"); retired != "elsewhere\nn1\n" {
			w.Errorf("these are retired:\n%s", retired)
		}
		w.await(func() error {
			managed := len(strings.Fields(w.run("nodes", "--outcome", "managed", "-o", "name")))
			return unless(managed == count-1, "%d Nodes are managed again", managed)
		})
	})
}
