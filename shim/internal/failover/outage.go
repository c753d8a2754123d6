package failover

import (
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// An outage is one period in which a Node is not Ready. It is timed on this process's clock.
// The daemon gives a reading's age rather than its time, so no two clocks are compared.
type outage struct {
	uid            types.UID
	readinessSince time.Time                       // as the Node gives it; it only tells one outage from the next
	start          time.Time                       // when the controller first saw the outage
	off            atomic.Bool                     // what the latest check found
	fenceHeld      atomic.Pointer[nodeplan.Notice] // why a fence has not led to the taint

	// Only the Node's sync uses these.
	nextCheck        time.Time
	etag             string    // of the record that firstOff is about
	firstOff         time.Time // when the first reading of off began, at the latest
	hadShutdownTaint bool      // at the previous check
	heartbeat        heartbeat
	events           controller.PostedEvents
}

// confirmsOff takes in the daemon's answer to a call that was sent and answered at these times. It reports whether
// two readings of the BMC that began during the outage say off, with no different reading between them.
func (o *outage) confirmsOff(etag string, answer *musterv1.CheckPowerResponse, sent, received time.Time) bool {
	if etag != o.etag {
		o.etag, o.firstOff = etag, time.Time{}
	}
	age := answer.ReadingAge.AsDuration()
	earliest, latest := sent.Add(-age), received.Add(-age) // the reading began between these
	off := answer.Power.GetSource() == musterv1.Power_BMC && answer.Power.State == musterv1.Power_OFF
	switch {
	case answer.ReadingAge == nil && answer.Problem == "": // this replica of the daemon has no reading yet
	case !off && latest.After(o.firstOff.Add(-time.Second)):
		o.firstOff = time.Time{}
	case !off || earliest.Before(o.start): // an old reading, from a replica that was last asked long ago
	case o.firstOff.IsZero():
		o.firstOff = latest
	default:
		// If two replicas read the BMC in the same second, that counts as one reading.
		return earliest.After(o.firstOff.Add(time.Second))
	}
	return false
}

// outageOf returns a Node's present outage, or nil.
func (c *Controller) outageOf(node *v1.Node) *outage {
	_, since := nodeplan.Readiness(node)
	last, _ := c.outages.Load(node.Name)
	if o, found := last.(*outage); found && o.uid == node.UID && o.readinessSince.Equal(since) {
		return o
	}
	return nil
}
