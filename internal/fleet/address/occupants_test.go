package address_test

import (
	"fmt"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A pool with fewer addresses than there are records is counted in another way.
func TestAPoolCountsTheSameMachinesInASmallFleetAndALargeOne(t *testing.T) {
	f := withPool(t, nine)
	f.register(`'name': 'n1', 'addresses': [{'address': '10.0.0.1'}, {'type': 'ExternalIP', 'address': '10.0.0.9'}]`)
	f.register(`'name': 'n2', 'addresses': [{'address': '10.0.0.10'}], 'bmc': {'url': 'redfish://10.0.0.3'}`)
	f.enrol("pending", "10.0.0.4")
	report := parse(f, new(musterv1.ReportNodesRequest), `'cluster': 'prod', 'nodes': [{'name': '10.0.0.5', 'outcome': 'WAITING'}]`)
	_, err := nodes.NewService(f.Ledger, f.Now).Report(ctx, admin, report)
	f.must(err)
	put := parse(f, new(musterv1.PutSubnetRequest), `'ref': 's', 'subnet': {'cidr': '10.0.0.0/24', 'gateway': '10.0.0.6', 'dns': ['10.0.0.7']}`)
	_, err = subnet.Subnets{Ledger: f.Ledger}.Put(ctx, admin, put)
	f.must(err)

	for records := 3; records < 12; records++ {
		pool, err := f.GetPool(ctx, admin, &musterv1.GetAddressPoolRequest{Ref: "lan"})
		f.must(err)
		if got := pool.Status.Usage[0].Machines; got != 6 {
			t.Errorf("with %d records, machines have %d of the pool's addresses, want 6", records, got)
		}
		f.register(fmt.Sprintf(`'name': 'other-%d'`, records))
	}
}
