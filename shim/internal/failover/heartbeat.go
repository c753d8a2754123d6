package failover

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
