package pool

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/bmc"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// switchOn is the step of a starting member that has been sent no command yet.
func (s *step) switchOn() {
	turn := s.m.progress().GetTurnTime().AsTime()
	if s.whyNoStarts() != "" || s.now.Sub(turn) > max(s.pool.BootTimeout.AsDuration(), commandPatience) {
		s.m.enter(spare, s.now) // after so long, the autoscaler no longer waits for it
		return
	}
	if s.whyNotStartable(s.m) != "" {
		s.startAnother()
		s.m.enter(spare, s.now)
		return
	}
	if earliest := s.row.GetLastStartTime().AsTime().Add(s.pool.StartInterval.AsDuration()); earliest.After(turn) {
		turn = earliest
	}
	if s.now.Before(turn) {
		s.retryAfter = turn.Sub(s.now)
		return
	}
	r, ok := s.read()
	switch {
	case !ok:
	case r.problem != "":
		s.failStart(s.m, r.problem)
	case !r.isOff():
		s.failStart(s.m, "it was to be started, but was not off; somebody else may be using it")
	default:
		s.edit().LastStartTime = timestamppb.New(s.now)
		s.claim(bmc.On)
	}
}

// awaitBoot is the step of one that may have been sent it, and whose Node is not Ready yet.
func (s *step) awaitBoot() {
	command, problem := s.m.command(), s.m.progress().Problem
	began, timeout := command.FirstTime.AsTime(), s.pool.BootTimeout.AsDuration()
	deadline := began.Add(timeout)
	if !s.now.Before(deadline) {
		s.failStart(s.m, fmt.Sprintf("it had no Ready Node %v after it was switched on; it is left on, so look at its console", timeout))
		return
	}
	if command.TookEffect || s.isClaimed() {
		s.waitUntil(deadline, problem)
		return
	}
	r, ok := s.read()
	isOverdue := s.now.Sub(began) > commandPatience
	switch {
	case !ok:
	case r.state == musterv1.Power_ON:
		s.m.editProgress().Command.TookEffect = true
		s.waitUntil(deadline, "")
	case isOverdue && (r.isOff() || !command.Answered):
		s.failStart(s.m, cmp.Or(r.problem, problem, "its BMC was told to switch it on, and it has stayed off"))
	case r.isOff() && !command.Answered && s.whyPaused() == "" && s.whyNotSwitchable(s.m) == "":
		s.claim(bmc.On)
	default: // some BMCs do not answer while their machine tests itself
		s.waitUntil(deadline, cmp.Or(r.problem, problem))
	}
}

// failStart leaves the machine as it is, and has the next spare take its place. The autoscaler hears of the
// failure only if there is none, because it would then leave the whole pool alone for five minutes or more.
func (g *group) failStart(m *member, problem string) {
	m.enter(failed, g.now).Problem = problem
	g.edit().Failures++
	m.editProgress().StillCounted = !g.startAnother()
}

// startAnother chooses a spare to take the place of a member that will not start.
func (g *group) startAnother() bool {
	if g.whyNoStarts() != "" {
		return false
	}
	spares := g.usableSpares(1)
	g.choose(spares)
	return len(spares) > 0
}
