package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/test/rig"
)

// BenchmarkLatency times from the start of a REST call until a watch on the API
// server shows its effect, beside 1,000 Nodes that are waiting for records.
func BenchmarkLatency(b *testing.B) {
	w := withCluster(b, currentRelease)
	s := w.startShim("", "--node-monitor-period=5s")
	const waiting = 1000
	for i := range waiting {
		w.join(fmt.Sprint("n", i), nodeIP("192.0.2.1"))
	}
	w.serving("served")
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Waiting"}`, waiting)

	list, err := w.cluster.CoreV1().Nodes().List(b.Context(), metav1.ListOptions{Limit: 1})
	must(b, err)
	watch, err := w.cluster.CoreV1().Nodes().Watch(b.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	must(b, err)
	defer watch.Stop()

	measure := func(b *testing.B, change func(i int) (shows func(*v1.Node) bool)) {
		var took []time.Duration
		for i := 0; b.Loop(); i++ {
			began := time.Now()
			shows := change(i)
			for event := range watch.ResultChan() {
				if shows(event.Object.(*v1.Node)) {
					break
				}
			}
			took = append(took, time.Since(began))
		}
		slices.Sort(took)
		b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
		b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
	}
	b.Run("a change reaches its Node", func(b *testing.B) {
		measure(b, func(i int) func(*v1.Node) bool {
			w.rest("PATCH", "/v1/instances/served", fmt.Sprintf(`{"zone": "z%d"}`, i))
			return func(n *v1.Node) bool { return n.Labels[zoneLabel] == fmt.Sprint("z", i) }
		})
	})
	b.Run("a registration starts a waiting Node", func(b *testing.B) {
		measure(b, func(i int) func(*v1.Node) bool {
			if i >= waiting {
				b.Fatal("no Node is left waiting; use -benchtime=200x")
			}
			// By its short name, the Node is found only by asking about every waiting one.
			w.register(`{"name": "n%d.example.com"}`, i)
			return func(n *v1.Node) bool { return n.Name == fmt.Sprint("n", i) && rig.Initialised(n) }
		})
	})
}
