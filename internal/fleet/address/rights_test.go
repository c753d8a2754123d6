package address_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/enroll"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (f *fixture) enrol(name, ip string) {
	f.Helper()
	const instance = `'instance': {'name': '%s', 'hardware': {'serial': 'CZ4711%[1]s'}, 'addresses': [{'address': '%s'}]}`
	req := parse(f, new(musterv1.EnrollInstanceRequest), fmt.Sprintf(instance, name, ip))
	_, err := enroll.Service{Edits: edit.Service{Ledger: f.Ledger, Now: time.Now}}.Enroll(ctx, admin, enroll.Terms{}, req)
	f.must(err)
}

func TestAPendingRecordReservesNothing(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.3']`)
	s := f.create("prod/a/s", `'current': ['10.0.0.1']`)
	f.enrol("n1", "10.0.0.1")
	f.enrol("n2", "10.0.0.2")
	s.sync().has("10.0.0.1").clearStatus().has("10.0.0.1").recreate().has("10.0.0.1")
	if status := f.Summaries(admin)[0].Status; status.Conflicts != 0 || status.Usage[0].Free != 2 {
		t.Errorf("the status is %v", status)
	}
	f.create("prod/a/second", "").has("10.0.0.3")
	f.create("prod/a/third", "").has("10.0.0.2")
}

func TestAMachineOnAServicesAddressDoesNotMoveIt(t *testing.T) {
	f := withPool(t, nine)
	s := f.create("prod/a/s", `'current': ['10.0.0.1']`)
	in := f.register(`'name': 'n1', 'addresses': [{'address': '10.0.0.1'}]`)
	s.clearStatus().is("CONFLICT AddressConflict", "the machine n1", "10.0.0.1")
	s.recreate().is("WAITING AddressTaken", "10.0.0.1 belongs to the machine n1")
	_, err := edit.Service{Ledger: f.Ledger, Now: time.Now}.Retire(ctx, admin, &musterv1.RetireInstanceRequest{Ref: in.Id})
	f.must(err)
	s.sync().has("10.0.0.1")
}

func TestNoAddressThatIsKnownToBeInUseIsHandedOut(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1-10.0.0.6']`)
	_, err := subnet.Subnets{Ledger: f.Ledger}.Put(ctx, admin, parse(f, new(musterv1.PutSubnetRequest),
		`'ref': 'lan', 'subnet': {'cidr': '10.0.0.0/24', 'gateway': '10.0.0.1', 'dns': ['10.0.0.2']}`))
	f.must(err)
	f.report("prod", `{'name': 'n1', 'ready': true, 'outcome': 'MANAGED', 'instanceId': 'n1', 'nodeIps': ['10.0.0.3']}`)
	f.report("edge", `{'name': 'n2', 'outcome': 'WAITING', 'nodeIps': ['10.0.0.4']}, {'name': '10.0.0.5', 'outcome': 'FOREIGN'}`)
	if usage := f.Summaries(admin)[0].Status.Usage[0]; usage.Free != 1 {
		t.Errorf("the usage is %v", usage)
	}
	f.create("prod/a/first", "").has("10.0.0.6")
	late := f.create("prod/a/late", "").is("WAITING AddressPoolFull", "")
	for i, owner := range []string{"a subnet's gateway", "a subnet's DNS server", "the Node n1", "a Node of another cluster", "a Node of"} {
		f.create("prod/a/asks", fmt.Sprintf(`'requested': ['10.0.0.%d']`, i+1)).is("WAITING AddressTaken", "belongs to "+owner)
	}
	f.create("prod/a/has", `'current': ['10.0.0.1']`).is("CONFLICT AddressConflict", "gateway", "10.0.0.1")

	_, err = f.reserve(`'ip': '10.0.0.2', 'cluster': 'prod', 'service': 'a/dns'`)
	f.must(err)
	f.create("prod/a/dns", "").has("10.0.0.2").recreate().has("10.0.0.2")
	f.report("prod", "")
	late.sync().has("10.0.0.3")
}

