package render

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Machine is a record with the subnets of its addresses.
type Machine struct {
	snapshot  *ledger.Snapshot
	record    *musterv1.Instance
	addresses []address
	secrets   Secrets
}

// NewMachine takes nil for an unknown machine, all of whose values are empty.
func NewMachine(s *ledger.Snapshot, in *musterv1.Instance) Machine {
	m := Machine{snapshot: s, record: in}
	for _, a := range in.GetAddresses() {
		if ip, err := netip.ParseAddr(a.Address); err == nil && a.Type == record.InternalIP {
			m.addresses = append(m.addresses, address{IP: a.Address, IPv6: ip.Is6(), subnet: subnet.Of(s, in.Cluster, ip)})
		}
	}
	return m
}

// StoredName is the name for a message. An approval that is refused does not give the machine its new name.
func (m Machine) StoredName() string {
	if m.snapshot != nil && m.record != nil {
		if r := inventory.IndexOf(m.snapshot).First(record.ByID.Of(record.Fold(m.record.Id)), inventory.All); r != nil {
			return r.Name
		}
	}
	return m.record.GetName()
}

// An address is one of a template's .Addresses. Its methods fail if it lies in no subnet, since a guess would cut the machine off.
type address struct {
	IP     string
	IPv6   bool
	subnet *musterv1.Subnet
}

func (a address) String() string { return a.IP }

func (a address) checkSubnet() error {
	if a.subnet == nil {
		return fmt.Errorf("%s lies in no subnet; make one with muster subnet set", a.IP)
	}
	ip, prefix := netip.MustParseAddr(a.IP), subnet.Prefix(a.subnet)
	isAtAnEnd := ip.Is4() && prefix.Bits() < 31 && (ip == prefix.Addr() || !prefix.Contains(ip.Next()))
	if isAtAnEnd || a.IP == a.subnet.Gateway {
		return fmt.Errorf("%s is the gateway, or the first or last address, of the subnet %s; give the machine another", a.IP, a.subnet.Name)
	}
	return nil
}

func (a address) Gateway() (string, error) { return a.subnet.GetGateway(), a.checkSubnet() }
func (a address) DNS() ([]string, error)   { return a.subnet.GetDns(), a.checkSubnet() }
func (a address) SearchDomains() ([]string, error) {
	return a.subnet.GetSearchDomains(), a.checkSubnet()
}
func (a address) VLAN() (int, error) { return int(a.subnet.GetVlan()), a.checkSubnet() }
func (a address) MTU() (int, error)  { return int(a.subnet.GetMtu()), a.checkSubnet() }

func (a address) Prefix() (int, error) {
	if err := a.checkSubnet(); err != nil {
		return 0, err
	}
	return subnet.Prefix(a.subnet).Bits(), nil
}

func (a address) Netmask() (string, error) {
	ones, err := a.Prefix()
	return net.IP(net.CIDRMask(ones, netip.MustParseAddr(a.IP).BitLen())).String(), err
}

// data is what a template sees. Every value that is not a Text has been checked to have only harmless characters.
type data[Text freeText] struct {
	Name, ID, Cluster, Region, Zone, Rack, InstanceType string
	ProviderID                                          Text
	Labels                                              map[string]string
	Taints                                              []taint
	Hardware                                            hardware[Text]
	Variables                                           map[string]Text
	KubeletFlags, NodeIP                                string
	Addresses                                           []address
	// Optional has the variables and labels that the template can do without. See makeOptional.
	Optional struct {
		Labels    map[string]string
		Variables map[string]Text
	}

	machine Machine
}

type hardware[Text freeText] struct {
	SystemUUID string
	Serial     Text
	MACs       []string
	Facts      facts[Text]
}

type taint struct{ Key, Value, Effect string }

func (t taint) String() string { return strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + t.Effect }

type network struct {
	Uplinks  []string
	BondMode string
}

// NetworkConfig is the generated network-config, for a system that does not fetch that file.
func (d *data[Text]) NetworkConfig() (string, error) { return d.machine.NetworkConfig() }

// Network fails if muster cannot tell which NICs are cabled.
func (d *data[Text]) Network() (network, error) { return d.machine.network(), d.machine.checkUplinks() }

func newData[Text freeText](m Machine, optionalNames []string) *data[Text] {
	in, h := m.record, m.record.GetHardware()
	d := &data[Text]{
		Name: in.GetName(), ID: in.GetId(), Cluster: in.GetCluster(), Region: in.GetRegion(), Zone: in.GetZone(), Rack: in.GetRack(),
		InstanceType: in.GetInstanceType(), ProviderID: Text(in.GetProviderId()), Labels: in.GetLabels(), Variables: map[string]Text{},
		Hardware:     hardware[Text]{h.GetSystemUuid(), Text(h.GetSerial()), h.GetMacs(), newFacts[Text](m)},
		KubeletFlags: m.kubeletFlags(), NodeIP: m.nodeIP(), Addresses: m.addresses, machine: m,
	}
	for _, t := range in.GetTaints() {
		d.Taints = append(d.Taints, taint{t.Key, t.Value, t.Effect})
	}
	for name, value := range in.GetVariables() {
		d.Variables[name] = Text(value)
	}
	d.Optional.Labels, d.Optional.Variables = map[string]string{}, map[string]Text{}
	for _, name := range optionalNames {
		d.Optional.Labels[name], d.Optional.Variables[name] = d.Labels[name], d.Variables[name]
	}
	return d
}

// kubeletFlags has no --provider-id, which may be any text. The shim finds the record by its name.
func (m Machine) kubeletFlags() string {
	flags := "--cloud-provider=external"
	if m.record != nil {
		flags += " --hostname-override=" + m.record.Name
	}
	if len(m.addresses) > 0 {
		flags += " --node-ip=" + m.nodeIP()
	}
	return flags
}

// nodeIP returns the first address of each family.
func (m Machine) nodeIP() string {
	var ips []string
	for i, a := range m.addresses {
		if i == slices.IndexFunc(m.addresses, func(other address) bool { return other.IPv6 == a.IPv6 }) {
			ips = append(ips, a.IP)
		}
	}
	return strings.Join(ips, ",")
}
