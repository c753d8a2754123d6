package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A test that shows that nothing has happened must first know that the controller has had its chance.
// Each controller has its own barrier for that.

// sentinelEvents is how many Events awaitSynced has the shim write. It causes no other write.
const sentinelEvents = 2

var sentinelCount atomic.Int32

// awaitSynced returns once the shim has seen every earlier change of a Node or a record, and has synced the Nodes
// that those concern.
//
// Both of the shim's watches deliver in order. So it makes a sentinel Node and then a record for it, and waits for the
// Event that each leads to. The record has only the Node's UUID, because that is the shim's slowest way to a Node.
// It has no address, so the Node is never written to.
func (w *world) awaitSynced(s *shim) {
	w.Helper()
	name, uuid := w.joinSentinel()
	w.awaitEvent(name, "InstanceNotFound")
	w.register(`{"name": "machine-of-%s", "hardware": {"systemUuid": %q}}`, name, uuid)
	w.awaitEvent(name, "NoAddress")
	w.removeSentinel(s, name)
}

// awaitSyncedWithoutDaemon is awaitSynced for a shim that cannot reach its daemon.
func (w *world) awaitSyncedWithoutDaemon(s *shim) {
	w.Helper()
	name, _ := w.joinSentinel()
	w.awaitEvent(name, "InventoryUnavailable")
	w.removeSentinel(s, name)
}

func (w *world) joinSentinel() (name, uuid string) {
	w.Helper()
	number := sentinelCount.Add(1)
	name, uuid = fmt.Sprint("sentinel-", number), fmt.Sprintf("5e471e10-3b7a-4c92-8d56-%012x", number)
	w.join(name, systemUUID(uuid))
	return name, uuid
}

// removeSentinel also waits for the Nodes that were queued before the sentinel, since other workers may have them.
func (w *world) removeSentinel(s *shim, name string) {
	w.Helper()
	must(w, w.cluster.CoreV1().Nodes().Delete(w.Context(), name, metav1.DeleteOptions{}))
	w.awaitIdle(s, "muster_nodes")
	w.awaitIdle(s, "Nodes") // upstream's node controller, to which a sync may have handed a Node
}

// queued returns how many items a work queue has ever been given, or -1 if the shim has no such queue.
func (w *world) queued(s *shim, queue string) float64 {
	return w.metric(s, `workqueue_adds_total{name="`+queue+`"}`)
}

// awaitIdle waits for a moment at which a work queue has finished all that it was given.
func (w *world) awaitIdle(s *shim, queue string) {
	w.Helper()
	w.await(func() error {
		// In the other order, an item that comes and goes between the two reads could hide one that is still running.
		finished := w.metric(s, `workqueue_work_duration_seconds_count{name="`+queue+`"}`)
		queued := w.queued(s, queue)
		return unless(finished >= 0 && finished == queued, "the queue %s has finished %v of %v items", queue, finished, queued)
	})
}

// awaitPasses lets upstream's lifecycle controller look at every Node several
// times, after which a Node that it has not deleted is one that it was told to keep.
func (w *world) awaitPasses(s *shim) {
	w.Helper()
	const passes = "cloud_node_lifecycle_controller_monitor_nodes_duration_seconds_count"
	goal := max(w.metric(s, passes), 0) + 5
	w.await(func() error { return unless(w.metric(s, passes) >= goal, "the lifecycle controller is not running") })
}

// With these flags, upstream's node controller refreshes every Node's addresses often, and logs refreshLine each time.
const (
	refreshOften = "--node-status-update-frequency=100ms"
	logRefreshes = "--vmodule=node_controller=2"
	refreshLine  = "nodes status took"
)

// awaitRefresh waits for a whole refresh that begins after the call. The shim needs refreshOften and logRefreshes.
func (w *world) awaitRefresh(s *shim) {
	w.Helper()
	goal := strings.Count(s.Log(), refreshLine) + 2
	w.await(func() error { return unless(strings.Count(s.Log(), refreshLine) >= goal, "upstream refreshes no Node") })
}
