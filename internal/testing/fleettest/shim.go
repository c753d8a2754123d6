package fleettest

import (
	"context"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// AnswerChecks plays a cluster's shim until the test ends. It answers each drain check with the Node as it was last
// reported, after look, which is optional, has changed that.
func (f *Fleet) AnswerChecks(t *testing.T, cluster string, look func(*musterv1.Node)) {
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	t.Cleanup(func() { stop(); <-done })
	answer := func(list *musterv1.WatchDrainChecksResponse) error {
		report := &musterv1.ReportNodesRequest{Cluster: cluster, MayDrain: true}
		for name, id := range list.Checks {
			n := proto.CloneOf(nodes.NewView(f.Ledger.Latest(), Tester, f.Now()).Find(cluster, name))
			if n == nil || n.Drain.GetCheck() == id {
				continue
			}
			if look != nil {
				look(n)
			}
			if n.Drain != nil {
				n.Drain.Check = id
				report.Nodes = append(report.Nodes, n)
			}
		}
		if len(report.Nodes) == 0 {
			return nil
		}
		_, err := f.Nodes.Report(ctx, Tester, report)
		return err
	}
	go func() {
		defer close(done)
		err := f.Nodes.WatchDrainChecks(ctx, Tester, &musterv1.WatchDrainChecksRequest{Cluster: cluster}, answer)
		if ctx.Err() == nil {
			t.Errorf("the watch of drain checks has ended: %v", err)
		}
	}()
}
