package record

import (
	"net"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (c *Checker) hardware(in *musterv1.Hardware) *musterv1.Hardware {
	out := &musterv1.Hardware{Serial: c.text("hardware.serial", in.GetSerial())}
	if value := strings.TrimSpace(in.GetSystemUuid()); value != "" {
		if id, ok := smbios.FormatUUID(value); ok {
			out.SystemUuid = id
		} else {
			c.Add("hardware.systemUuid", "%s is not a UUID; give the 32 hex digits in /sys/class/dmi/id/product_uuid", refusal.Quote(value))
		}
	}
	out.Macs = c.macs("hardware.macs", in.GetMacs())
	if out.SystemUuid == "" && out.Serial == "" && len(out.Macs) == 0 {
		return nil
	}
	return out
}

func (c *Checker) macs(path string, in []string) (out []string) {
	if !c.Within(path, len(in), maxMACs) {
		return nil
	}
	for i, value := range in {
		if mac, ok := ParseMAC(value); !ok {
			c.Add(Item(path, i), "%s is not a MAC address; write it like 00:00:5e:00:53:07", refusal.Quote(value))
		} else if !slices.Contains(out, mac) {
			out = append(out, mac)
		}
	}
	return out
}

// ParseMAC accepts colons, hyphens, Cisco's dots, bare digits and dropped leading zeros.
func ParseMAC(value string) (string, bool) {
	value = strings.TrimSpace(value)
	if octets := strings.Split(value, ":"); len(octets) == 6 {
		for i, octet := range octets {
			if len(octet) == 1 {
				octets[i] = "0" + octet
			}
		}
		value = strings.Join(octets, ":")
	}
	mac, err := net.ParseMAC(value)
	return mac.String(), err == nil
}

var bondModes = []string{"active-backup", "802.3ad", "balance-rr", "balance-xor", "balance-tlb", "balance-alb", "broadcast"}

func (c *Checker) network(in *musterv1.Network) *musterv1.Network {
	out := &musterv1.Network{Uplinks: c.macs("network.uplinks", in.GetUplinks())}
	if given := strings.TrimSpace(in.GetBondMode()); given != "" {
		var known bool
		if out.BondMode, known = spelling(given, bondModes); !known {
			c.Add("network.bondMode", "%s is not a bond's mode; use one of %s", refusal.Quote(given), strings.Join(bondModes, ", "))
		}
	}
	if len(out.Uplinks) == 0 && out.BondMode == "" {
		return nil
	}
	return out
}
