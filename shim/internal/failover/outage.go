package failover

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// defaultLeaseDuration is the kubelet's default. A kubelet renews its Lease four times in each duration.
const defaultLeaseDuration = 40 * time.Second

// A kubeletState is what a Node's Lease shows of its kubelet.
type kubeletState int

const (
	kubeletUnknown kubeletState = iota // the Lease has not been watched for long enough
	kubeletAlive
	kubeletSilent
)

// A heartbeat follows a kubelet's Lease through one outage. The time in the Lease is by the
// kubelet's clock, which may be wrong by any amount. So it is only compared with its own
// earlier value, and the wait is measured on this process's clock.
type heartbeat struct {
	renewTime time.Time // as the Lease last gave it
	since     time.Time // when that value was first read
	renewed   bool      // it has changed during this outage
}

// observe takes in a Lease. Sent and received are when the request for it was sent and answered.
func (h *heartbeat) observe(node *v1.Node, lease coordinationv1.LeaseSpec, sent, received time.Time) kubeletState {
	if lease.RenewTime == nil {
		return kubeletSilent
	}
	if !lease.RenewTime.Time.Equal(h.renewTime) {
		*h = heartbeat{renewTime: lease.RenewTime.Time, since: received, renewed: !h.since.IsZero()}
	}

	wait := defaultLeaseDuration
	if seconds := lease.LeaseDurationSeconds; seconds != nil && *seconds > 0 {
		wait = time.Duration(*seconds) * time.Second
	}
	if unreachable(node) && !h.renewed {
		wait /= 2 // the control plane has waited already, so two more missed renewals are enough
	}
	switch {
	case sent.Sub(h.since) >= wait:
		return kubeletSilent
	case h.renewed:
		return kubeletAlive
	default:
		return kubeletUnknown
	}
}

// unreachable reports whether the control plane says that a Node's heartbeats have stopped.
// It says so with Ready=Unknown, whereas Ready=False comes from a kubelet that was running.
func unreachable(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionUnknown
	})
}

// checkKubelet reads a Node's Lease, and adds it to the heartbeat.
func (c *Controller) checkKubelet(ctx context.Context, node *v1.Node, h *heartbeat) (kubeletState, error) {
	sent := time.Now()
	lease, err := c.Kube.CoordinationV1().Leases(v1.NamespaceNodeLease).Get(ctx, node.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return kubeletSilent, nil
	case err != nil:
		return kubeletUnknown, err
	default:
		return h.observe(node, lease.Spec, sent, time.Now()), nil
	}
}
