package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/subnet"
)

// netplan is version 2 of cloud-init's network configuration.
type netplan struct {
	Version   int              `json:"version"`
	Ethernets map[string]*link `json:"ethernets"`
	Bonds     map[string]*link `json:"bonds,omitempty"`
	VLANs     map[string]*link `json:"vlans,omitempty"`
}

// A link is a NIC, a bond or a VLAN.
type link struct {
	Match      map[string]string `json:"match,omitempty"`
	Interfaces []string          `json:"interfaces,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	ID         int32             `json:"id,omitempty"`
	Link       string            `json:"link,omitempty"`

	MTU         int32    `json:"mtu,omitempty"`
	Addresses   []string `json:"addresses,omitempty"`
	Routes      []route  `json:"routes,omitempty"`
	Nameservers struct {
		Addresses []string `json:"addresses,omitempty"`
		Search    []string `json:"search,omitempty"`
	} `json:"nameservers,omitzero"`
}

type route struct {
	To     string `json:"to"`
	Via    string `json:"via"`
	OnLink bool   `json:"on-link,omitempty"`
}

// defaultRoute is on-link if the gateway lies outside the subnet, as that of a routed /32 does.
func defaultRoute(a address) route {
	gateway := netip.MustParseAddr(a.subnet.Gateway)
	isOutside := !subnet.Prefix(a.subnet).Contains(gateway)
	if a.IPv6 {
		return route{To: "::/0", Via: a.subnet.Gateway, OnLink: isOutside && !gateway.IsLinkLocalUnicast()}
	}
	return route{To: "0.0.0.0/0", Via: a.subnet.Gateway, OnLink: isOutside}
}

// network fills in the defaults. A machine that has several MACs and names none has no uplinks.
func (m Machine) network() network {
	n := network{m.record.GetNetwork().GetUplinks(), m.record.GetNetwork().GetBondMode()}
	if macs := m.record.GetHardware().GetMacs(); len(n.Uplinks) == 0 && len(macs) == 1 {
		n.Uplinks = macs
	}
	if len(n.Uplinks) > 1 && n.BondMode == "" {
		n.BondMode = "active-backup"
	}
	return n
}

// NetworkConfig returns the machine's static network as one line of JSON, which is also YAML.
func (m Machine) NetworkConfig() (string, error) {
	if err := m.checkNetwork(); err != nil {
		return "", err
	}
	config := netplan{Version: 2, Ethernets: map[string]*link{}, Bonds: map[string]*link{}, VLANs: map[string]*link{}}
	baseName, base := config.addUplinks(m)

	hasDefaultRoute := map[bool]bool{} // by family
	for _, a := range m.addresses {
		l := base
		if id := a.subnet.Vlan; id != 0 {
			name := fmt.Sprint("vlan", id)
			if config.VLANs[name] == nil {
				config.VLANs[name] = &link{ID: id, Link: baseName}
			}
			l = config.VLANs[name]
		}
		l.addAddress(a)
		if a.subnet.Gateway != "" && !hasDefaultRoute[a.IPv6] {
			hasDefaultRoute[a.IPv6] = true
			l.Routes = append(l.Routes, defaultRoute(a))
		}
	}
	config.carryLargestMTU(base)
	text, err := json.Marshal(config)
	return string(text), err
}

func (m Machine) checkNetwork() error {
	if err := m.checkUplinks(); err != nil {
		return err
	}
	if len(m.addresses) == 0 {
		return fmt.Errorf("it has no internal IP; run muster set %s --ip ADDRESS", m.StoredName())
	}
	for _, a := range m.addresses {
		if err := a.checkSubnet(); err != nil {
			return err
		}
	}
	return nil
}

func (m Machine) checkUplinks() error {
	macs, uplinks := m.record.GetHardware().GetMacs(), m.network().Uplinks
	switch {
	case m.record == nil:
		return errors.New("an unknown machine has no network to generate")
	case len(uplinks) == 0:
		return fmt.Errorf("it has %d MACs, so muster cannot tell which NIC is cabled; run muster set %s --uplink MAC", len(macs), m.StoredName())
	}
	for _, mac := range uplinks {
		if len(macs) > 0 && !slices.Contains(macs, mac) {
			return fmt.Errorf("its uplink %s is not one of its MACs; correct that with muster set %s --uplink or --mac", mac, m.StoredName())
		}
	}
	return nil
}

// addUplinks returns the link that carries the untagged traffic. It finds each NIC by its MAC, and renames none:
// cloud-init cannot rename the NIC through which it has fetched this file.
func (c netplan) addUplinks(m Machine) (string, *link) {
	n := m.network()
	var names []string
	for i, mac := range n.Uplinks {
		name := m.reportedName(mac)
		if name == "" || c.Ethernets[name] != nil {
			name = fmt.Sprint("uplink", i)
		}
		c.Ethernets[name], names = &link{Match: map[string]string{"macaddress": mac}}, append(names, name)
	}
	if n.BondMode == "" {
		return names[0], c.Ethernets[names[0]]
	}
	// Without the monitor, a bond does not notice that a cable is gone. cloud-init's schema wants its interval as text.
	c.Bonds["bond0"] = &link{Interfaces: names, Parameters: map[string]string{"mode": n.BondMode, "mii-monitor-interval": "100"}}
	return "bond0", c.Bonds["bond0"]
}

var ethernetName = regexp.MustCompile(`^e[a-z0-9]{2,14}$`)

// reportedName returns the name that a NIC had at enrolment, or "". To netplan and NetworkManager, a NIC's key is only
// a label. But cloud-init's renderers for ifupdown and sysconfig take it for the name of the device below a VLAN.
func (m Machine) reportedName(mac string) string {
	for _, nic := range m.record.GetHardware().GetFacts().GetNics() {
		if nic.Mac == mac && ethernetName.MatchString(nic.Name) {
			return nic.Name
		}
	}
	return ""
}

func (l *link) addAddress(a address) {
	prefix, _ := a.Prefix() // checkNetwork has seen its subnet
	l.Addresses = append(l.Addresses, fmt.Sprintf("%s/%d", a.IP, prefix))
	l.MTU = max(l.MTU, a.subnet.Mtu)
	l.Nameservers.Addresses = appendNew(l.Nameservers.Addresses, a.subnet.Dns)
	l.Nameservers.Search = appendNew(l.Nameservers.Search, a.subnet.SearchDomains)
}

// carryLargestMTU raises the MTU of the links below a VLAN to that VLAN's. A VLAN without
// an MTU would then inherit jumbo frames, so it is given the usual size.
func (c netplan) carryLargestMTU(base *link) {
	const usual = 1500
	for _, vlan := range c.VLANs {
		if vlan.MTU > max(base.MTU, usual) || base.MTU != 0 && vlan.MTU > base.MTU {
			base.MTU = vlan.MTU
		}
	}
	for _, vlan := range c.VLANs {
		if vlan.MTU == 0 && base.MTU > usual {
			vlan.MTU = usual
		}
	}
	for _, nic := range c.Ethernets {
		nic.MTU = base.MTU
	}
}

func appendNew(list, items []string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
