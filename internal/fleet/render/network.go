package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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
	SetName    string            `json:"set-name,omitempty"`
	Interfaces []string          `json:"interfaces,omitempty"`
	Parameters map[string]any    `json:"parameters,omitempty"`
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
	To  string `json:"to"`
	Via string `json:"via"`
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
	baseName, base := config.addUplinks(m.network())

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
			l.Routes = append(l.Routes, route{map[bool]string{false: "0.0.0.0/0", true: "::/0"}[a.IPv6], a.subnet.Gateway})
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
		return fmt.Errorf("it has no internal IP; run muster set %s --ip ADDRESS", m.record.Name)
	}
	for _, a := range m.addresses {
		if err := a.checkSubnet(); err != nil {
			return err
		}
	}
	return nil
}

func (m Machine) checkUplinks() error {
	name, macs, uplinks := m.record.GetName(), m.record.GetHardware().GetMacs(), m.network().Uplinks
	switch {
	case m.record == nil:
		return errors.New("an unknown machine has no network to generate")
	case len(uplinks) == 0:
		return fmt.Errorf("it has %d MACs, so muster cannot tell which NIC is cabled; run muster set %s --uplink MAC", len(macs), name)
	}
	for _, mac := range uplinks {
		if len(macs) > 0 && !slices.Contains(macs, mac) {
			return fmt.Errorf("its uplink %s is not one of its MACs; correct that with muster set %s --uplink or --mac", mac, name)
		}
	}
	return nil
}

// addUplinks returns the link that carries the untagged traffic. It names the NICs, because the names that a kernel gives vary.
func (c netplan) addUplinks(n network) (string, *link) {
	var names []string
	for i, mac := range n.Uplinks {
		name := fmt.Sprint("uplink", i)
		c.Ethernets[name], names = &link{Match: map[string]string{"macaddress": mac}, SetName: name}, append(names, name)
	}
	if n.BondMode == "" {
		return names[0], c.Ethernets[names[0]]
	}
	// Without the monitor, a bond does not notice that a cable is gone.
	c.Bonds["bond0"] = &link{Interfaces: names, Parameters: map[string]any{"mode": n.BondMode, "mii-monitor-interval": 100}}
	return "bond0", c.Bonds["bond0"]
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
