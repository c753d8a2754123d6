package nodesync

import (
	"fmt"
	"time"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// After flapLimit identical repairs, each within flapGap of the last, that repair is made only once per flapBackoff.
const (
	flapLimit   = 5
	flapGap     = time.Minute
	flapBackoff = 15 * time.Minute
)

// A flapDetector notices that something else keeps overwriting what the record sets, such as a kubelet that runs
// without --cloud-provider=external. A value that changes all the time is worse than either writer's value.
type flapDetector struct {
	repair    string
	repeats   int
	lastWrite time.Time
}

// repairOf identifies what a plan writes. It includes the annotation, so a change of the record is never held back.
func repairOf(plan nodeplan.Plan) string {
	return fmt.Sprint(plan.Changes, plan.Node.Annotations[nodekeys.SyncAnnotation])
}

// recordWrite counts a plan that was applied.
func (d *flapDetector) recordWrite(plan nodeplan.Plan, now time.Time) {
	gap := flapGap
	if d.repeats >= flapLimit { // the one repair after a back-off does not start the count again
		gap += flapBackoff + controller.RecheckInterval
	}
	if repair := repairOf(plan); repair != d.repair || now.Sub(d.lastWrite) > gap {
		*d = flapDetector{repair: repair}
	}
	d.repeats++
	d.lastWrite = now
}

// backingOff reports whether a plan should not be applied for now.
func (d *flapDetector) backingOff(plan nodeplan.Plan, now time.Time) bool {
	return d.repeats >= flapLimit && now.Sub(d.lastWrite) <= flapBackoff && repairOf(plan) == d.repair
}

func flapNotice(plan nodeplan.Plan) nodeplan.Notice {
	return nodeplan.Noticef(nodeplan.ReasonNodeContested,
		"something keeps undoing this, so it is repaired only every %v: %.500v; stop the other writer, "+
			"which may be another cloud provider, or a kubelet without --cloud-provider=external",
		flapBackoff, fmt.Sprint(plan.Changes))
}
