package roll_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func BenchmarkAdvanceARollOf5000ThatWaits(b *testing.B) {
	f := fleettest.OpenAt(b, filepath.Join(b.TempDir(), "db"))
	defer f.Close()
	_, err := f.Import(fleettest.Tester, fleettest.Instances(5000, func(i int) string { return fmt.Sprintf("'id':'i%d','cluster':'prod'", i) }))
	fleettest.Must(b, err)
	var all []*musterv1.Node
	for i := range 5000 {
		all = append(all, &musterv1.Node{
			Name: fmt.Sprint("n", i), InstanceId: fmt.Sprint("i", i), Ready: true, BootId: new("1"), Outcome: musterv1.InstanceNode_MANAGED,
		})
	}
	for some := range slices.Chunk(all, wire.MaxReportedNodes) {
		_, err := f.Nodes.Report(b.Context(), fleettest.Tester, &musterv1.ReportNodesRequest{Cluster: "prod", MayDrain: true, Nodes: some})
		fleettest.Must(b, err)
	}
	rolls := roll.Service{Ledger: f.Ledger, Now: f.Now, Edits: f.Edits}
	start := fleettest.Parse(b, new(musterv1.StartRollRequest), "{'roll':{'maxUnavailable':10,"+run+prod+"}}")
	started, err := rolls.Start(b.Context(), fleettest.Tester, start)
	fleettest.Must(b, err)
	for b.Loop() {
		_, err := rolls.Advance(b.Context(), fleettest.Tester, &musterv1.AdvanceRollRequest{Ref: "r", Runner: started.Runner})
		fleettest.Must(b, err)
	}
}
