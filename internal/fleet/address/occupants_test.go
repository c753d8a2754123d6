package address_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/muster-ccm/muster/internal/fleet/edit"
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

func TestAnIPv6PoolCountsTheMachinesThatAreInItNow(t *testing.T) {
	f := withPool(t, `'ranges': ['2001:db8:1::/64']`)
	machinesAre := func(want int32) {
		t.Helper()
		pool, err := f.GetPool(ctx, admin, &musterv1.GetAddressPoolRequest{Ref: "lan"})
		f.must(err)
		if got := pool.Status.Usage[0].Machines; got != want {
			t.Errorf("machines have %d of the pool's addresses, want %d", got, want)
		}
	}
	f.register(`'name': 'first', 'addresses': [{'address': '2001:db8:1::'}, {'address': '10.0.0.1'}]`)
	f.register(`'name': 'last', 'bmc': {'url': 'redfish://[2001:db8:1:0:ffff:ffff:ffff:ffff]'}`)
	f.register(`'name': 'before', 'addresses': [{'address': '2001:db8::1'}]`)
	f.register(`'name': 'after', 'addresses': [{'address': '2001:db8:1:1::'}]`)
	f.enrol("pending", "2001:db8:1::4")
	machinesAre(2)

	report := parse(f, new(musterv1.ReportNodesRequest), `'cluster': 'prod', 'nodes': [{'name': 'n', 'outcome': 'WAITING',
		'nodeIps': ['32.1.13.184', '2001:db8::5', '2001:db8:1::5', '2001:db8:1::a', '2001:db8:2::5']}]`)
	_, err := nodes.NewService(f.Ledger, f.Now).Report(ctx, admin, report)
	f.must(err)
	machinesAre(4)

	update := parse(f, new(musterv1.UpdateInstanceRequest),
		`'ref': 'first', 'instance': {'addresses': [{'address': '10.0.0.1'}]}, 'updateMask': 'addresses'`)
	_, err = edit.Service{Ledger: f.Ledger, Now: f.Now}.Update(ctx, admin, update)
	f.must(err)
	machinesAre(3)
}

func TestReadingAnIPv6PoolDoesNoMoreWorkInALargerFleet(t *testing.T) {
	f := withPool(t, `'ranges': ['2001:db8:1::/64']`)
	get := func() {
		_, err := f.GetPool(ctx, admin, &musterv1.GetAddressPoolRequest{Ref: "lan"})
		f.must(err)
	}
	register := func(from, to int) {
		for i := from; i < to; i++ {
			f.register(fmt.Sprintf(`'name': 'n%d', 'addresses': [{'address': '2001:db8::1:%[1]d'}]`, i))
		}
	}
	register(0, 1)
	few := testing.AllocsPerRun(5, get)
	register(1, 50)
	if many := testing.AllocsPerRun(5, get); many > few+25 {
		t.Errorf("it allocates %.0f times with one machine, and %.0f times with 50", few, many)
	}
}

func TestThePagesOfAPoolHaveEachOfItsAddressesOnce(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.3', '10.0.2.1-10.0.2.3', '2001:db8::/64']`)
	f.must(f.put("between", `'ranges': ['10.0.1.0/24']`))
	want := []string{"10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.2.2", "2001:db8::1"}
	for _, ip := range append([]string{"10.0.1.1"}, want...) {
		_, err := f.reserve(`'ip': '` + ip + `'`)
		f.must(err)
	}
	var got []string
	req := &musterv1.ListAddressesRequest{Pool: "lan", PageSize: 1}
	for range 2 * len(want) {
		page, err := f.List(ctx, admin, req)
		f.must(err)
		got = append(got, page.Addresses[0].Ip)
		req.PageToken = page.NextPageToken
		if req.PageToken == "" {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the pages have %v, want %v", got, want)
	}
}
