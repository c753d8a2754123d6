package shim

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

func TestTheBudgetCountsNodesInASlidingPeriod(t *testing.T) {
	b, start := newBudget(nodeplan.Deletion{MaxNodes: 2, Per: 10 * time.Minute}), time.Now()
	for _, c := range []struct {
		minute time.Duration
		node   types.UID
		want   bool
	}{
		{0, "a", true}, {1, "a", true}, {5, "b", true}, {6, "c", false},
		{10, "c", false}, // a may have been deleted only at the second try
		{11, "c", true}, {12, "d", false}, {15, "d", true},
	} {
		if got := b.spend(c.node, start.Add(c.minute*time.Minute)); got != c.want {
			t.Errorf("minute %d, Node %s: got %v", c.minute, c.node, got)
		}
	}
}