func TestServicesThatShareAnAddressGetItBack(t *testing.T) {
	for name, request := range map[string]string{"asking for it": `, 'requested': ['10.0.0.1']`, "not asking": ""} {
		t.Run(name, func(t *testing.T) {
			f := withPool(t, nine)
			web := f.create("prod/a/web", `'current': ['10.0.0.1'], 'ports': ['TCP/80']`+request)
			dns := f.create("prod/b/dns", `'current': ['10.0.0.1'], 'ports': ['UDP/53']`+request)
			web.sync().recreate().has("10.0.0.1")
			dns.recreate().has("10.0.0.1")
			f.create("prod/b/newcomer", `'requested': ['10.0.0.1'], 'ports': ['TCP/1']`).is("WAITING AddressTaken", "")

			spec := dns.ServiceFacts
			dns.delete()
			web.delete()
			dns.ServiceFacts = spec
			dns.clearStatus().has("10.0.0.1")
			f.create("prod/a/web", `'ports': ['TCP/80']`+request).has("10.0.0.1")
		})
	}
}

func TestAnAddressThatHasChangedHandsIsNotSharedWithItsFormerOwner(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.1'], 'hold': '0s'`)
	f.create("prod/a/first", "").delete()
	f.create("prod/b/second", "").has("10.0.0.1")
	f.create("prod/a/first", "").is("WAITING AddressPoolFull", "")
}

func TestAPreviewSaysWhichServicesWouldNotGetTheirAddressesBack(t *testing.T) {
	f := withPool(t, nine)
	f.must(f.put("manual", `'ranges': ['10.1.0.1'], 'manual': true`))
	f.must(f.put("team", `'ranges': ['10.2.0.1'], 'namespaces': ['team']`))
	req := &musterv1.PreviewAddressesRequest{Cluster: "prod"}
	cases := []struct{ path, fields, want string }{
		{"prod/a/shares", `'current': ['10.0.0.1'], 'requested': ['10.0.0.1']`, ""},
		{"prod/b/shares", `'current': ['10.0.0.1'], 'requested': ['10.0.0.1']`, ""},
		{"prod/a/manual", `'current': ['10.1.0.1']`, "made again, it gets other addresses"},
		{"prod/a/team", `'current': ['10.2.0.1'], 'requested': ['10.2.0.1']`, "made again, it gets no address, because the address pool team"},
	}
	for _, c := range cases {
		req.Services = append(req.Services, f.define(c.path, c.fields).ServiceFacts)
	}
	resp, err := f.Preview(ctx, admin, req)
	f.must(err)
	for i, c := range cases {
		got := resp.Assignments[i]
		if got.Outcome != musterv1.Assignment_ASSIGNED || !strings.Contains(got.Message, c.want) || (got.Message == "") != (c.want == "") {
			t.Errorf("%s: got %v, want %q", c.path, got, c.want)
		}
	}
}

func TestEveryGapOfANearlyFullPoolIsFound(t *testing.T) {
	f := withPool(t, `'ranges': ['10.0.0.0-10.0.15.255', '2001:db8::-2001:db8::fff'], 'maxPerCluster': 7168`)
	f.fill("10.0.0.1", 1022, false)
	f.fill("10.0.4.0", 1024, true)
	f.fill("10.0.8.0", 2047, false)
	f.fill("2001:db8::", 4095, false)
	got := map[string]bool{}
	for i := range 3 {
		got[f.create(fmt.Sprint("prod/a/s", i), "").ip()] = true
	}
	if !got["10.0.0.0"] || !got["10.0.3.255"] || !got["10.0.15.255"] {
		t.Errorf("got %v", got)
	}
	f.create("edge/a/released", "").has("10.0.4.0")
	f.create("prod/a/v6", `'families': ['IPV6']`).has("2001:db8::fff")
	f.create("prod/a/over", "").is("WAITING AddressLimitReached", "")
}

// Allocations of memory stand in for time, which a test cannot measure.
func TestTheCostOfAnAllocationDoesNotGrowWithOtherAddressesOrPools(t *testing.T) {
	cost := func(addresses, pools int) int64 {
		f := withPool(t, `'ranges': ['10.0.0.0/8'], 'maxPerCluster': 40000`)
		f.fill("10.0.0.1", addresses, false)
		f.addPools(pools, `, 'clusters': ['edge']`, false)
		req := &musterv1.PreviewAddressesRequest{Cluster: "prod", Services: []*musterv1.ServiceFacts{f.define("prod/a/s", "").ServiceFacts}}
		f.reportProd("uid-of-prod")
		return int64(testing.AllocsPerRun(5, func() {
			_, err := f.Preview(ctx, admin, req)
			f.must(err)
		}))
	}
	if few, many := cost(10, 1), cost(5000, 40); many > 2*few {
		t.Errorf("it takes %d allocations of memory, against %d", many, few)
	}
}
