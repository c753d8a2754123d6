package edit_test

import (
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const lan = `'cidr':'192.0.2.0/24','allocate':['192.0.2.10-192.0.2.99']`

func subnetsOf(f *fleettest.Fleet) subnet.Subnets {
	return subnet.Subnets{Ledger: f.Ledger, AreNeededBy: profile.NeedsSubnets, Usage: address.SubnetUsage}
}

func putSubnet(f *fleettest.Fleet, name, fields string) {
	f.T.Helper()
	given := fleettest.Parse(f.T, new(musterv1.Subnet), "{"+fields+"}")
	_, err := subnetsOf(f).Put(f.T.Context(), fleettest.Tester, &musterv1.PutSubnetRequest{Ref: name, Subnet: given})
	fleettest.Must(f.T, err)
}

func putAddressPool(f *fleettest.Fleet, name, addresses string) {
	f.T.Helper()
	_, err := address.Service{Ledger: f.Ledger, Now: f.Now}.PutPool(f.T.Context(), fleettest.Tester, &musterv1.PutAddressPoolRequest{
		Ref: name, Pool: &musterv1.AddressPool{Ranges: []string{addresses}, Clusters: []string{"other"}},
	})
	fleettest.Must(f.T, err)
}

func hasUsage(f *fleettest.Fleet, name, want string) {
	f.T.Helper()
	got, err := subnetsOf(f).Get(f.T.Context(), fleettest.Tester, &musterv1.GetSubnetRequest{Ref: name})
	fleettest.Must(f.T, err)
	fleettest.Equal(f.T, got.Usage, want)
}

func putWithAddress(f *fleettest.Fleet, name, fields string) (*musterv1.Instance, error) {
	req := &musterv1.PutInstanceRequest{Ref: name, Instance: f.Instance("{" + fields + "}"), IpFrom: []string{"lan"}}
	return f.Edits.Put(f.T.Context(), fleettest.Tester, req)
}

func TestNoMachineGetsAnAddressThatIsInUse(t *testing.T) {
	f := fleettest.Open(t,
		`{'name':'elsewhere','cluster':'other',`+fleettest.IP(3)+`}`,
		`{'name':'gone','state':'RETIRED',`+fleettest.IP(4)+`}`,
		`{'name':'waiting','state':'PENDING',`+fleettest.IP(5)+`}`,
		`{'name':'managed','bmc':{'url':'ipmi://192.0.2.6'},'addresses':[{'type':'ExternalIP','address':'192.0.2.7'}]}`,
		pending("a", `'cluster':'prod'`, fleettest.IP(8)), pending("b", `'cluster':'prod'`))
	f.Report(`{'cluster':'other','nodes':[{'name':'unrecorded','outcome':'UNMANAGED','nodeIps':['192.0.2.9']}]}`)
	putAddressPool(f, "services", "192.0.2.10-192.0.2.12")
	putSubnet(f, "lan", `'cidr':'192.0.2.0/28','gateway':'192.0.2.1','dns':['192.0.2.2'],'allocate':['192.0.2.0/28']`)

	hasUsage(f, "lan", `{'size':16,'used':14,'free':2}`)
	approves(f, `'ipFrom':['lan']`, "i-a a 192.0.2.13; i-b b 192.0.2.14")
	hasUsage(f, "lan", `{'size':16,'used':15,'free':1}`) // the lease of a
}

func TestAnIPv6PoolIsSteppedOverAtOnce(t *testing.T) {
	f := fleettest.Open(t, pending("a"))
	putAddressPool(f, "services", "2001:db8::/65")
	putSubnet(f, "lan", lan)
	putSubnet(f, "v6", `'cidr':'2001:db8::/64','allocate':['2001:db8::/64']`)
	approves(f, `'ipFrom':['v6','lan']`, "i-a a 2001:db8:0:0:8000:: 192.0.2.10")
}

func TestARepeatedPutTakesNoSecondAddress(t *testing.T) {
	for name, writes := range map[string][]string{
		"plain":       {``, ``, `'zone':'z'`},
		"declarative": {`'source':'hook'`, `'source':'hook'`},
		"by a source that gave the address before": {`'source':'hook',` + fleettest.IP(10), `'source':'hook'`},
	} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Open(t)
			putSubnet(f, "lan", lan)
			for _, fields := range writes {
				in := f.OK(putWithAddress(f, "n", fields))
				if got := fleettest.AddressesText(in.Addresses); got != "192.0.2.10" {
					t.Fatalf("after {%s} it has %s", fields, got)
				}
			}
		})
	}
}

func TestAPutReplacesNoAddress(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n','addresses':[{'address':'198.51.100.7'}]}`, pending("new", fleettest.IP(200)))
	putSubnet(f, "lan", lan)
	_, err := putWithAddress(f, "n", ``)
	fleettest.Refused(t, err, refusal.WrongState, "n has the address 198.51.100.7, which is not in the subnet lan")
	_, err = putWithAddress(f, "new", ``)
	fleettest.Refused(t, err, refusal.WrongState, "give ipFrom when you approve it")
}

func TestAnAddressThatIsTakenBetweenPlanAndCommitIsNotGiven(t *testing.T) {
	for name, take := range map[string]func(*fleettest.Fleet){
		"by another cluster's machine": func(f *fleettest.Fleet) { f.Seed(`{'name':'b','cluster':'other',` + fleettest.IP(10) + `}`) },
		"by a Node": func(f *fleettest.Fleet) {
			f.Report(`{'cluster':'other','nodes':[{'name':'b','outcome':'UNMANAGED','nodeIps':['192.0.2.10']}]}`)
		},
		"by an address pool": func(f *fleettest.Fleet) { putAddressPool(f, "services", "192.0.2.10") },
	} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Open(t, pending("a", `'cluster':'prod'`))
			putSubnet(f, "lan", lan)
			edits, isTaken := f.Edits, false
			edits.Now = func() time.Time { // a plan reads the clock once it has its snapshot
				if !isTaken {
					isTaken = true
					take(f)
				}
				return f.Now()
			}
			request := `{'refs':['a'],'force':true,'approve':{'ipFrom':['lan']}}`
			_, err := edits.Edit(t.Context(), fleettest.Tester, fleettest.Parse(t, new(musterv1.EditInstancesRequest), request))
			fleettest.Must(t, err)
			if got := fleettest.AddressesText(f.OK(f.Get("a")).Addresses); got != "192.0.2.11" {
				t.Errorf("it got %s", got)
			}
		})
	}
}

func TestOnlyForceTakesAnAddressWhileTheClusterIsSilent(t *testing.T) {
	f := fleettest.Open(t)
	putSubnet(f, "lan", lan)
	f.Report("{'cluster':'prod'}")
	f.OK(putWithAddress(f, "old", "'cluster':'prod'"))
	f.Later = time.Hour
	f.OK(putWithAddress(f, "old", "'cluster':'prod'")) // it keeps its address
	f.OK(putWithAddress(f, "first", "'cluster':'new'"))

	req := &musterv1.CreateInstanceRequest{Instance: f.Instance("{'name':'n','cluster':'prod'}"), IpFrom: []string{"lan"}}
	_, err := f.Edits.Create(t.Context(), fleettest.Tester, req)
	fleettest.Refused(t, err, refusal.WrongState, "is silent")
	req.Force = true
	f.OK(f.Edits.Create(t.Context(), fleettest.Tester, req))
}
