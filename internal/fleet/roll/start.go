package roll

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// keepFinished is how long a finished roll keeps its name from starting a new one.
	keepFinished = 90 * 24 * time.Hour
	// maxRemoved keeps the removal of old rolls within one commit on etcd.
	maxRemoved = 10
)

// Start stores a new roll, or takes over the one of that name.
func (s Service) Start(ctx context.Context, caller auth.Caller, req *musterv1.StartRollRequest) (*musterv1.Roll, error) {
	if err := checkSettings(req.Roll); err != nil {
		return nil, err
	}
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	var planned *draft
	if progresses.Get(snapshot, req.Roll.Name) == nil {
		if planned, err = s.planRoll(ctx, snapshot, caller, req.Roll); err != nil {
			return nil, err
		}
	}
	d, err := changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*draft, error) {
		if planned != nil {
			return s.create(tx, planned, req.Roll)
		}
		return s.takeOver(tx, req.Roll)
	})
	if err != nil {
		return nil, err
	}
	answer := d.describe(everyMachine)
	if !req.ValidateOnly && answer.State != musterv1.Roll_DONE {
		answer.Runner = d.Runner
	}
	for i, m := range answer.Machines {
		if planned != nil {
			m.Reason = cmp.Or(m.Reason, planned.Notes[i])
		}
	}
	return answer, nil
}

func checkSettings(given *musterv1.Roll) error {
	if given == nil {
		return refusal.OfField(refusal.Invalid, "roll", "is required; send its action and its machines")
	}
	var bad refusal.Fields
	if given.Name != "" && !record.IsWord(given.Name) {
		bad.Add("name", "%s is not valid; use at most 63 letters, digits, '-', '_' and '.'", refusal.Quote(given.Name))
	}
	if given.Action < musterv1.Roll_REBOOT || given.Action > musterv1.Roll_RUN {
		bad.Add("action", "must be REBOOT, REINSTALL or RUN")
	}
	if given.Filter != nil && len(given.Refs) > 0 {
		bad.Add("refs", "cannot be given together with a filter; leave one out")
	}
	if given.MaxUnavailable < 0 || given.MaxUnavailable > maxJobs {
		bad.Add("maxUnavailable", "%d is not valid; use 1 to %d", given.MaxUnavailable, maxJobs)
	}
	if !slices.Contains([]string{"", "rack", "zone"}, given.By) {
		bad.Add("by", "%s is not valid; use rack or zone", refusal.Quote(given.By))
	}
	if given.DrainTimeout.AsDuration() < 0 {
		bad.Add("drainTimeout", "cannot be negative")
	}
	if given.Timeout.AsDuration() < 0 {
		bad.Add("timeout", "cannot be negative")
	}
	if given.NoReboot && given.Action != musterv1.Roll_RUN {
		bad.Add("noReboot", "needs the action RUN")
	}
	return bad.Err(refusal.Invalid)
}

func defaultLimits(action musterv1.Roll_Action) limits {
	l := limits{MaxUnavailable: 1, DrainTimeout: 10 * time.Minute, Timeout: time.Hour}
	if action == musterv1.Roll_REBOOT {
		l.Timeout = 30 * time.Minute
	}
	return l
}

// with keeps each limit that is not given.
func (l limits) with(given *musterv1.Roll) limits {
	l.MaxUnavailable = cmp.Or(int(given.MaxUnavailable), l.MaxUnavailable)
	l.DrainTimeout = cmp.Or(given.DrainTimeout.AsDuration(), l.DrainTimeout)
	l.Timeout = cmp.Or(given.Timeout.AsDuration(), l.Timeout)
	l.NoReboot = l.NoReboot || given.NoReboot
	if given.Drain != nil {
		l.DeleteUnmanagedPods, l.DeleteEmptydirData = given.Drain.DeleteUnmanagedPods, given.Drain.DeleteEmptydirData
	}
	return l
}

func newName(action musterv1.Roll_Action, now time.Time) string {
	return strings.ToLower(fmt.Sprintf("%s-%s-%s", action, now.UTC().Format("20060102"), rand.Text()[:5]))
}

