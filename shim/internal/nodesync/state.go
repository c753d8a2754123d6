package nodesync

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

// A state is what the controller knows about a Node beyond its sync annotation. It is lost
// in a restart, which costs only a repeated Event and a longer wait before a deletion.
type state struct {
	controller.SyncResult
	uid              types.UID
	lastRecordID     string    // of the record that the Node last followed
	deletableSince   time.Time // when the Node was first seen retired and not Ready
	readinessSince   time.Time // as the Node gave it at the last sync
	held             nodeplan.Hold
	events           controller.PostedEvents
	flaps            controller.FlapDetector
	replacedVersions []string // the Node's resource versions that the last sync wrote over
	preparedVersion  string   // the version of a new Node that the last sync wrote, which is ready for upstream
}

// stillDeletableSince returns deletableSince, or zero if the Node is Ready or may have been since the last sync.
func (s state) stillDeletableSince(node *v1.Node) time.Time {
	if ready, since := nodeplan.Readiness(node); ready || !since.Equal(s.readinessSince) {
		return time.Time{}
	}
	return s.deletableSince
}

// states holds each Node's state by its name, and keeps the gauges up to date. Only a Node's own sync puts its state.
type states struct {
	mu  sync.RWMutex
	all map[string]state
}

func newStates() *states { return &states{all: map[string]state{}} }

func (s *states) get(node *v1.Node) state {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if found := s.all[node.Name]; found.uid == node.UID {
		return found
	}
	return state{uid: node.UID}
}

func (s *states) put(node *v1.Node, next state) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.all[node.Name]; last.Outcome != next.Outcome || last.held != next.held {
		last.addToGauges(-1)
		next.addToGauges(+1)
	}
	s.all[node.Name] = next
}

func (s *states) forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all[name].addToGauges(-1)
	delete(s.all, name)
}

func (s state) addToGauges(delta float64) {
	if s.Outcome != "" {
		metrics.Nodes.WithLabelValues(string(s.Outcome)).Add(delta)
	}
	if s.held != "" {
		metrics.DeletionsHeld.WithLabelValues(string(s.held)).Add(delta)
	}
}
