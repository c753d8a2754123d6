package shim

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

// A state is what the shim knows about a Node beyond its note. Losing it in a
// restart costs a repeated Event, and a longer wait before a deletion.
type state struct {
	uid            types.UID
	outcome        nodeplan.Outcome // "" until the daemon has answered
	served         string           // the id of the record that it last followed
	seenDoomed     time.Time
	readinessSince time.Time // as the Node gave it at the last sync
	held           nodeplan.Hold
	posted         posted
	contest        contest
	// overwritten are the Node's resource versions that the last sync replaced.
	overwritten []string
}

// doomedSince returns seenDoomed, unless the Node is or may have been Ready since.
func (s state) doomedSince(node *v1.Node) time.Time {
	if ready, since := nodeplan.Readiness(node); ready || !since.Equal(s.readinessSince) {
		return time.Time{}
	}
	return s.seenDoomed
}

// states holds them by Node name, and keeps the gauges in step. Only a Node's sync puts its state.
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
	if last := s.all[node.Name]; last.outcome != next.outcome || last.held != next.held {
		last.count(-1)
		next.count(+1)
	}
	s.all[node.Name] = next
}

func (s *states) forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all[name].count(-1)
	delete(s.all, name)
}

func (s state) count(delta float64) {
	if s.outcome != "" {
		nodesByOutcome.WithLabelValues(string(s.outcome)).Add(delta)
	}
	if s.held != "" {
		deletionsHeld.WithLabelValues(string(s.held)).Add(delta)
	}
}
