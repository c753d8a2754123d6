package nodesync

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

func TestTheBudgetCountsNodesInASlidingPeriod(t *testing.T) {
	b, start := newDeletionBudget(nodeplan.Deletion{MaxNodes: 2, Per: 10 * time.Minute}), time.Now()
	for _, c := range []struct {
		minute time.Duration
		node   types.UID
		want   bool
	}{
		{0, "a", true}, {1, "a", true}, {5, "b", true}, {6, "c", false},
		{10, "c", false}, // a may have been deleted only at the second try
		{11, "c", true}, {12, "d", false}, {15, "d", true},
	} {
		got := b.spend(c.node, start.Add(c.minute*time.Minute))
		if got != c.want {
			t.Errorf("minute %d, Node %s: got %v", c.minute, c.node, got)
		}
	}
}

// A Node's clock may give any time, but any change of it means that the Node was heard from.
func TestTheWaitStartsAgainWhenANodeMayHaveBeenReady(t *testing.T) {
	then := time.Now().Add(-time.Hour)
	s := state{deletableSince: then, readinessSince: then}
	for _, c := range []struct {
		status v1.ConditionStatus
		since  time.Time
		kept   bool
	}{{v1.ConditionUnknown, then, true}, {v1.ConditionTrue, then, false}, {v1.ConditionFalse, time.Unix(0, 0), false}} {
		ready := v1.NodeCondition{Type: v1.NodeReady, Status: c.status, LastTransitionTime: metav1.NewTime(c.since)}
		node := &v1.Node{Status: v1.NodeStatus{Conditions: []v1.NodeCondition{ready}}}
		if got := s.stillDeletableSince(node); got.IsZero() == c.kept {
			t.Errorf("%s since %v: got %v", c.status, c.since, got)
		}
	}
}
