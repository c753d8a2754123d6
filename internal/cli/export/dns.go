package export

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	formatHosts output.Format = "hosts"
	formatZone  output.Format = "zone"
)

// A dnsHost is a machine's name, with the addresses that its Node uses.
type dnsHost struct {
	name string
	ips  []netip.Addr
	// short is the name's first label. It is empty if another machine has as good a right to that.
	short string
}

func printDNS(p output.Printer, records output.Listing, cidr string) error {
	within, err := netip.ParsePrefix(cidr)
	if cidr != "" && err != nil {
		return fmt.Errorf("--cidr: %q is not a CIDR; write it like 192.0.2.0/24", cidr)
	}
	var hosts []dnsHost
	var unfit []string
	for in, err := range records {
		if err != nil {
			return err
		}
		switch ips := firstOfEachFamily(in, within); {
		case len(ips) == 0 || in.State != musterv1.Instance_ACTIVE:
		case isFitForDNS(in.Name):
			hosts = append(hosts, dnsHost{name: in.Name, ips: ips})
		default:
			unfit = append(unfit, in.Name)
		}
	}
	if len(unfit) > 0 {
		p.Note("warning: left out, because DNS cannot have their names: " + words.FirstN(unfit))
	}
	giveShortNames(hosts)
	if p.Format == formatZone {
		return printZone(p, hosts)
	}
	return printHosts(p, hosts)
}

// firstOfEachFamily takes the invalid prefix for no limit.
func firstOfEachFamily(in *musterv1.Instance, within netip.Prefix) (ips []netip.Addr) {
	for _, text := range fields.Addresses(in, "InternalIP") {
		ip, _ := netip.ParseAddr(text) // the daemon has checked it
		hasFamily := slices.ContainsFunc(ips, func(other netip.Addr) bool { return other.Is4() == ip.Is4() })
		if !hasFamily && (!within.IsValid() || within.Contains(ip)) {
			ips = append(ips, ip)
		}
	}
	return ips
}

// isFitForDNS is false for the names that a record may have, but that would break a zone or take over localhost.
func isFitForDNS(name string) bool {
	const longestLabel = 63
	labels := strings.Split(name, ".")
	_, notAnIP := netip.ParseAddr(name)
	isTooLong := func(label string) bool { return len(label) > longestLabel }
	return notAnIP != nil && labels[0] != "localhost" && !slices.ContainsFunc(labels, isTooLong)
}

// giveShortNames leaves a first label that several machines have to the one whose whole name it is.
func giveShortNames(hosts []dnsHost) {
	counts := map[string]int{}
	for i, host := range hosts {
		hosts[i].short, _, _ = strings.Cut(host.name, ".")
		counts[hosts[i].short]++
	}
	for i, host := range hosts {
		if counts[host.short] > 1 && host.short != host.name {
			hosts[i].short = ""
		}
	}
}

func printHosts(p output.Printer, hosts []dnsHost) error {
	var lines []string
	for _, host := range hosts {
		names := host.name
		if host.short != "" && host.short != host.name {
			names += " " + host.short
		}
		for _, ip := range host.ips {
			lines = append(lines, ip.String()+" "+names)
		}
	}
	return p.PrintLines(lines...)
}

// printZone writes only short names, because a server may refuse a whole zone for one name outside it.
func printZone(p output.Printer, hosts []dnsHost) error {
	var lines, withoutShortName []string
	for _, host := range hosts {
		if host.short == "" {
			withoutShortName = append(withoutShortName, host.name)
			continue
		}
		for _, ip := range host.ips {
			kind := "AAAA"
			if ip.Is4() {
				kind = "A"
			}
			lines = append(lines, fmt.Sprintf("%s IN %s %s", host.short, kind, ip))
		}
	}
	if len(withoutShortName) > 0 {
		p.Note("warning: left out, because another machine's name has the same first label: " + words.FirstN(withoutShortName) +
			"; choose one site with --cluster or --cidr")
	}
	return p.PrintLines(lines...)
}
