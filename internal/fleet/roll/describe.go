package roll

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Get returns one roll, with its machines.
func (s Service) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetRollRequest) (*musterv1.Roll, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	d, err := s.open(snapshot, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	return d.describe(everyMachine), nil
}

// List returns the rolls, without their machines.
func (s Service) List(ctx context.Context, caller auth.Caller, _ *musterv1.ListRollsRequest) (*musterv1.ListRollsResponse, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	answer := new(musterv1.ListRollsResponse)
	for name, p := range progresses.In(snapshot).Scan {
		if p.isVisibleTo(caller) {
			answer.Rolls = append(answer.Rolls, summarize(plans.Get(snapshot, name), p, s.Now()))
		}
	}
	return answer, nil
}

// Delete also stops a roll that is running. It ends no maintenance.
func (s Service) Delete(ctx context.Context, caller auth.Caller, req *musterv1.DeleteRollRequest) (*musterv1.Roll, error) {
	return changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Roll, error) {
		d, err := s.open(tx.Snapshot, caller, req.Ref)
		if err != nil {
			return nil, err
		}
		remove(tx, req.Ref)
		d.log("deleted")
		tx.Log(d.items[0])
		return d.describe(func(i int) bool { return d.States[i] == taken && d.owns(d.recordOf(i)) }), nil
	})
}

// A Stopped is a roll that is not done, and does not go on without a person.
type Stopped struct {
	Name string
	// Cluster is empty if it has machines of several.
	Cluster   string
	HasFailed bool
	// Detail gives the cause, and the command that goes on.
	Detail string
}

// AllStopped returns those that a caller may see, in order of name.
func AllStopped(snapshot *ledger.Snapshot, caller auth.Caller, now time.Time) (all []Stopped) {
	for name, p := range progresses.In(snapshot).Scan {
		state, plan := p.state(now), plans.Get(snapshot, name)
		if !p.isVisibleTo(caller) || state != musterv1.Roll_FAILED && state != musterv1.Roll_PAUSED {
			continue
		}
		detail := fmt.Sprintf("%s. Go on with %s, or delete the roll", whyStopped(plan, p, now), CommandOf(plan))
		all = append(all, Stopped{Name: name, Cluster: p.onlyCluster(), HasFailed: state == musterv1.Roll_FAILED, Detail: detail})
	}
	return all
}

func (p *progress) onlyCluster() string {
	if len(p.Clusters) == 1 {
		return p.Clusters[0]
	}
	return ""
}

// whyStopped is empty if the roll may take machines, or is done.
func whyStopped(plan *musterv1.Roll, p *progress, now time.Time) string {
	switch failed := p.failed(); {
	case p.state(now) == musterv1.Roll_DONE:
		return ""
	case len(failed) > 0:
		return fmt.Sprintf("%s has failed: %s", plan.Machines[failed[0]].Name, p.Jobs[failed[0]].Failure)
	case p.Stuck != "":
		return p.Stuck
	case p.IsPaused:
		return p.Actor + " has interrupted it"
	case p.isAbandoned(now):
		return "no muster roll command is running it"
	default:
		return ""
	}
}

func settingsOf(plan *musterv1.Roll, l limits) *musterv1.Roll {
	return &musterv1.Roll{
		Name: plan.Name, Action: plan.Action, Filter: plan.Filter, Refs: plan.Refs, By: plan.By,
		MaxUnavailable: int32(l.MaxUnavailable), Drain: l.drain(), NoReboot: l.NoReboot,
		DrainTimeout: durationpb.New(l.DrainTimeout), Timeout: durationpb.New(l.Timeout),
	}
}

func summarize(plan *musterv1.Roll, p *progress, now time.Time) *musterv1.Roll {
	out := settingsOf(plan, p.limits)
	out.State, out.Actor, out.CreateTime, out.Waiting = p.state(now), p.Actor, plan.CreateTime, whyStopped(plan, p, now)
	var counts [musterv1.Roll_Machine_SKIPPED + 1]int32
	var alone, together time.Duration // how many turns are left
	for i, m := range p.States {
		counts[p.stateOf(i)]++
		if isLeft(m) && plan.Machines[i].Group == controlPlane {
			alone++
		} else if isLeft(m) {
			together++
		}
	}
	out.Counts = map[string]int32{}
	for state, count := range counts {
		if count > 0 {
			out.Counts[musterv1.Roll_Machine_State(state).String()] = count
		}
	}
	if finished := counts[musterv1.Roll_Machine_DONE]; finished > 0 && out.State != musterv1.Roll_DONE {
		atOnce := time.Duration(p.MaxUnavailable * len(p.Clusters))
		turns := alone + (together+atOnce-1)/atOnce
		out.TimeLeft = durationpb.New(p.Spent / time.Duration(finished) * turns)
	}
	return out
}

func (p *progress) stateOf(i int) musterv1.Roll_Machine_State {
	switch m := p.States[i]; {
	case m == done:
		return musterv1.Roll_Machine_DONE
	case !isLeft(m):
		return musterv1.Roll_Machine_SKIPPED
	case m != taken:
		return musterv1.Roll_Machine_WAITING
	}
	switch j := p.Jobs[i]; {
	case j.Failure != "":
		return musterv1.Roll_Machine_FAILED
	case j.Phase == draining:
		return musterv1.Roll_Machine_DRAINING
	case j.Phase == acting:
		return musterv1.Roll_Machine_ACTING
	default:
		return musterv1.Roll_Machine_RETURNING
	}
}

func everyMachine(int) bool { return true }

func (d *draft) describe(shows func(i int) bool) *musterv1.Roll {
	out := summarize(d.plan, d.progress, d.now)
	if out.Waiting == "" {
		t := d.findTurn()
		out.Waiting = cmp.Or(t.waiting, t.stuck)
	}
	for i, m := range d.plan.Machines {
		if !shows(i) {
			continue
		}
		shown := &musterv1.Roll_Machine{
			Id: m.Id, Name: m.Name, Cluster: m.Cluster, Group: m.Group, State: d.stateOf(i), Reason: d.reasonOf(i),
		}
		if j, isTaken := d.Jobs[i]; isTaken {
			shown.SinceTime = timestamppb.New(j.Since)
		}
		out.Machines = append(out.Machines, shown)
	}
	return out
}

func (d *draft) reasonOf(i int) string {
	switch d.States[i] {
	case taken:
	case blocked:
		return "it was put back, and is tried later: " + cmp.Or(d.Notes[i], "its drain took too long")
	case needsPermission:
		return "it was put back: " + cmp.Or(d.Notes[i], "a pod or its data would be lost")
	default:
		return whySkipped[d.States[i]]
	}
	switch j, r := d.Jobs[i], d.recordOf(i); {
	case j.Failure != "" || r == nil:
		return j.Failure
	case j.Phase == draining:
		return cmp.Or(d.whyNotDrained(r, nodes.LastReport), j.Problem)
	case j.Phase == acting:
		return d.whyActing(j, r)
	case j.Phase == returning:
		return d.whyNotBack(j, r)
	default:
		return "its Node is to be uncordoned"
	}
}
