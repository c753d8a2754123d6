package shim

import (
	"fmt"
	"time"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
)

// After this many identical repairs, each soon after the last, the shim makes
// that repair only once in each truce.
const (
	contestRounds = 5
	contestGap    = time.Minute
	contestTruce  = 15 * time.Minute
)

// A contest notices another writer of what the record sets, such as a kubelet
// that runs without --cloud-provider=external. A value that flaps every moment is
// worse than either side's.
type contest struct {
	repair string
	rounds int
	last   time.Time
}

// repairOf includes the note, so that a change of the record always goes through.
func repairOf(plan nodeplan.Plan) string {
	return fmt.Sprint(plan.Changes, plan.Node.Annotations[nodekeys.SyncAnnotation])
}

// wrote counts a plan that was carried out.
func (c *contest) wrote(plan nodeplan.Plan, now time.Time) {
	gap := contestGap
	if c.rounds >= contestRounds {
		gap += contestTruce + noticeRecheck
	}
	if repair := repairOf(plan); repair != c.repair || now.Sub(c.last) > gap {
		*c = contest{repair: repair}
	}
	c.rounds++
	c.last = now
}

// truce reports whether a plan is to be left undone for now, and if so says why.
func (c *contest) truce(plan nodeplan.Plan, now time.Time) (nodeplan.Notice, bool) {
	if c.rounds < contestRounds || now.Sub(c.last) > contestTruce || repairOf(plan) != c.repair {
		return nodeplan.Notice{}, false
	}
	return nodeplan.Notice{Reason: nodeplan.ReasonNodeContested, Message: fmt.Sprintf(
		"something keeps undoing this, so it is repaired only every %v: %.500v; stop the other writer, which may be another cloud provider, or a kubelet without --cloud-provider=external",
		contestTruce, fmt.Sprint(plan.Changes))}, true
}
