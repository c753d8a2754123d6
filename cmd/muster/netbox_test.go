package main

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/netboxsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A followedNetBox is a simulated NetBox, and a daemon that is synced with it.
type followedNetBox struct {
	*netboxsim.Server
	daemon  testDaemon
	command string
}

func followNetBox(t *testing.T, version string, machines ...*netboxsim.Machine) followedNetBox {
	n := followedNetBox{Server: netboxsim.Start(version), daemon: startDaemon(t)}
	t.Cleanup(n.Close)
	n.Edit(func(s *netboxsim.State) { s.Machines, s.Regions["fra-a"] = machines, "fra" })
	t.Setenv("NETBOX_TOKEN", netboxsim.TokenV1)
	authority := fileWith(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.Certificate().Raw})))
	n.command = "sync netbox " + n.URL + " --source netbox --netbox-ca-file " + authority
	return n
}

func (n followedNetBox) sync(flags ...string) {
	n.daemon.t.Helper()
	n.daemon.muster("", append(strings.Fields(n.command), flags...)...)
}

func (n followedNetBox) record(name string) *musterv1.Instance {
	n.daemon.t.Helper()
	in, err := n.daemon.GetInstance(n.daemon.t.Context(), &musterv1.GetInstanceRequest{Ref: name})
	must(n.daemon.t, err)
	return in
}

func TestASyncTakesPhysicalInterfacesAndTheLAGThatCarriesTheAddresses(t *testing.T) {
	type nics = []netboxsim.Interface
	cases := []struct {
		name       string
		isVirtual  bool
		interfaces nics
		want       string // the last digit of each MAC and each uplink, and the bond's mode
	}{
		{"bridges-and-veths", false, nics{
			{Name: "br0", Type: "bridge", MAC: "1"}, {Name: "veth0", Type: "virtual", MAC: "2"}, {Name: "eth0", MAC: "3", Bridge: "br0"},
		}, "[3] [] "},
		{"a-bridge-in-a-vm", true, nics{
			{Name: "br0", MAC: "1"}, {Name: "eth0.7", MAC: "2", Parent: "eth0"}, {Name: "eth0", MAC: "3", Bridge: "br0"},
		}, "[3] [] "},
		{"one-lag", false, nics{
			{Name: "bond0", Type: "lag", MAC: "1"}, {Name: "eth0", MAC: "2"},
			{Name: "eth1", MAC: "3", LAG: "bond0"}, {Name: "eth2", MAC: "4", LAG: "bond0"},
		}, "[2 3 4] [3 4] 802.3ad"},
		{"addresses-on-a-bridged-vlan", false, nics{
			{Name: "bond0", Type: "lag"}, {Name: "eth0", MAC: "1", LAG: "bond0"},
			{Name: "bond1", Type: "lag"}, {Name: "eth1", MAC: "2", LAG: "bond1"},
			{Name: "bond1.7", Type: "virtual", Parent: "bond1", Bridge: "br0"}, {Name: "br0", Type: "bridge", Addresses: 1},
			{Name: "bmc", MAC: "3", ManagementOnly: true, Addresses: 1},
		}, "[1 2] [2] 802.3ad"},
		{"addresses-beside-the-lag", false, nics{
			{Name: "bond0", Type: "lag", Addresses: 1}, {Name: "eth0", MAC: "1", LAG: "bond0"}, {Name: "eth1", MAC: "2", Addresses: 1},
		}, "[1 2] [] "},
		{"a-member-without-a-mac", false, nics{
			{Name: "bond0", Type: "lag"}, {Name: "eth0", MAC: "1", LAG: "bond0"}, {Name: "eth1", LAG: "bond0"},
		}, "[1] [] "},
	}
	prefix := func(i int) string { return fmt.Sprintf("00:00:5e:00:53:%d", i) }
	var machines []*netboxsim.Machine
	for i, c := range cases {
		for j := range c.interfaces {
			if nic := &c.interfaces[j]; nic.MAC != "" {
				nic.MAC = prefix(i) + nic.MAC
			}
		}
		machines = append(machines, &netboxsim.Machine{ID: i + 1, Name: c.name, Site: "fra-a", Virtual: c.isVirtual, Interfaces: c.interfaces})
	}
	for _, version := range []string{"3.7", "4.7"} {
		n := followNetBox(t, version, machines...)
		for _, hidden := range [][]string{nil, {"dcim/interfaces", "virtualization/interfaces", "dcim/sites"}} {
			n.Edit(func(s *netboxsim.State) { s.Hidden = hidden })
			n.sync()
			for i, c := range cases {
				in := n.record(c.name)
				got := fmt.Sprintf("%v %v %s", in.Hardware.GetMacs(), in.Network.GetUplinks(), in.Network.GetBondMode())
				if got = strings.ReplaceAll(got, prefix(i), ""); got != c.want || in.Region != "fra" {
					t.Errorf("%s, hiding %v: %s has %q in %q, want %q", version, hidden, c.name, got, in.Region, c.want)
				}
			}
		}
	}
}

