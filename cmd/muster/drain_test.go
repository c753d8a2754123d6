package main

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// startDrainableMachine returns a daemon with the machine n1, and a function that reports its Node as a shim that may drain.
func startDrainableMachine(t *testing.T) (testDaemon, func(*musterv1.Node)) {
	t.Parallel()
	d := startDaemon(t)
	d.create(&musterv1.Instance{Id: "n1", Name: "n1", Cluster: "prod"})
	return d, func(n *musterv1.Node) {
		n.Name, n.InstanceId, n.Outcome = "n1", "n1", musterv1.InstanceNode_MANAGED
		_, err := d.ReportNodes(t.Context(), &musterv1.ReportNodesRequest{Cluster: "prod", MayDrain: true, Nodes: []*musterv1.Node{n}})
		must(t, err)
	}
}

func TestADrainIsFollowedToItsEnd(t *testing.T) {
	d, report := startDrainableMachine(t)
	reportDrain := func(status *musterv1.DrainStatus) {
		report(&musterv1.Node{Ready: true, Cordoned: true, CordonedByShim: new(true), Drain: status})
	}
	report(&musterv1.Node{Ready: true})
	printed, _ := d.script("maintenance start n1 --wait")
	checkMatches(t, printed, `^error: .* need --drain$`)

	_, err := d.follow("maintenance start n1 --drain --wait", step{"waits for its shim", func() {
		reportDrain(&musterv1.DrainStatus{Pods: 1, Blocked: true, NeedsPermission: true, Message: "shop/cache has an emptyDir"})
	}})
	if err == nil || !strings.Contains(err.Error(), "n1 cannot be drained: shop/cache") {
		t.Fatalf("got %v", err)
	}
	checkMatches(t, d.muster("", "list"), `^n1 .* Ready,Maintenance,DrainBlocked$`)
	checkMatches(t, d.muster("", "describe", "n1"), `1 pod left: shop/cache has an emptyDir$`)

	printed, err = d.follow("maintenance start n1 --drain --delete-emptydir-data --wait",
		step{"n1 has 1 pod left", func() { reportDrain(&musterv1.DrainStatus{Drained: true}) }})
	must(t, err)
	checkMatches(t, printed, `^instance/n1 is drained$`)
	for _, command := range []string{"maintenance end n1 --dry-run", "maintenance end n1"} {
		printed, _ = d.script(command)
		checkMatches(t, printed, `take pods again: n1$`)
	}
}

func TestAFenceWaitsForTheTaintAndSaysWhatHoldsItBack(t *testing.T) {
	d, report := startDrainableMachine(t)
	since := timestamppb.Now()
	report(&musterv1.Node{NotReadyTime: since, Reason: "FenceHeld", Message: "its kubelet still renews its Lease"})
	printed, _ := d.script("fence n1")
	checkMatches(t, printed, `^error: .*how you know that the machine is dead`)

	printed, err := d.follow("fence n1 --reason unplugged", step{"n1 is held back: its kubelet still renews", func() {
		report(&musterv1.Node{NotReadyTime: since, OutOfService: new(true)})
	}})
	must(t, err)
	checkMatches(t, printed, `^instance/n1 fenced$`, `^instance/n1 is out of service$`)
	checkMatches(t, d.muster("", "list"), `^n1 .* NotReady,Fenced$`)
	checkMatches(t, d.muster("", "history"), `fenced n1 +unplugged`)
}
