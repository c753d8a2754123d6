package address_test

import (
	"slices"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const notReady = "WAITING AddressPoolNotReady"

// report makes a cluster count as reporting for three minutes. It takes the cluster's Nodes.
func (f *fixture) report(cluster, list string) {
	f.Helper()
	req := parse(f, &musterv1.ReportNodesRequest{}, `'cluster': '`+cluster+`', 'replaces': {}, 'nodes': [`+list+`]`)
	_, err := nodes.NewService(f.Ledger, f.Now).Report(ctx, admin, req)
	f.must(err)
}

// claim sends a Service as a shim does before it has sent them all.
func (f *fixture) claim(path, ip string) {
	f.Helper()
	f.define(path, `'unmanaged': true, 'current': ['`+ip+`']`).call(false, "")
}

func (f *fixture) restart() {
	f.Ledger.Close()
	f.Service = f.startDaemon()
}

func (f *fixture) awaits(caller auth.Caller, clusters ...string) {
	f.Helper()
	p, err := f.GetPool(ctx, caller, &musterv1.GetAddressPoolRequest{Ref: "lan"})
	f.must(err)
	if !slices.Equal(p.Status.AwaitedClusters, clusters) {
		f.Errorf("the pool waits for %v, want %v", p.Status.AwaitedClusters, clusters)
	}
}

func TestAPoolThatHasGrownWaitsForEveryReportingClustersClaims(t *testing.T) {
	for name, before := range map[string]string{
		"a new pool":    "",
		"a new range":   `'ranges': ['10.0.0.1'], 'clusters': ['prod', 'edge']`,
		"a new cluster": `'ranges': ['10.0.0.1-10.0.0.3'], 'clusters': ['prod']`,
		"less excluded": `'ranges': ['10.0.0.1-10.0.0.3'], 'exclude': ['10.0.0.2'], 'clusters': ['prod', 'edge']`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if before != "" {
				f.must(f.put("lan", before))
			}
			f.endClaims("edge")
			f.now = f.now.Add(time.Hour)
			f.report("edge", "")
			f.must(f.put("lan", `'ranges': ['10.0.0.1-10.0.0.3'], 'clusters': ['prod', 'edge'], 'maxPerCluster': 1`))
			f.must(f.put("spare", `'ranges': ['10.1.0.1'], 'clusters': ['prod']`))

			f.claim("edge/a/first", "10.0.0.1")
			waits := f.create("prod/a/waits", "").is(notReady, "muster status")
			asks := f.create("prod/a/asks", `'requested': ['10.0.0.2']`).is(notReady, "")
			f.create("prod/a/elsewhere", `'pool': 'spare'`).has("10.1.0.1")
			_, err := f.reserve(`'pool': 'lan'`)
			f.refuses(err, "waits until each of its clusters")
			f.awaits(admin, "edge")
			f.awaits(auth.Caller{Grants: auth.Grants{{Role: auth.Viewer, Cluster: "prod"}}, Clusters: auth.Only("prod")})

			f.claim("edge/a/second", "10.0.0.2") // over the limit, but in use
			f.endClaims("edge")
			f.awaits(admin)
			asks.sync().is("WAITING AddressTaken", "another cluster")
			waits.sync().has("10.0.0.3")
		})
	}
}

func TestADaemonThatHasStartedWaitsForEveryClustersClaims(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.3']`)
	f.endClaims("edge")
	cleared := f.create("prod/a/cleared", `'requested': ['10.0.0.3']`)
	f.report("edge", "")
	version := f.poolsVersion("prod")

	f.now = f.now.Add(24 * time.Hour) // the store is an old copy, and so is the report in it
	f.restart()
	waits := f.define("prod/a/new", "")
	if answer := waits.call(true, version); len(answer.Addresses) > 0 {
		t.Errorf("the claims from before the start have sufficed for %v", answer)
	}
	waits.sync().is(notReady, "")
	cleared.clearStatus().is(notReady, "")

	f.now = f.now.Add(time.Hour) // edge reports, and its claims stay incomplete
	f.report("edge", "")
	f.claim("edge/a/first", "10.0.0.1")
	waits.sync().is(notReady, "")
	f.endClaims("edge")
	waits.sync().has("10.0.0.2")
	cleared.sync().has("10.0.0.3")
}

func TestAPoolDoesNotWaitForAClusterThatCannotClaim(t *testing.T) {
	f := withPool(t, nine)
	f.endClaims("silent")
	f.endClaims("destroyed")
	f.restart()
	f.report("without-load-balancers", "")
	s := f.create("prod/a/s", "").is(notReady, "")
	f.must(f.releaseCluster("destroyed"))
	f.awaits(admin, "silent")

	f.now = f.now.Add(nodes.SilentAfter)
	f.report("without-load-balancers", "")
	s.sync().has("10.0.0.")
}

func TestAnOldCopyOfTheLedgerGivesNoAddressTwice(t *testing.T) {
	for _, heir := range []string{"prod/a/heir", "prod/b/heir", "edge/a/heir"} {
		for name, comeBack := range map[string]func(*service) *service{"waiting": (*service).clearStatus, "made again": (*service).recreate} {
			t.Run(heir+" "+name, func(t *testing.T) {
				f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.2']`)
				first := f.create("prod/a/first", `'current': ['10.0.0.1']`)
				f.restart() // in the part that the ledger has lost, the address went to the heir
				f.claim(heir, "10.0.0.1")
				f.endClaims("edge")
				comeBack(first).has("10.0.0.2")
			})
		}
	}
}
