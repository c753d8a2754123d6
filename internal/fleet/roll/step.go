package roll

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/power"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file has the steps of a taken machine that need nothing but a snapshot. Those that need its BMC or its shim are in
// act.go.

// shutdownGrace is how long after a failed command a Node must stay Ready, to show that its machine is not shutting down.
const shutdownGrace = 2 * time.Minute

// offGrace is added to the time of a machine that is off, so that the roll tries to switch it on before it stops.
const offGrace = time.Minute

const checkBeforeRunningAgain = "check the machine, since starting the roll again runs the command again"

// step moves a taken machine to its next phase, if that is due.
func (d *draft) step(i int) {
	j, isTaken := d.Jobs[i]
	if !isTaken || j.Failure != "" {
		return
	}
	switch r := d.recordOf(i); {
	case r == nil:
		d.drop(i, gone)
	case j.Phase == releasing:
		d.stepReleasing(i, r)
	case d.whyNotBack(j, r) == "":
		d.enter(i, releasing)
		if d.owns(r) {
			d.setMaintenance(r, nil)
		}
	case j.Phase == draining:
		d.stepDraining(i, r)
	case j.Phase == acting:
		d.stepActing(i, r)
	default:
		d.stepReturning(i, r)
	}
}

func (d *draft) isLate(j job) bool { return d.now.Sub(j.Since) > d.Timeout }

func (d *draft) stepDraining(i int, r *inventory.Record) {
	j := d.Jobs[i]
	_, n := d.nodes.StatusOf(r.Instance)
	why := d.whyNotDrained(r, nodes.LastReport)
	if j.Tries == 0 { // the last report may look better than a fresh check did
		why = cmp.Or(why, j.Problem)
	}
	switch {
	case r.Maintenance == nil:
		d.fail(i, "somebody ended its maintenance while it was being drained")
	case !d.owns(r):
		d.drop(i, inMaintenance)
	case d.IsPaused:
		d.putBack(i, r, waiting, "the roll was interrupted")
	case !j.HasActed && !proto.Equal(r.Maintenance.Drain, d.drain()): // it is taken again, with the roll's permissions
		d.putBack(i, r, waiting, "")
	case n.GetDrain().GetNeedsPermission():
		d.putBack(i, r, needsPermission, n.Drain.Message)
	case why != "" && d.now.Sub(j.Since) > d.DrainTimeout:
		d.putBack(i, r, blocked, why)
	}
}

// putBack never returns a machine to service on which the action has already failed once.
func (d *draft) putBack(i int, r *inventory.Record, m storedState, why string) {
	if d.Jobs[i].HasActed {
		d.fail(i, "it could not be tried again: "+why)
		return
	}
	d.drop(i, m)
	d.setMaintenance(r, nil)
	if m == blocked {
		d.LastPutBack, d.PutBackTime = i, d.now
	}
	if m != waiting && len(d.Notes) < maxNotes {
		d.Notes[i] = shorten(why)
	}
}

// whyNotDrained is stricter than the rule for switching off, which lets a machine go whose Node is not Ready.
func (d *draft) whyNotDrained(r *inventory.Record, proof nodes.Proof) string {
	if why := d.whyCannotDrain(r); why != "" {
		return why
	}
	switch status, n := d.nodes.StatusOf(r.Instance); {
	case status != nodes.Ready:
		return "its Node is not Ready"
	case n.Drain == nil:
		return "the shim is about to cordon and drain its Node"
	case !n.Drain.Drained:
		return cmp.Or(n.Drain.Message, "its pods are being evicted")
	default:
		return d.nodes.WhyMayHaveWork(r.Instance, proof)
	}
}

// stepActing keeps a machine in this phase for as long as the roll may have left it off.
func (d *draft) stepActing(i int, r *inventory.Record) {
	j := d.Jobs[i]
	if d.plan.Action == musterv1.Roll_RUN {
		if d.isLate(j) {
			d.fail(i, fmt.Sprintf("its command has had no result within %v; %s", d.Timeout, checkBeforeRunningAgain))
		}
		return
	}
	c := power.LatestCommand(d.snapshot, r.Id, d.now)
	isAnothers := c != nil && c.Id != j.Command && c.Action != musterv1.SetPowerRequest_ON
	status, n := d.nodes.StatusOf(r.Instance)
	isUntouched := status == nodes.Ready && n.GetBootId() == j.BootID
	switch {
	case c.GetState() == musterv1.PowerCommand_DONE || isAnothers || status == nodes.Ready && !isUntouched:
		d.enter(i, returning)
	case c.GetState() == musterv1.PowerCommand_FAILED && isUntouched && d.hasSettled(j, c):
		d.fail(i, "it has not restarted: "+c.Problem)
	case r.Power.GetState() == musterv1.Power_OFF && d.now.Sub(j.Since) <= d.Timeout+offGrace:
	case d.isLate(j):
		d.fail(i, fmt.Sprintf("it has not restarted within %v: %s; see muster power %s", d.Timeout, d.whyActing(j, r), r.Name))
	}
}

