package subnet_test

import (
	"net/netip"
	"testing"

	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// subnets takes a machine with a boot profile to need its subnets.
func subnets(f *fleettest.Fleet) subnet.Subnets {
	hasProfile := func(_ *ledger.Snapshot, in *musterv1.Instance) bool { return in.BootProfile != "" }
	return subnet.Subnets{Ledger: f.Ledger, AreNeededBy: hasProfile, Usage: address.SubnetUsage}
}

func put(f *fleettest.Fleet, name, fields string) (*musterv1.Subnet, error) {
	given := fleettest.Parse(f.T, new(musterv1.Subnet), "{"+fields+"}")
	return subnets(f).Put(f.T.Context(), fleettest.Tester, &musterv1.PutSubnetRequest{Ref: name, Subnet: given})
}

func mustPut(f *fleettest.Fleet, name, fields string) *musterv1.Subnet {
	f.T.Helper()
	stored, err := put(f, name, fields)
	fleettest.Must(f.T, err)
	return stored
}

func TestASubnetIsStoredInOneSpelling(t *testing.T) {
	got := mustPut(fleettest.Open(t), "a", `'cidr':' 2001:DB8:0::/64','gateway':'FE80::1','dns':['2001:DB8::53 '],'searchDomains':['Example.COM.']`)
	fleettest.Equal(t, got, `{'name':'a','cidr':'2001:db8::/64','gateway':'fe80::1','dns':['2001:db8::53'],'searchDomains':['example.com']}`,
		protocmp.IgnoreFields(got, "etag"))
}

func TestAnInvalidSubnetIsRefusedWithItsCure(t *testing.T) {
	f := fleettest.Open(t)
	mustPut(f, "first", `'cidr':'198.51.100.0/24'`)
	const v4 = `'cidr':'192.0.2.0/24',`
	for fields, words := range map[string]string{
		`'cidr':'192.0.2.0'`:                "write it like 192.0.2.0/24",
		`'cidr':'::ffff:192.0.2.0/120'`:     "is not a CIDR",
		`'cidr':'192.0.2.7/25'`:             "write 192.0.2.0/25",
		`'cidr':'198.51.100.128/25'`:        "overlaps the subnet first",
		`'cidr':'2001:db8::/64','mtu':1000`: "use 1280 to 65535",
		v4 + `'mtu':575`:                    "use 576 to 65535",
		v4 + `'vlan':4095`:                  "use 1 to 4094",
		v4 + `'gateway':'224.0.0.1'`:        "cannot be a router's",
		v4 + `'gateway':'fe80::1'`:          "is not of the IP family of 192.0.2.0/24",
		v4 + `'dns':['ns.example.com']`:     "dns[0]:",
		v4 + `'searchDomains':['a b']`:      "searchDomains[0]:",
		v4 + `'allocate':['192.0.2.10-20']`: "both ends in full",
		v4 + `'allocate':['192.0.2.0/23']`:  "is not within 192.0.2.0/24",
	} {
		_, err := put(f, "second", fields)
		fleettest.Refused(t, err, refusal.Invalid, words)
	}
}

func TestAClustersOwnSubnetBeatsASharedOne(t *testing.T) {
	f := fleettest.Open(t)
	mustPut(f, "a", `'cidr':'192.0.2.0/25','cluster':'a'`)
	mustPut(f, "shared", `'cidr':'192.0.2.0/24'`)
	mustPut(f, "z", `'cidr':'192.0.2.0/25','cluster':'z'`)
	for _, c := range []struct{ cluster, ip, want string }{
		{"a", "192.0.2.1", "a"}, {"z", "192.0.2.1", "z"}, {"a", "192.0.2.200", "shared"},
		{"other", "192.0.2.1", "shared"}, {"", "192.0.2.1", "shared"}, {"a", "198.51.100.1", ""},
	} {
		if got := subnet.Of(f.Ledger.Latest(), c.cluster, netip.MustParseAddr(c.ip)).GetName(); got != c.want {
			t.Errorf("%s of the cluster %q is in %q, want %q", c.ip, c.cluster, got, c.want)
		}
	}
}

func TestNoMachineLosesTheSubnetThatItsBootDataNeeds(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n','cluster':'prod','bootProfile':'p',`+fleettest.IP(1)+`}`,
		`{'name':'plain',`+fleettest.IP(200)+`}`, `{'name':'gone','state':'RETIRED','bootProfile':'p',`+fleettest.IP(201)+`}`)
	remove := func() error {
		_, err := subnets(f).Delete(t.Context(), fleettest.Tester, &musterv1.DeleteSubnetRequest{Ref: "a"})
		return err
	}
	const words = "the boot data of n needs a subnet for 192.0.2.1"
	mustPut(f, "a", `'cidr':'192.0.2.0/24'`)
	fleettest.Refused(t, remove(), refusal.WrongState, words)
	for _, fields := range []string{`'cidr':'192.0.2.128/25'`, `'cidr':'192.0.2.0/24','cluster':'edge'`} {
		_, err := put(f, "a", fields)
		fleettest.Refused(t, err, refusal.WrongState, words)
	}

	mustPut(f, "a", `'cidr':'192.0.2.0/25'`) // which leaves out the two machines that need none
	mustPut(f, "b", `'cidr':'192.0.2.0/26','cluster':'prod'`)
	fleettest.Must(t, remove())
}

func TestNoMachineIsGivenItsGateway(t *testing.T) {
	f := fleettest.Open(t, `{'name':'router',`+fleettest.IP(1)+`}`, `{'name':'n','bootProfile':'p',`+fleettest.IP(2)+`}`)
	_, err := put(f, "a", `'cidr':'192.0.2.0/24','gateway':'192.0.2.2'`)
	fleettest.Refused(t, err, refusal.Taken, "is the address of the machine n")
	mustPut(f, "a", `'cidr':'192.0.2.0/24','gateway':'192.0.2.1'`)
	f.OK(f.Patch("router", `{'zone':'z'}`)) // it had the address first

	mustPut(f, "a", `'cidr':'192.0.2.0/24','gateway':'192.0.2.254'`)
	_, err = f.Create(`{'name':'new',` + fleettest.IP(254) + `}`)
	fleettest.Refused(t, err, refusal.Taken, "192.0.2.254 is the gateway")
	_, err = f.Patch("n", `{`+fleettest.IP(254)+`}`)
	fleettest.Refused(t, err, refusal.Taken, "192.0.2.254 is the gateway")
	f.OK(f.Edits.Update(t.Context(), fleettest.Tester, &musterv1.UpdateInstanceRequest{
		Ref: "router", Instance: f.Instance(`{` + fleettest.IP(254) + `}`), Force: true,
	}))
}
