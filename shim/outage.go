package shim

import (
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An outage is one spell for which a Node is not Ready. Every time in it is by this
// process's clock: the daemon gives a reading's age, so no two clocks are compared.
//
// Only upstream's lifecycle controller changes one, and it has a Node in one worker at a time.
type outage struct {
	uid            types.UID
	readinessSince time.Time // as the Node gives it, to tell one spell from the next
	seen           time.Time

	etag   string    // of the record that offBy is about
	offBy  time.Time // when the first reading of off began, at the latest
	posted posted

	heartbeat heartbeat
}

// confirmsOff takes in the answer to a call, and reports whether two readings of the
// BMC that began during the outage say off, with no other between.
func (o *outage) confirmsOff(etag string, answer *musterv1.CheckPowerResponse, sent, received time.Time) bool {
	if etag != o.etag {
		o.etag, o.offBy = etag, time.Time{}
	}
	age := answer.ReadingAge.AsDuration()
	earliest, latest := sent.Add(-age), received.Add(-age)
	switch off := answer.Power.GetSource() == musterv1.Power_BMC && answer.Power.State == musterv1.Power_OFF; {
	case answer.ReadingAge == nil && answer.Problem == "": // this replica has yet to ask
	case !off && latest.After(o.offBy.Add(-time.Second)):
		o.offBy = time.Time{}
	case !off || earliest.Before(o.seen): // old news, from a replica that was asked long ago
	case o.offBy.IsZero():
		o.offBy = latest
	default:
		return earliest.After(o.offBy.Add(time.Second)) // two replicas that ask at once make one reading
	}
	return false
}

// outages holds them by Node name.
type outages struct {
	mu  sync.Mutex
	all map[string]*outage
}

func newOutages() *outages { return &outages{all: map[string]*outage{}} }

// of returns the outage of a Node that is not Ready, which starts now if it is new.
func (s *outages) of(node *v1.Node) *outage {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, since := nodeplan.Readiness(node)
	if o := s.all[node.Name]; o == nil || o.uid != node.UID || !o.readinessSince.Equal(since) {
		s.all[node.Name] = &outage{uid: node.UID, readinessSince: since, seen: time.Now()}
	}
	return s.all[node.Name]
}

func (s *outages) forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, name)
}
