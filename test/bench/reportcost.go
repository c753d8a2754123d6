package main

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const reportedNodes = 2000

// reportCost compares two shims that differ only in their tokens. A viewer may resolve Nodes, but may not report them.
func (b *bench) reportCost() {
	var with, without series
	for range slowRounds {
		with.add(b.initialiseAs("ccm"))
		without.add(b.initialiseAs("viewer"))
	}
	b.compareRounds("Initialise 2,000 Nodes, with reports", with, "without", without, atLeast(0.9))
}

// initialiseAs times Nodes that wait for their records, from the import of those. The shim is running by then,
// because one that has just started holds back its first report, which would hide the cost.
func (b *bench) initialiseAs(role string) measurement {
	inv := b.newInventory()
	defer inv.Kill()
	c := b.clusterWithNewNodes(reportedNodes)
	defer c.close()
	config := inv.muster("", "token", "create", "--role", role, "--cluster", cluster, "-o", "cloud-config")
	shim := must(c.StartShim(c.Kubeconfig, config))
	check(shim.Await(b.ctx, func() error {
		events, err := c.CoreV1().Events(metav1.NamespaceDefault).List(b.ctx, metav1.ListOptions{Limit: 1})
		if err == nil && (events.RemainingItemCount == nil || *events.RemainingItemCount < reportedNodes-1) {
			return errors.New("some Nodes have not been told why they wait")
		}
		return err
	}))

	rate := c.initialise(func() *rig.Process {
		inv.fill(reportedNodes)
		return shim
	})
	check(rig.Await(b.ctx, func() error {
		managed := &musterv1.ListNodesRequest{
			PageSize: reportedNodes, Outcome: []musterv1.InstanceNode_Outcome{musterv1.InstanceNode_MANAGED},
		}
		got := len(must(inv.fleet.ListNodes(b.ctx, managed)).Nodes)
		if want := map[string]int{"ccm": reportedNodes}[role]; got != want {
			return fmt.Errorf("a %s token has reported %d Nodes, and not %d", role, got, want)
		}
		return nil
	}))
	return rate
}
