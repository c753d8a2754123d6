package pool

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/bmc"
)

const (
	// readingGap is the least time between the two readings of off that let a Node be deleted.
	readingGap = 2 * time.Second
	// deletionPatience is how long the Node of a machine that is off may stay unfit for deletion.
	deletionPatience = 10 * time.Minute
)

// stop is the step of a stopping member. It is the only one that switches a machine off, or has a Node deleted.
func (s *step) stop() {
	isReleasedNode := s.node.GetUid() == s.m.row.GetNode().GetUid()
	switch {
	case !s.seen.JustRead:
		s.retryAfter = shortestRetry
		return
	case s.node != nil && !isReleasedNode:
		s.noteNode(s.m, s.node)
		if s.hasWorkingNode() {
			s.m.enter(serving, s.now)
		} else {
			s.failStop("another Node has taken the place of the one that was drained")
		}
		return
	case s.node != nil && !s.isStillDrained() && s.m.command() == nil:
		s.m.enter(serving, s.now)
		return
	case s.isClaimed():
		s.wait(s.m.progress().Problem)
		return
	}

	r, ok := s.read()
	if !ok {
		return
	}
	progress := s.m.editProgress()
	if r.problem == "" {
		progress.FailingSinceTime = nil
	}
	if r.isOff() {
		s.removeNode(r)
		return
	}
	progress.FirstOffTime = nil
	if progress.Command == nil {
		s.shutDown(r)
	} else {
		s.awaitOff(r)
	}
}

// isStillDrained reports whether the Node has the very taint with which it was released. The autoscaler
// sets a new one before each drain, so a different one may mean that pods are still being moved.
func (s *step) isStillDrained() bool {
	return s.node.AutoscalerTaint != nil && *s.node.AutoscalerTaint == s.m.progress().GetAutoscalerTaint()
}

// claimOff claims a command that switches the machine off, or says why it must not be sent.
// Every such command passes here. The caller has checked that the Node, if there is one, is the released one.
func (s *step) claimOff(command bmc.Command, r reading) (whyNot string) {
	switch {
	case s.node == nil:
		return "its Node is gone, so nothing shows that it is still idle"
	case !s.isStillDrained():
		return "its Node has lost the autoscaler's taint, so it may have work again"
	}
	// A Node that was Ready and drained when its machine accepted the shutdown has no pods, though its kubelet has stopped since.
	wasReady := s.node.Ready || command == bmc.Off && s.m.command().GetAnswered()
	why := cmp.Or(s.whyNodeForbidsStop(s.m, s.node), s.whyMarked(s.m), s.whyMayBeAnotherNode(s.m), s.whyPaused(),
		s.whyNotSwitchable(s.m), r.problem, whyMayRunUnseen(wasReady, r.isOff()))
	if why != "" {
		return why
	}
	if why := s.takeBudget(s.m); why != "" {
		return why
	}
	s.claim(command)
	return ""
}

// shutDown is for a machine that has been sent no command yet.
func (s *step) shutDown(r reading) {
	whyNot := s.claimOff(bmc.Shutdown, r)
	if whyNot == "" {
		return
	}
	progress := s.m.editProgress()
	if r.problem != "" {
		progress.FailingSinceTime = cmp.Or(progress.FailingSinceTime, timestamppb.New(s.now))
	}
	switch {
	case s.node == nil:
		s.failStop(whyNot)
	case r.problem != "" && s.now.Sub(progress.FailingSinceTime.AsTime()) >= s.pool.ShutdownTimeout.AsDuration():
		s.failStop(r.problem)
	default:
		s.wait(whyNot)
	}
}

// awaitOff is for a machine that may have been sent a command, and is not off yet.
func (s *step) awaitOff(r reading) {
	command, problem := s.m.command(), cmp.Or(r.problem, s.m.progress().Problem)
	kind, timeout := bmc.Command(command.Kind), s.pool.ShutdownTimeout.AsDuration()
	if kind == bmc.Off {
		timeout = commandPatience
	}
	deadline := command.FirstTime.AsTime().Add(timeout)
	switch {
	case s.now.Before(deadline) && command.Answered:
		s.waitUntil(deadline, problem)
	case s.now.Before(deadline):
		if whyNot := s.claimOff(kind, r); whyNot != "" {
			s.waitUntil(deadline, whyNot)
		}
	case kind == bmc.Off:
		s.failStop(cmp.Or(problem, "its BMC was told to cut the power, and it has stayed on"))
	case !s.pool.ForceOff:
		s.failStop(cmp.Or(problem, fmt.Sprintf("it did not shut down in %v; raise shutdownTimeout, or set forceOff", timeout)))
	default:
		if whyNot := s.claimOff(bmc.Off, r); whyNot != "" {
			s.failStop(fmt.Sprintf("it did not shut down in %v, and its power was not cut: %s", timeout, whyNot))
		}
	}
}

// removeNode is for a machine that reads off. The order matters: a kubelet whose Node is deleted runs on, unseen.
func (s *step) removeNode(r reading) {
	progress := s.m.editProgress()
	progress.FirstOffTime = cmp.Or(progress.FirstOffTime, timestamppb.New(r.began))
	offFor := r.began.Sub(progress.FirstOffTime.AsTime())
	if offFor < readingGap {
		progress.Problem, s.retryAfter = "", readingGap-offFor
		return
	}
	if s.node == nil {
		s.park()
		return
	}
	unfit := s.whyNodeForbidsStop(s.m, s.node)
	if s.node.Ready {
		unfit = "its BMC says that it is off, but its Node is still Ready"
	}
	switch {
	case unfit != "" && offFor > deletionPatience:
		s.failStop(unfit)
	case unfit != "":
		s.wait(unfit)
	case s.whyPaused() != "":
		s.wait(s.whyPaused())
	default:
		why := s.takeBudget(s.m)
		s.wait(why)
		s.deleteNode = why == ""
	}
}

// failStop leaves the machine and its Node as they are.
func (s *step) failStop(problem string) {
	s.noteNode(s.m, s.node)
	s.m.enter(failed, s.now).Problem = problem
}
