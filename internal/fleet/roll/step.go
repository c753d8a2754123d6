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

// This file has the steps of a machine in hand that need nothing but a snapshot. Those that need its BMC or its shim are in
// act.go.

// shutdownGrace is how long after a failed command a Node must stay Ready, to show that its machine is not shutting down.
const shutdownGrace = 2 * time.Minute

// offGrace is added to the time of a machine that is off, so that the roll tries to switch it on before it stops.
const offGrace = time.Minute

const checkBeforeRunningAgain = "check the machine, since starting the roll again runs the command again"

// step moves a machine in hand to its next phase, if that is due.
func (d *draft) step(i int) {
	h, isHeld := d.Hands[i]
	if !isHeld || h.Failure != "" {
		return
	}
	switch r := d.recordOf(i); {
	case r == nil:
		d.drop(i, gone)
	case h.Phase == releasing:
		d.stepReleasing(i, r)
	case d.whyNotBack(h, r) == "":
		d.enter(i, releasing)
		if d.owns(r) {
			d.setMaintenance(r, nil)
		}
	case h.Phase == draining:
		d.stepDraining(i, r)
	case h.Phase == acting:
		d.stepActing(i, r)
	default:
		d.stepReturning(i, r)
	}
}

func (d *draft) isLate(h hand) bool { return d.now.Sub(h.Since) > d.Timeout }

func (d *draft) stepDraining(i int, r *inventory.Record) {
	h := d.Hands[i]
	_, n := d.nodes.StatusOf(r.Instance)
	why := d.whyNotDrained(r, nodes.LastReport)
	if h.Tries == 0 { // the last report may look better than a fresh check did
		why = cmp.Or(why, h.Problem)
	}
	switch {
	case r.Maintenance == nil:
		d.fail(i, "somebody ended its maintenance while it was being drained")
	case !d.owns(r):
		d.drop(i, inMaintenance)
	case d.IsPaused:
		d.putBack(i, r, waiting, "the roll was interrupted")
	case !h.HasActed && !proto.Equal(r.Maintenance.Drain, d.drain()): // it is taken again, with the roll's permissions
		d.putBack(i, r, waiting, "")
	case n.GetDrain().GetNeedsPermission():
		d.putBack(i, r, needsPermission, n.Drain.Message)
	case why != "" && d.now.Sub(h.Since) > d.DrainTimeout:
		d.putBack(i, r, blocked, why)
	}
}

// putBack never returns a machine to service on which the action has already failed once.
func (d *draft) putBack(i int, r *inventory.Record, m mark, why string) {
	if d.Hands[i].HasActed {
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
	h := d.Hands[i]
	if d.plan.Action == musterv1.Roll_RUN {
		if d.isLate(h) {
			d.fail(i, fmt.Sprintf("its command has had no result within %v; %s", d.Timeout, checkBeforeRunningAgain))
		}
		return
	}
	c := power.LatestCommand(d.snapshot, r.Id, d.now)
	isAnothers := c != nil && c.Id != h.Command && c.Action != musterv1.SetPowerRequest_ON
	status, n := d.nodes.StatusOf(r.Instance)
	isUntouched := status == nodes.Ready && n.GetBootId() == h.BootID
	switch {
	case c.GetState() == musterv1.PowerCommand_DONE || isAnothers || status == nodes.Ready && !isUntouched:
		d.enter(i, returning)
	case c.GetState() == musterv1.PowerCommand_FAILED && isUntouched && d.hasSettled(h, c):
		d.fail(i, "it has not restarted: "+c.Problem)
	case r.Power.GetState() == musterv1.Power_OFF && d.now.Sub(h.Since) <= d.Timeout+offGrace:
	case d.isLate(h):
		d.fail(i, fmt.Sprintf("it has not restarted within %v: %s; see muster power %s", d.Timeout, d.whyActing(h, r), r.Name))
	}
}

func (d *draft) hasSettled(h hand, failed *musterv1.PowerCommand) bool {
	return min(d.now.Sub(h.Since), d.now.Sub(failed.SinceTime.AsTime())) > shutdownGrace
}

func (d *draft) whyActing(h hand, r *inventory.Record) string {
	if d.plan.Action == musterv1.Roll_RUN {
		return "its command is running"
	}
	c := power.LatestCommand(d.snapshot, r.Id, d.now)
	return cmp.Or(h.Problem, c.GetProblem(), "it is to shut down, and start again")
}

func (d *draft) stepReturning(i int, r *inventory.Record) {
	h := d.Hands[i]
	state, problem := d.installs.StateOf(d.records.EntryOf(r))
	hasEnded := state == install.Installed || state == install.Failed
	switch {
	case d.plan.Action == musterv1.Roll_REINSTALL && hasEnded && problem != "":
		d.fail(i, problem)
	case d.isLate(h):
		d.fail(i, fmt.Sprintf("it is not back after %v: %s", d.Timeout, d.whyNotBack(h, r)))
	}
}

// whyNotBack is empty once the action has had its effect, and the Node is Ready.
func (d *draft) whyNotBack(h hand, r *inventory.Record) string {
	if !h.HasActed || d.plan.Action == musterv1.Roll_RUN && !h.HasRun {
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
	hasRestarted := n.GetBootId() != "" && n.GetBootId() != h.BootID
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
	if !n.GetCordoned() || !n.GetCordonedByShim() || r.Maintenance != nil || d.isLate(d.Hands[i]) {
		d.drop(i, done)
	}
}

// tryAgain is for a machine that has failed, when a person starts the roll again. It repeats the action only if that has
// had no effect.
func (d *draft) tryAgain(i int) {
	h, r := d.Hands[i], d.recordOf(i)
	h.Failure = ""
	d.Hands[i] = h
	if r == nil {
		d.drop(i, gone)
		return
	}
	switch {
	case d.whyNotBack(h, r) == "":
		d.enter(i, returning)
	case r.Maintenance != nil && !d.owns(r):
		d.drop(i, inMaintenance)
	case h.HasRun:
		d.enter(i, returning)
	case h.HasActed && d.plan.Action != musterv1.Roll_RUN && d.mayBeRestarting(h, r):
		d.enter(i, h.Phase)
	case r.Maintenance == nil:
		d.drop(i, waiting)
	default:
		d.enter(i, draining)
	}
}

// mayBeRestarting does not trust a Ready Node alone, because a Node stays Ready for a while after its machine has gone down.
func (d *draft) mayBeRestarting(h hand, r *inventory.Record) bool {
	status, n := d.nodes.StatusOf(r.Instance)
	c := power.LatestCommand(d.snapshot, r.Id, d.now)
	switch {
	case status != nodes.Ready || c.GetState() == musterv1.PowerCommand_RUNNING:
		return true
	case c == nil || c.State == musterv1.PowerCommand_FAILED:
		return false
	default:
		return n.GetBootId() == h.BootID
	}
}

// takeResult also keeps a success that comes too late, so that the command is not run again.
func (d *draft) takeResult(result *musterv1.AdvanceRollRequest_Result) {
	for i, h := range d.Hands {
		if d.plan.Action != musterv1.Roll_RUN || d.plan.Machines[i].Id != result.Id || h.Phase != acting {
			continue
		}
		h.HasRun = result.Failure == ""
		d.Hands[i] = h
		d.enter(i, returning)
		if !h.HasRun {
			d.fail(i, fmt.Sprintf("its command has failed: %s; %s", result.Failure, checkBeforeRunningAgain))
		}
	}
}
