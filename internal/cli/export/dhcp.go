package export

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	formatDnsmasq output.Format = "dnsmasq"
	formatKea     output.Format = "kea"
)

// A dhcpHost is a machine's reservation.
type dhcpHost struct {
	name, ip string
	macs     []string
}

func printReservations(p output.Printer, records output.Listing, cidr string) error {
	within, err := netip.ParsePrefix(cmp.Or(cidr, "0.0.0.0/0"))
	if err != nil || !within.Addr().Is4() {
		return fmt.Errorf("--cidr: %q is not an IPv4 CIDR; write it like 192.0.2.0/24", cidr)
	}
	var hosts []dhcpHost
	for in, err := range records {
		if err != nil {
			return err
		}
		if host := dhcpHostOf(in, within); host.ip != "" && in.State == musterv1.Instance_ACTIVE {
			hosts = append(hosts, host)
		}
	}
	hosts = withoutSharedAddresses(p, hosts)
	if p.Format == formatKea {
		return printKea(p, hosts)
	}
	return printDnsmasq(p, hosts)
}

func dhcpHostOf(in *musterv1.Instance, within netip.Prefix) dhcpHost {
	host, own := dhcpHost{name: in.Name, macs: in.Network.GetUplinks()}, in.Hardware.GetMacs()
	host.macs = slices.DeleteFunc(host.macs, func(mac string) bool { return len(own) > 0 && !slices.Contains(own, mac) })
	if len(host.macs) == 0 {
		host.macs = own
	}
	// A record may also have InfiniBand's long addresses, for which dnsmasq has no room.
	host.macs = slices.DeleteFunc(host.macs, func(mac string) bool { return len(mac) != len("00:00:5e:00:53:07") })
	for _, text := range fields.Addresses(in, "InternalIP") {
		if ip, err := netip.ParseAddr(text); err == nil && within.Contains(ip) {
			host.ip = cmp.Or(host.ip, text)
		}
	}
	return host
}

// withoutSharedAddresses leaves out each MAC and IP that several machines have. A server would refuse
// the whole file for those, or give one machine the address of another.
func withoutSharedAddresses(p output.Printer, hosts []dhcpHost) []dhcpHost {
	counts := map[string]int{}
	for _, host := range hosts {
		for _, value := range append([]string{host.ip}, host.macs...) {
			counts[value]++
		}
	}
	var kept []dhcpHost
	var withoutMAC, withSharedIP []string
	for _, host := range hosts {
		host.macs = slices.DeleteFunc(host.macs, func(mac string) bool { return counts[mac] > 1 })
		switch {
		case counts[host.ip] > 1:
			withSharedIP = append(withSharedIP, host.name)
		case len(host.macs) == 0:
			withoutMAC = append(withoutMAC, host.name)
		default:
			kept = append(kept, host)
		}
	}
	if len(withoutMAC) > 0 {
		p.Note("warning: left out, because they have no MAC of their own: " + words.FirstN(withoutMAC))
	}
	if len(withSharedIP) > 0 {
		p.Note("warning: left out, because they have the same IP: " + words.FirstN(withSharedIP) + "; choose one site with --cluster")
	}
	return kept
}

// dnsmasqKeyword matches the names that dnsmasq would read as a lease time or an order.
var dnsmasqKeyword = regexp.MustCompile(`^(\d+[smhdw]?|infinite|ignore)$`)

func printDnsmasq(p output.Printer, hosts []dhcpHost) error {
	const mostMACs = 32 // dnsmasq reads lines of up to 1,024 bytes
	const longestName = 63
	var lines, withoutName []string
	for _, host := range hosts {
		values := append(host.macs[:min(len(host.macs), mostMACs)], host.ip)
		short, _, _ := strings.Cut(host.name, ".")
		if len(short) > longestName || dnsmasqKeyword.MatchString(short) {
			withoutName = append(withoutName, host.name)
		} else {
			values = append(values, short)
		}
		lines = append(lines, "dhcp-host="+strings.Join(values, ","))
	}
	if len(withoutName) > 0 {
		p.Note("note: these get their addresses without a host name, because dnsmasq would not read it as one: " + words.FirstN(withoutName))
	}
	return p.PrintLines(lines...)
}

// printKea writes the value of "reservations". By default Kea takes only one MAC for an address.
func printKea(p output.Printer, hosts []dhcpHost) error {
	reservations := []map[string]string{}
	var withSeveralMACs []string
	for _, host := range hosts {
		reservations = append(reservations, map[string]string{"hw-address": host.macs[0], "ip-address": host.ip, "hostname": host.name})
		if len(host.macs) > 1 {
			withSeveralMACs = append(withSeveralMACs, host.name)
		}
	}
	if len(withSeveralMACs) > 0 {
		p.Note("note: Kea gets only the first MAC of " + words.FirstN(withSeveralMACs) + "; the first of --uplink chooses it")
	}
	return p.PrintValue(reservations)
}