func (s Service) create(tx *changelog.Tx, planned *draft, given *musterv1.Roll) (*draft, error) {
	d := s.newDraft(tx.Snapshot, tx.Caller)
	d.plan, d.progress = planned.plan, planned.clone()
	d.Notes = map[int]string{}
	if progresses.Get(tx.Snapshot, d.plan.Name) != nil {
		return nil, refusal.OfField(refusal.Taken, "name", "somebody has just started a roll %s; see muster roll get %[1]s", d.plan.Name)
	}
	if err := d.checkIsAsPreviewed(given.Machines); err != nil {
		return nil, err
	}
	removed := 0
	for name, old := range progresses.In(tx.Snapshot).Scan {
		if removed < maxRemoved && old.state(d.now) == musterv1.Roll_DONE && d.now.Sub(old.Seen) > keepFinished {
			remove(tx, name)
			removed++
		}
	}
	tx.Put(PlanBucket, d.plan.Name, d.plan)
	d.handTo(tx.Caller)
	settings := table.Changes(nil, settingsOf(d.plan, d.limits), nil)
	d.log("started", append(settings, &musterv1.FieldChange{Field: "machines", NewValue: fmt.Sprint(len(d.States))})...)
	d.save(tx)
	return d, nil
}

// checkIsAsPreviewed keeps a roll from doing a machine that the person who has agreed to it has not seen.
func (d *draft) checkIsAsPreviewed(previewed []*musterv1.Roll_Machine) error {
	agreed := map[string]bool{}
	for _, m := range previewed {
		agreed[m.Id] = m.State != musterv1.Roll_Machine_SKIPPED
	}
	for i, m := range d.plan.Machines {
		if len(previewed) > 0 && isLeft(d.States[i]) && !agreed[m.Id] {
			return refusal.OfField(refusal.Stale, "machines", "the roll would now also take %s, unlike its preview; start it again", m.Name)
		}
	}
	return nil
}

func (d *draft) handTo(caller auth.Caller) {
	d.Runner, d.Seen = rand.Text(), d.now
	d.Actor, d.Reason = caller.Name, cmp.Or(caller.Reason, d.Reason)
	d.IsPaused, d.Stuck = false, ""
}

// takeOver checks no BMC and no cluster. The roll must go on even if a machine that it has left off makes its cluster silent.
func (s Service) takeOver(tx *changelog.Tx, given *musterv1.Roll) (*draft, error) {
	if stored := progresses.Get(tx.Snapshot, given.Name); stored != nil && !stored.isVisibleTo(tx.Caller) {
		return nil, refusal.OfField(refusal.Taken, "name", "another cluster has a roll %s; choose another name", given.Name)
	}
	d, err := s.open(tx.Snapshot, tx.Caller, given.Name)
	if err != nil {
		return nil, err
	}
	err = checkIsSameRoll(d.plan, given)
	if err != nil || d.state(d.now) == musterv1.Roll_DONE {
		return d, err
	}
	d.limits = d.with(given)
	d.handTo(tx.Caller)
	d.log("resumed", table.Changes(settingsOf(d.plan, d.stored.limits), settingsOf(d.plan, d.limits), nil)...)
	for i, m := range d.States {
		if m == blocked || m == needsPermission {
			d.drop(i, waiting)
		}
	}
	for _, i := range d.takenMachines() {
		switch j := d.Jobs[i]; {
		case j.Failure != "":
			d.tryAgain(i)
		case j.Phase == acting && d.plan.Action == musterv1.Roll_RUN:
			d.fail(i, "the client that ran its command has gone, so the result is unknown; "+checkBeforeRunningAgain)
		}
	}
	if err := d.checkIsAsPreviewed(given.Machines); err != nil { // only now, since tryAgain may skip a machine
		return nil, err
	}
	d.restartClocks(d.now)
	d.save(tx)
	return d, nil
}

func checkIsSameRoll(plan, given *musterv1.Roll) error {
	var field string
	isSameRefs := slices.Equal(slices.Sorted(slices.Values(given.Refs)), plan.Refs)
	switch {
	case given.Action != plan.Action:
		field = "action"
	case given.Filter != nil && !proto.Equal(given.Filter, plan.Filter):
		field = "filter"
	case len(given.Refs) > 0 && !isSameRefs:
		field = "refs"
	case given.By != "" && given.By != plan.By:
		field = "by"
	default:
		return nil
	}
	return refusal.OfField(refusal.WrongState, field, "differs from that of the roll %s, which exists; "+
		"choose another name, or go on with %s", plan.Name, CommandOf(plan))
}

// CommandOf returns the command that goes on with a roll.
func CommandOf(plan *musterv1.Roll) string {
	command := fmt.Sprintf("muster roll %s --name %s", strings.ToLower(plan.Action.String()), plan.Name)
	if plan.Action == musterv1.Roll_RUN {
		command += " -- COMMAND"
	}
	return command
}
