package discover

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestOnlyTheMachinesOwnAddressesAreTaken(t *testing.T) {
	with := func(l link, prefixes ...string) link {
		l.up, l.mac = true, net.HardwareAddr{0, 0, 0x5e, 0, 0x53, byte(l.index)}
		for _, p := range prefixes {
			p, leased := strings.CutSuffix(p, " leased")
			l.addresses = append(l.addresses, address{Prefix: netip.MustParsePrefix(p), leased: leased})
		}
		return l
	}
	in := &musterv1.Instance{Hardware: new(musterv1.Hardware)}
	addMACsAndIPs(in, []link{
		with(link{name: "eno1", kind: "device", index: 1, master: 3}),
		with(link{name: "eno2", kind: "device", index: 2, master: 5}),
		with(link{name: "bond0", kind: "bond", index: 3}, "198.51.100.7/24", "198.51.100.100/24", "fe80::1/64"),
		with(link{name: "bond0.12", kind: "vlan", index: 4, gateway: [2]bool{true}}, "192.0.2.100/32", "192.0.2.7/24", "2001:db8::7/128 leased"),
		with(link{name: "br0", kind: "bridge", index: 5}, "203.0.113.7/24", "2001:db8:1::100/128"),
		with(link{name: "cni0", kind: "bridge", index: 6}, "10.244.0.1/24"),
		with(link{name: "veth1a2b", kind: "veth", index: 7, master: 6}),
		with(link{name: "flannel.1", kind: "vxlan", index: 8}, "10.244.0.0/32"),
		with(link{name: "kube-ipvs0", kind: "dummy", index: 9}, "10.96.0.1/32"),
		with(link{name: "idrac", kind: "device", index: 10}, "169.254.1.2/24"),
	})
	got := strings.Join(in.Hardware.Macs, " ")
	for _, a := range in.Addresses {
		got += " " + a.Address
	}
	if want := "00:00:5e:00:53:01 00:00:5e:00:53:02 192.0.2.7 2001:db8::7 198.51.100.7 203.0.113.7"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
