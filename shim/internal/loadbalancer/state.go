package loadbalancer

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/serviceplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
	"github.com/muster-ccm/muster/shim/internal/metrics"
)

// A state is what the controller remembers of one Service. Only the sync that holds the Service's lock uses it.
type state struct {
	uid     types.UID
	created time.Time
	// outcome and lacksFamily are guarded by the controller's mu.
	outcome     musterv1.Assignment_Outcome
	lacksFamily bool
	// patchedVersion is the resourceVersion that the last patch replaced. The cache has it for a moment longer.
	patchedVersion string
	flaps          controller.FlapDetector
	events         controller.PostedEvents
}

func (c *Controller) lock(key string) (unlock func()) {
	c.serviceLocks.LockKey(key)
	return func() { _ = c.serviceLocks.UnlockKey(key) } // it returns no error
}

// stateOf returns a Service's state. A Service that was recreated under the same name gets a new one.
func (c *Controller) stateOf(service *v1.Service) *state {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := serviceplan.Key(service)
	if old := c.states[key]; old == nil || old.uid != service.UID {
		c.forgetLocked(key)
		c.states[key] = &state{uid: service.UID, created: service.CreationTimestamp.Time}
	}
	return c.states[key]
}

func (c *Controller) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetLocked(key)
}

func (c *Controller) forgetLocked(key string) {
	if old := c.states[key]; old != nil {
		metrics.CountService(old.outcome, -1)
		delete(c.states, key)
	}
}

func (c *Controller) setOutcome(s *state, answer *musterv1.Assignment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	metrics.CountService(s.outcome, -1)
	metrics.CountService(answer.Outcome, +1)
	s.outcome, s.lacksFamily = answer.Outcome, answer.LacksFamily
}

// queueWaiting queues the oldest Service first. It includes any that are being synced for the first time, because
// their answers may be from before an address became free.
func (c *Controller) queueWaiting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	var keys []string
	for key, s := range c.states {
		if s.lacksFamily || s.outcome == musterv1.Assignment_WAITING || s.outcome == musterv1.Assignment_OUTCOME_UNSPECIFIED {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b string) int { return c.states[a].created.Compare(c.states[b].created) })
	c.queue.AddAll(keys)
}
