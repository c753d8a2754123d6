package drain

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// A cordon is one period in which a Node is cordoned, within one boot of its machine. All that the controller knows
// of a Node is kept here, and ends with it. An inspection that is still under way then publishes to a cordon that
// nobody reads.
type cordon struct {
	name    string
	uid     types.UID
	bootID  string
	version string // of the Node, when it was first seen cordoned

	maintenance atomic.Pointer[musterv1.Maintenance] // nil unless the record asks for a drain
	refusals    atomic.Pointer[map[types.UID]string] // why the latest eviction of each pod failed
	status      atomic.Pointer[musterv1.DrainStatus]
	// notDrainedCount counts the inspections that have not found the Node drained.
	notDrainedCount atomic.Int64

	// Only the Node's sync uses these.
	wait           time.Duration
	nextInspection time.Time
	lastVersion    string                // of the Node, at the last inspection
	lastStatus     *musterv1.DrainStatus // after the last inspection; a check may have replaced it
	postedStage    nodeplan.Reason
	events         controller.PostedEvents
}

func (c *cordon) refusalOf(pod *v1.Pod) string {
	if refusals := c.refusals.Load(); refusals != nil {
		return (*refusals)[pod.UID]
	}
	return ""
}

// appliesTo reports whether the cordon still holds, given this version of a Node. A version from before the cordon does
// not end it, because a check reads from the API server, and the cache may be behind that.
func (c *cordon) appliesTo(node *v1.Node) bool {
	if c == nil || node == nil || node.UID != c.uid || node.Status.NodeInfo.BootID != c.bootID {
		return false
	}
	if node.Spec.Unschedulable {
		return true
	}
	comparison, err := resourceversion.CompareResourceVersion(node.ResourceVersion, c.version)
	return err == nil && comparison < 0
}

// cordons holds each Node's present cordon. It is safe for concurrent use.
type cordons struct {
	cached  func(name string) *v1.Node
	changed func(name string)

	mu     sync.Mutex
	byName map[string]*cordon
}

func newCordons(cached func(string) *v1.Node, changed func(string)) *cordons {
	return &cordons{cached: cached, changed: changed, byName: map[string]*cordon{}}
}

// getOrStart returns a Node's cordon, and starts one if there is none yet. It returns nil if the Node is not cordoned.
func (s *cordons) getOrStart(node *v1.Node) *cordon {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byName[node.Name]; known.appliesTo(node) {
		return known
	}
	started := &cordon{name: node.Name, uid: node.UID, bootID: node.Status.NodeInfo.BootID, version: node.ResourceVersion}
	// The cache is read under the lock, so that observe is still to be called for any later version.
	if !node.Spec.Unschedulable || !started.appliesTo(s.cached(node.Name)) {
		return nil
	}
	s.byName[node.Name] = started
	return started
}

// observe ends a Node's cordon, unless the cordon applies to this version.
func (s *cordons) observe(node *v1.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byName[node.Name]; known != nil && !known.appliesTo(node) {
		delete(s.byName, node.Name)
		s.changed(node.Name)
	}
}

func (s *cordons) forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName[name] != nil {
		delete(s.byName, name)
		s.changed(name)
	}
}

func (s *cordons) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.byName)
}

func (s *cordons) statusOf(node *v1.Node) *musterv1.DrainStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byName[node.Name]; known.appliesTo(node) {
		return known.status.Load()
	}
	return nil
}

// publish makes an inspection the cordon's status. Without a check, the status keeps the id of the last one.
//
// If two inspections overlap and only one finds the Node drained, that one is not published, and publish returns false.
func (s *cordons) publish(c *cordon, found *inspection, check string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	status := found.status(c.refusalOf)
	if status.Drained && found.notDrainedCount != c.notDrainedCount.Load() {
		return false
	}
	status.Check = cmp.Or(check, c.status.Load().GetCheck())
	c.status.Store(status)
	if !status.Drained {
		c.notDrainedCount.Add(1)
	}
	s.changed(c.name)
	return true
}
