package subnet

import (
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	maxSubnets = 10000
	maxEntries = 8
	maxVLAN    = 4094
	maxMTU     = 65535
)

func checkPut(s *ledger.Snapshot, next *musterv1.Subnet) error {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(next.Cidr))
	switch {
	case err != nil || prefix.Addr().Is4In6():
		return refusal.OfField(refusal.Invalid, "cidr", "%s is not a CIDR; write it like 192.0.2.0/24", refusal.Quote(next.Cidr))
	case prefix != prefix.Masked():
		return refusal.OfField(refusal.Invalid, "cidr", "%s is an address within a subnet; write %s", prefix, prefix.Masked())
	}
	next.Cidr = prefix.String()

	var c record.Checker
	checkGateway(&c, next, prefix)
	checkDNS(&c, next)
	checkAllocate(&c, next, prefix)
	if next.Vlan < 0 || next.Vlan > maxVLAN {
		c.Add("vlan", "%d is not valid; use 1 to %d, or 0 for none", next.Vlan, maxVLAN)
	}
	minMTU := int32(576)
	if prefix.Addr().Is6() {
		minMTU = 1280
	}
	if next.Mtu != 0 && (next.Mtu < minMTU || next.Mtu > maxMTU) {
		c.Add("mtu", "%d is not valid; use %d to %d, or 0 to leave it to the machine", next.Mtu, minMTU, maxMTU)
	}
	others := 0
	for name, other := range Table.All(s) {
		if name == next.Name {
			continue
		}
		others++
		if other.Cluster == next.Cluster && Prefix(other).Overlaps(prefix) {
			c.Add("cidr", "it overlaps the subnet %s, which is %s; correct one, or give them different clusters", name, other.Cidr)
		}
	}
	if others >= maxSubnets {
		c.Add("name", "there are %d subnets, which is the limit; delete some", maxSubnets)
	}
	return c.Err(refusal.Invalid)
}

func checkGateway(c *record.Checker, next *musterv1.Subnet, prefix netip.Prefix) {
	if next.Gateway = strings.TrimSpace(next.Gateway); next.Gateway == "" {
		return
	}
	switch ip, err := netip.ParseAddr(next.Gateway); {
	case err != nil || ip.Zone() != "":
		c.Add("gateway", "%s is not an IP address", refusal.Quote(next.Gateway))
	case ip.Is4() != prefix.Addr().Is4() || ip.Is4In6():
		c.Add("gateway", "%s is not of the IP family of %s; correct one of them", ip, prefix)
	case prefix.Contains(ip) || ip.IsGlobalUnicast() || ip.IsLinkLocalUnicast(): // one outside gets an on-link route
		next.Gateway = ip.String()
	default:
		c.Add("gateway", "%s cannot be a router's address; correct it", ip)
	}
}

func checkDNS(c *record.Checker, next *musterv1.Subnet) {
	if !c.Within("dns", len(next.Dns), maxEntries) || !c.Within("searchDomains", len(next.SearchDomains), maxEntries) {
		return
	}
	for i, text := range next.Dns {
		ip, err := netip.ParseAddr(strings.TrimSpace(text))
		if err != nil || ip.Zone() != "" {
			c.Add(record.Item("dns", i), "%s is not an IP address", refusal.Quote(text))
		}
		next.Dns[i] = ip.String()
	}
	for i, text := range next.SearchDomains {
		next.SearchDomains[i] = record.FoldName(text)
		if len(content.IsDNS1123Subdomain(next.SearchDomains[i])) > 0 {
			c.Add(record.Item("searchDomains", i), "%s is not a DNS name; write it like example.com", refusal.Quote(text))
		}
	}
}
