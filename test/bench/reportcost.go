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
	rates := map[string][]float64{}
	for _, role := range []string{"ccm", "viewer", "viewer", "ccm", "ccm", "viewer"} {
		rates[role] = append(rates[role], b.initialiseAs(role).value)
	}
	progress("  With reports %.0f/s, and without %.0f/s", rates["ccm"], rates["viewer"])
	b.compare("Initialise 2,000 Nodes, with reports", measurement{percentile(rates["ccm"], 50), "/s"},
		"without", measurement{percentile(rates["viewer"], 50), "/s"}, atLeast(0.9))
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