func (d *draft) hasSettled(j job, failed *musterv1.PowerCommand) bool {
	return min(d.now.Sub(j.Since), d.now.Sub(failed.SinceTime.AsTime())) > shutdownGrace
}

func (d *draft) whyActing(j job, r *inventory.Record) string {
	if d.plan.Action == musterv1.Roll_RUN {
		return "its command is running"
	}
	c := power.LatestCommand(d.snapshot, r.Id, d.now)
	return cmp.Or(j.Problem, c.GetProblem(), "it is to shut down, and start again")
}

func (d *draft) stepReturning(i int, r *inventory.Record) {
	j := d.Jobs[i]
	state, problem := d.installs.StateOf(d.records.EntryOf(r))
	hasEnded := state == install.Installed || state == install.Failed
	switch {
	case d.plan.Action == musterv1.Roll_REINSTALL && hasEnded && problem != "":
		d.fail(i, problem)
	case d.isLate(j):
		d.fail(i, fmt.Sprintf("it is not back after %v: %s", d.Timeout, d.whyNotBack(j, r)))
	}
}

// whyNotBack is empty once the action has had its effect, and the Node is Ready.
func (d *draft) whyNotBack(j job, r *inventory.Record) string {
	if !j.HasActed || d.plan.Action == musterv1.Roll_RUN && !j.HasRun {
		return "the action has not succeeded"
	}
	if d.plan.Action == musterv1.Roll_REINSTALL {
		switch state, problem := d.installs.StateOf(d.records.EntryOf(r)); {
		case problem != "":
			return problem
		case state == install.Wanted:
			return "it has not fetched its installer yet"
		case state != install.Installed:
			return "it is being installed"
		}
	}
	status, n := d.nodes.StatusOf(r.Instance)
	hasRestarted := n.GetBootId() != "" && n.GetBootId() != j.BootID
	switch {
	case status == nodes.Unknown:
		return "its cluster is silent"
	case status == nodes.None:
		return "it has no Node yet"
	case status == nodes.NotReady:
		return "its Node is not Ready yet"
	case hasRestarted || d.NoReboot:
		return ""
	case d.plan.Action == musterv1.Roll_RUN:
		return "its Node has not restarted yet; if the command restarts nothing, give --no-reboot"
	default:
		return "its Node has not restarted yet"
	}
}

// stepReleasing fails no machine. A Node that stays cordoned goes on counting against the budget.
func (d *draft) stepReleasing(i int, r *inventory.Record) {
	_, n := d.nodes.StatusOf(r.Instance)
	if !n.GetCordoned() || !n.GetCordonedByShim() || r.Maintenance != nil || d.isLate(d.Jobs[i]) {
		d.drop(i, done)
	}
}

// tryAgain is for a machine that has failed, when a person starts the roll again. It repeats the action only if that has
// had no effect.
func (d *draft) tryAgain(i int) {
	j, r := d.Jobs[i], d.recordOf(i)
	j.Failure = ""
	d.Jobs[i] = j
	if r == nil {
		d.drop(i, gone)
		return
	}
	switch {
	case d.whyNotBack(j, r) == "":
		d.enter(i, returning)
	case r.Maintenance != nil && !d.owns(r):
		d.drop(i, inMaintenance)
	case j.HasRun:
		d.enter(i, returning)
	case j.HasActed && d.plan.Action != musterv1.Roll_RUN && d.mayBeRestarting(j, r):
		d.enter(i, j.Phase)
	case r.Maintenance == nil:
		d.drop(i, waiting)
	default:
		d.enter(i, draining)
	}
}

// mayBeRestarting does not trust a Ready Node alone, because a Node stays Ready for a while after its machine has gone down.
func (d *draft) mayBeRestarting(j job, r *inventory.Record) bool {
	status, n := d.nodes.StatusOf(r.Instance)
	c := power.LatestCommand(d.snapshot, r.Id, d.now)
	switch {
	case status != nodes.Ready || c.GetState() == musterv1.PowerCommand_RUNNING:
		return true
	case c == nil || c.State == musterv1.PowerCommand_FAILED:
		return false
	default:
		return n.GetBootId() == j.BootID
	}
}

// takeResult also keeps a success that comes too late, so that the command is not run again.
func (d *draft) takeResult(result *musterv1.AdvanceRollRequest_Result) {
	for i, j := range d.Jobs {
		if d.plan.Action != musterv1.Roll_RUN || d.plan.Machines[i].Id != result.Id || j.Phase != acting {
			continue
		}
		j.HasRun = result.Failure == ""
		d.Jobs[i] = j
		d.enter(i, returning)
		if !j.HasRun {
			d.fail(i, fmt.Sprintf("its command has failed: %s; %s", result.Failure, checkBeforeRunningAgain))
		}
	}
}
