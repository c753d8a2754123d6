package failover

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAKubeletIsSilentOnceItsLeaseStopsChanging(t *testing.T) {
	type reading struct{ at, renewed time.Duration } // in seconds
	const unknown, notReady = v1.ConditionUnknown, v1.ConditionFalse
	for _, c := range []struct {
		promise  string
		ready    v1.ConditionStatus
		duration int32
		readings []reading
		want     kubeletState
	}{
		{"one reading shows nothing", unknown, 40, []reading{{0, -600}}, kubeletUnknown},
		{"nor do two that fall between two renewals", unknown, 40, []reading{{0, -1}, {5, -1}}, kubeletUnknown},
		{"an unreachable Node waits half the duration", unknown, 40, []reading{{0, -50}, {20, -50}}, kubeletSilent},
		{"a Node that reported itself waits longer", notReady, 40, []reading{{0, -1}, {39, -1}}, kubeletUnknown},
		{"it waits the whole duration", notReady, 40, []reading{{0, -1}, {40, -1}}, kubeletSilent},
		{"a longer Lease means a longer wait", unknown, 120, []reading{{0, -1}, {59, -1}}, kubeletUnknown},
		{"a Lease without a duration has the default", unknown, 0, []reading{{0, -1}, {19, -1}}, kubeletUnknown},
		{"a renewal shows life", unknown, 40, []reading{{0, -1}, {60, 59}}, kubeletAlive},
		{"even if the kubelet's clock was set back", unknown, 40, []reading{{0, -1}, {60, -900}}, kubeletAlive},
		{"a renewal counts for the whole duration", unknown, 40, []reading{{0, -1}, {10, 9}, {49, 9}}, kubeletAlive},
		{"and no longer", unknown, 40, []reading{{0, -1}, {10, 9}, {50, 9}}, kubeletSilent},
	} {
		for _, skew := range []time.Duration{0, -time.Hour, time.Hour} {
			node := &v1.Node{Status: v1.NodeStatus{Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: c.ready}}}}
			start := time.Now()
			var h heartbeat
			var got kubeletState
			for _, r := range c.readings {
				renewTime := metav1.NewMicroTime(start.Add(skew + r.renewed*time.Second))
				now := start.Add(r.at * time.Second)
				got = h.observe(node, coordinationv1.LeaseSpec{RenewTime: &renewTime, LeaseDurationSeconds: &c.duration}, now, now)
			}
			if got != c.want {
				t.Errorf("%s, with a clock that is off by %v: got %v, want %v", c.promise, skew, got, c.want)
			}
		}
	}
}
