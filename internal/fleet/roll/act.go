package roll

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// A machine fails when its power command has been refused maxTries times in a row, at most longestPause apart.
	maxTries, longestPause = 3, 15 * time.Second
	switchOnWait           = 5 * time.Second
	// A daemon that is alive switches a machine on within seconds. After leftOffAfter, the roll does not wait for it.
	leftOffAfter = 15 * time.Second
)

var errNotDue = errors.New("the step is no longer due")

// act does what a taken machine needs from its shim or its BMC. It waits for those only while patience lasts.
func (a *advance) act(ctx, patience context.Context, i int) error {
	d, err := a.open(a.Ledger.Latest())
	if err != nil {
		return err
	}
	j, r := d.Jobs[i], d.recordOf(i)
	isDue := d.needsAction(i) && d.whyNotDrained(r, nodes.LastReport) == ""
	switch {
	case patience.Err() != nil || d.now.Before(j.NextTry):
		return ctx.Err()
	case isDue && d.plan.Action == musterv1.Roll_RUN:
		err = a.allowRun(patience, i, r)
	case isDue:
		err = a.restart(patience, i, r, d.plan.Action == musterv1.Roll_REINSTALL)
	case j.Phase == acting && j.Failure == "" && d.plan.Action != musterv1.Roll_RUN && d.owns(r):
		err = a.switchOnIfLeftOff(patience, d, r)
	}
	if refused, isRefusal := errors.AsType[*refusal.Error](err); isRefusal {
		return a.change(ctx, func(d *draft) { d.noteRefusal(i, j.Phase, refused.Message) })
	}
	if errors.Is(err, errNotDue) || patience.Err() != nil {
		return ctx.Err()
	}
	return err
}

// needsAction reports whether the action is to begin once the machine is drained.
func (d *draft) needsAction(i int) bool {
	j, r := d.Jobs[i], d.recordOf(i)
	return j.Phase == draining && j.Failure == "" && !d.IsPaused && d.owns(r) && d.whyNotBack(j, r) != ""
}

// begin marks the action in the commit that allows it. command is nil for RUN.
func (a *advance) begin(tx *changelog.Tx, i int, command *musterv1.PowerCommand) error {
	d, err := a.open(tx.Snapshot)
	if err != nil {
		return err
	}
	if !d.needsAction(i) {
		return errNotDue
	}
	j, r := d.Jobs[i], d.recordOf(i)
	if why := d.whyNotDrained(r, nodes.FreshCheck); why != "" {
		return refusal.New(refusal.WrongState, "%s", why)
	}
	_, n := d.nodes.StatusOf(r.Instance)
	j.HasActed, j.BootID, j.Command = true, n.GetBootId(), command.GetId()
	d.Jobs[i] = j
	d.enter(i, acting)
	if command == nil {
		tx.Log(r.Mention("asked to run a command on"))
	}
	d.save(tx)
	return nil
}

func (a *advance) restart(ctx context.Context, i int, r *inventory.Record, fromNetwork bool) error {
	req := &musterv1.SetPowerRequest{Ref: r.Id, Action: musterv1.SetPowerRequest_REBOOT, NetworkBoot: fromNetwork}
	_, err := a.Power.Start(ctx, a.caller, req, func(tx *changelog.Tx, c *musterv1.PowerCommand) error { return a.begin(tx, i, c) })
	return err
}

func (a *advance) allowRun(ctx context.Context, i int, r *inventory.Record) error {
	if err := nodes.AwaitDrained(ctx, a.Ledger, a.Now, r.Instance, nodes.FreshCheck); err != nil {
		return err
	}
	_, err := changelog.Apply(ctx, a.Ledger, a.caller, false, func(tx *changelog.Tx) (any, error) { return nil, a.begin(tx, i, nil) })
	return err
}

// switchOnIfLeftOff completes a reboot that no daemon is carrying out any more. A dead daemon's claim lasts for minutes,
// which may be longer than the roll's timeout.
func (a *advance) switchOnIfLeftOff(ctx context.Context, d *draft, r *inventory.Record) error {
	c := power.LatestCommand(d.snapshot, r.Id, d.now)
	isClaimed := c.GetState() == musterv1.PowerCommand_RUNNING
	answer, err := a.Power.Check(ctx, a.caller, &musterv1.CheckPowerRequest{Ref: r.Id, Wait: !isClaimed})
	if err != nil || answer.Power.GetState() != musterv1.Power_OFF {
		return err
	}
	if isClaimed && min(d.now.Sub(c.SinceTime.AsTime()), d.now.Sub(answer.Power.ObserveTime.AsTime())) <= leftOffAfter {
		return nil
	}
	state, problem := d.installs.StateOf(d.records.EntryOf(r))
	hasHadInstaller := state == install.Installing || state == install.Installed && problem == ""
	_, err = a.Power.Set(ctx, a.caller, &musterv1.SetPowerRequest{
		Ref: r.Id, Etag: r.Etag, Action: musterv1.SetPowerRequest_ON, Timeout: durationpb.New(switchOnWait),
		NetworkBoot: d.plan.Action == musterv1.Roll_REINSTALL && !hasHadInstaller,
	})
	return err
}

// noteRefusal has the step tried again after a pause. One that the drain explains is left to the drain's timeout, and one
// that was to switch the machine on is left to the roll's.
func (d *draft) noteRefusal(i int, refusedIn phase, why string) {
	j, r := d.Jobs[i], d.recordOf(i)
	if j.Phase != refusedIn || j.Failure != "" || r == nil {
		return
	}
	j.Problem, j.Tries = shorten(why), j.Tries+1
	j.NextTry = d.now.Add(min(d.Timeout/10, longestPause))
	if whyNot := d.whyNotDrained(r, nodes.FreshCheck); j.Phase == draining && whyNot != "" {
		j.Problem, j.Tries, j.NextTry = shorten(whyNot), 0, time.Time{}
	}
	d.Jobs[i] = j
	if j.Phase == draining && j.Tries >= maxTries {
		d.fail(i, why)
	}
}
