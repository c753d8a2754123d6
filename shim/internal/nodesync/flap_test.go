package nodesync

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

func repair(label, annotation string) nodeplan.Plan {
	node := new(v1.Node)
	node.Annotations = map[string]string{nodekeys.SyncAnnotation: annotation}
	return nodeplan.Plan{Node: node, Changes: []nodeplan.Change{{What: "label", Key: label, New: new("value")}}}
}

func TestARepairThatKeepsBeingUndoneIsMadeLessOften(t *testing.T) {
	const minute = 60
	same := repair("zone", "v1")
	for _, c := range []struct {
		promise string
		written []int // the seconds at which the same repair was written
		next    nodeplan.Plan
		at      int
		held    bool
	}{
		{"a fifth repair is made", []int{0, 1, 2, 3}, same, 4, false},
		{"a sixth is held back", []int{0, 1, 2, 3, 4}, same, 5, true},
		{"for 15 minutes", []int{0, 1, 2, 3, 4}, same, 4 + 15*minute, true},
		{"and no longer", []int{0, 1, 2, 3, 4}, same, 5 + 15*minute, false},
		{"one more repair then starts the next back-off", []int{0, 1, 2, 3, 4, 16 * minute}, same, 17 * minute, true},
		{"after a long rest the count starts again", []int{0, 1, 2, 3, 4, 18 * minute}, same, 19 * minute, false},
		{"repairs over a minute apart are not counted together", []int{0, 1, 2, 3, 64}, same, 65, false},
		{"another repair is made at once", []int{0, 1, 2, 3, 4}, repair("rack", "v1"), 5, false},
		{"and so is a change of the record", []int{0, 1, 2, 3, 4}, repair("zone", "v2"), 5, false},
	} {
		var d controller.FlapDetector
		for _, second := range c.written {
			d.RecordWrite(repairOf(same), noon.Add(time.Duration(second)*time.Second))
		}
		if held := d.BackingOff(repairOf(c.next), noon.Add(time.Duration(c.at)*time.Second)); held != c.held {
			t.Errorf("%s: held is %v", c.promise, held)
		}
	}
}

func TestDifferentRepairsAreNotCountedTogether(t *testing.T) {
	var d controller.FlapDetector
	for _, label := range []string{"zone", "zone", "zone", "zone", "rack", "zone"} {
		d.RecordWrite(repairOf(repair(label, "v1")), noon)
	}
	if d.BackingOff(repairOf(repair("zone", "v1")), noon) {
		t.Error("the repair is held back")
	}
}