func TestASyncAsksOnlyForWhatNetBoxCanDeliver(t *testing.T) {
	var machines []*netboxsim.Machine
	for id := 1; id <= 70; id++ {
		fields := map[string]any{"k8s": netboxsim.Selection("prod")}
		machines = append(machines, &netboxsim.Machine{ID: id, Name: fmt.Sprint("n", id), Site: "fra-a", CustomFields: fields})
	}
	for _, version := range []string{"3.7", "4.6", "4.7"} {
		n := followNetBox(t, version, machines...)
		n.Edit(func(s *netboxsim.State) { s.ProxyPageSize = 1 })
		printed, _ := n.daemon.script(n.command)
		checkMatches(t, printed, `^error: nothing was changed: .*504 Gateway Timeout`)

		n.Edit(func(s *netboxsim.State) { s.ProxyPageSize = 20 })
		n.sync("--map", "cluster=cf_k8s")
		if in := n.record("n70"); in.Cluster != "prod" {
			t.Errorf("%s: got %v", version, in)
		}
		n.Edit(func(s *netboxsim.State) {
			if s.ContextsSent > 0 {
				t.Errorf("%s has sent %d config contexts", version, s.ContextsSent)
			}
		})
	}
}

func TestAVirtualMachineHasTheRegionOfItsCluster(t *testing.T) {
	n := followNetBox(t, "4.7", &netboxsim.Machine{ID: 1, Name: "vm", Virtual: true, Cluster: "vsan"})
	for _, step := range []struct {
		scope, want string
		forbidden   []string
	}{{"fra", "fra", nil}, {"ams", "fra", []string{"virtualization/clusters"}}, {"", "", nil}} {
		n.Edit(func(s *netboxsim.State) {
			s.ClusterRegions, s.Forbidden = map[string]string{"vsan": step.scope}, step.forbidden
		})
		n.sync()
		if got := n.record("vm").Region; got != step.want {
			t.Errorf("%v: the region is %q", step, got)
		}
	}
}

func TestASyncGoesOnPastOneBadMachineAndThenFails(t *testing.T) {
	machine := func(id int, name string) *netboxsim.Machine {
		return &netboxsim.Machine{ID: id, Name: name, Site: "fra-a"}
	}
	n := followNetBox(t, "4.7", machine(1, "n1"), machine(2, "not a name"))
	printed, _ := n.daemon.script(n.command)
	checkMatches(t, printed, `^1 created, 1 invalid.\nerror: the invalid machines were left out`)

	n.Edit(func(s *netboxsim.State) {
		s.Machines = []*netboxsim.Machine{machine(3, "n3")}
		s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			isBroken := strings.HasSuffix(r.URL.Path, "/1/")
			if isBroken {
				http.Error(w, "{}", http.StatusInternalServerError)
			}
			return isBroken
		}
	})
	printed, _ = n.daemon.script(n.command + " --prune")
	checkMatches(t, printed, `^1 created.\nerror: the record of device/1 stays as it is: NetBox answers 500`)
	if in := n.record("n1"); in.State != musterv1.Instance_ACTIVE {
		t.Errorf("got %v", in)
	}
}
