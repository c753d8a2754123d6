package pool

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	"github.com/muster-ccm/muster/internal/fleet/power"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	shortestRetry, longestRetry = 500 * time.Millisecond, 15 * time.Second
	// commandPatience is how long a BMC may take to accept and carry out a command that acts at once.
	commandPatience = time.Minute
)

// A step applies the rules to one member. It never waits for a BMC or the store: its outcome says what to do.
type step struct {
	*group
	m    *member
	seen *musterv1.Observation
	// node is nil if the member has none.
	node *musterv1.ObservedNode
	// answer is nil until the BMC has been asked.
	answer *answer
	outcome
}

type outcome struct {
	// needsBMC asks for the step to be run again with the BMC's answer.
	needsBMC bool
	// send is the command that the step has claimed.
	send       bmc.Command
	claimed    *musterv1.PowerCommand
	deleteNode bool
	// retryAfter is zero if nothing is due until the member or its Node changes.
	retryAfter time.Duration
}

func (s *step) run() {
	before := s.m.state()
	if s.seen.Etag != s.m.Etag { // the shim may have looked for the Node by an earlier providerID
		s.retryAfter = shortestRetry
		return
	}
	if before == stopping {
		s.stop()
	} else {
		s.noteNode(s.m, s.node)
		s.runUnlessStopping()
	}
	if s.m.state() != before {
		s.retryAfter = shortestRetry
	}
}

func (s *step) runUnlessStopping() {
	if s.m.state() != serving && s.hasWorkingNode() { // what is seen beats what is stored
		if s.m.state() == starting || s.m.state() == failed {
			s.edit().Failures = 0
		}
		s.m.enter(serving, s.now)
	}
	switch s.m.state() {
	case unclassified:
		s.classify()
	case spare:
		s.checkBMC()
	case starting:
		if s.m.command() == nil {
			s.switchOn()
		} else {
			s.awaitBoot()
		}
	case serving:
		s.serve()
	}
}

// hasWorkingNode reports whether the member's Node is Ready, and the autoscaler is not removing it.
func (s *step) hasWorkingNode() bool { return s.node.GetReady() && s.node.AutoscalerTaint == nil }

// read returns the BMC's reading. Until the BMC has been asked it returns false, and the step must end.
func (s *step) read() (_ reading, ok bool) {
	if power.WhyBusy(s.tx.Snapshot, s.m.Id, s.now) != "" { // in a person's cycle, the machine is off only for a moment
		s.retryAfter = shortestRetry
		return reading{}, false
	}
	if s.answer == nil {
		s.needsBMC, s.retryAfter = true, shortestRetry
		return reading{}, false
	}
	return s.verify(s.m, s.answer), true
}

// wait ends a step that cannot go on yet. The longer the member has been in its state, the longer is the pause.
func (s *step) wait(problem string) {
	s.m.editProgress().Problem = problem
	s.retryAfter = min(max(s.now.Sub(s.m.since())/5, shortestRetry), longestRetry)
}

// waitUntil is wait, but no further than a deadline.
func (s *step) waitUntil(deadline time.Time, problem string) {
	s.wait(problem)
	s.retryAfter = max(min(s.retryAfter, deadline.Sub(s.now)), time.Millisecond)
}

// classify gives a new member its first state.
func (s *step) classify() {
	if s.node != nil {
		s.m.enter(serving, s.now)
		return
	}
	r, ok := s.read()
	switch {
	case !ok:
	case r.isOff() || s.answer.readOnlyState == musterv1.Power_OFF:
		s.m.enter(spare, s.now)
	default:
		s.m.enter(failed, s.now).Problem = "it has no Node, and " + cmp.Or(r.problem, "it is not off")
	}
}

// checkBMC finds a wrong BMC before the autoscaler relies on it: before a Node is drained for nothing, for example.
func (s *step) checkBMC() {
	if s.isCheckDue(s.m) {
		if _, ok := s.read(); !ok {
			return
		}
	}
	if s.m.row.Check.Problem != "" {
		s.retryAfter = recheckAfter
	}
}

func (s *step) serve() {
	switch {
	case s.node == nil:
		s.serveWithoutNode()
	case s.node.Ready:
		progress := s.m.editProgress()
		progress.Problem, progress.FoundOff = "", false
		if s.hasWorkingNode() {
			s.noteAllocatable(s.node)
		}
		s.checkBMC()
	default: // the autoscaler may remove the Node only if its machine is off
		s.m.editProgress().Problem = ""
		if r, ok := s.read(); ok {
			s.m.editProgress().FoundOff = r.isOff()
			s.retryAfter = recheckAfter
		}
	}
}

func (s *step) serveWithoutNode() {
	r, ok := s.read()
	switch {
	case !ok:
	case r.isOff():
		s.park()
	default:
		s.wait("it has lost its Node, and " + cmp.Or(r.problem, "it is not off; restart its kubelet"))
	}
}

// park makes a spare of a member that has just been found off.
func (s *step) park() {
	s.m.edit().Node = nil
	s.m.enter(spare, s.now).RestedTime = timestamppb.New(s.now.Add(s.pool.MinOffTime.AsDuration()))
}

// isClaimed reports whether some replica may be sending the member's command right now.
func (s *step) isClaimed() bool {
	c := s.m.command()
	return c != nil && !c.Answered && s.now.Sub(c.ClaimTime.AsTime()) < claimLength
}

// claim gives this call the right to send a command. It takes effect with the commit, which also logs the command.
func (s *step) claim(command bmc.Command) {
	progress, now := s.m.editProgress(), timestamppb.New(s.now)
	if bmc.Command(progress.Command.GetKind()) != command {
		progress.Command = &stored.Command{Kind: int32(command), FirstTime: now}
	}
	progress.Command.ClaimTime, progress.Problem = now, ""
	s.tx.Log(s.m.Mention(power.Logged(command)))
	s.claimed = power.Claim(s.tx, s.m.Id, power.ActionOf[command], s.now, claimLength)
	s.send = command
}
