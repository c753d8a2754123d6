package sample

import (
	"context"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	// drainedCluster is the one whose drains are played.
	drainedCluster                 = "batch"
	blockedMachine, failingMachine = "b03-n08", "b03-n10"
)

// Roll lets the shims drain until ctx ends, and runs the roll "firmware" on the rack b03 until one machine has failed and
// another's drain is blocked. It returns that roll's runner. Call it after Reinstall, and before KeepReporting.
func (f *Fleet) Roll(ctx context.Context) (runner string, _ error) {
	f.mayDrain = true
	if err := f.Report(ctx); err != nil {
		return "", err
	}
	go f.answerChecks(ctx)

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	roll, err := f.client.StartRoll(ctx, &musterv1.StartRollRequest{Roll: &musterv1.Roll{
		Name: "firmware", Action: musterv1.Roll_RUN, NoReboot: true, MaxUnavailable: 8, Filter: &musterv1.ListInstancesRequest{Rack: "b03"},
	}})
	if err != nil {
		return "", err
	}
	req := &musterv1.AdvanceRollRequest{Ref: roll.Name, Runner: roll.Runner}
	for roll.Counts["FAILED"] == 0 || roll.Counts["DRAINING"]+roll.Counts["ACTING"]+roll.Counts["RETURNING"] > 1 {
		if roll, err = f.client.AdvanceRoll(ctx, req); err != nil {
			return "", err
		}
		req.Results = nil
		for _, m := range roll.Machines {
			f.SetDrain(m.Name, drainOf(m))
			if m.RunNow != nil {
				failure := map[string]string{failingMachine: "exit status 1: the image <bios-2.4.bin> does not fit this board"}[m.Name]
				req.Results = append(req.Results, &musterv1.AdvanceRollRequest_Result{Id: m.Id, Failure: failure})
			}
		}
		if err := f.Report(ctx); err != nil {
			return "", err
		}
	}
	return req.Runner, nil
}

func drainOf(m *musterv1.Roll_Machine) *musterv1.DrainStatus {
	switch {
	case m.State == musterv1.Roll_Machine_RETURNING || m.State == musterv1.Roll_Machine_DONE:
		return nil
	case m.Name == blockedMachine:
		return &musterv1.DrainStatus{Pods: 1, Blocked: true, Message: "queue/broker-2: the disruption budget broker allows no eviction"}
	default:
		return &musterv1.DrainStatus{Drained: true}
	}
}

// SetDrain says what the next report has of a Node of the cluster batch. nil uncordons it.
func (f *Fleet) SetDrain(name string, status *musterv1.DrainStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, n := range f.nodes[drainedCluster] {
		if n.Name == name {
			n.Drain, n.Cordoned, n.CordonedByShim = status, status != nil, new(status != nil)
		}
	}
}

// answerChecks returns when the stream of checks ends.
func (f *Fleet) answerChecks(ctx context.Context) {
	watch, err := f.client.WatchDrainChecks(ctx, &musterv1.WatchDrainChecksRequest{Cluster: drainedCluster})
	if err != nil {
		return
	}
	for {
		asked, err := watch.Recv()
		if err != nil {
			return
		}
		f.mu.Lock()
		for _, n := range f.nodes[drainedCluster] {
			if n.Drain != nil {
				n.Drain.Check = asked.Checks[n.Name]
			}
		}
		f.mu.Unlock()
		_ = f.Report(ctx) // the daemon says that the shim has not answered
	}
}
