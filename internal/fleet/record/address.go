package record

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The types of address.
const (
	InternalIP  = "InternalIP"
	ExternalIP  = "ExternalIP"
	internalDNS = "InternalDNS"
	externalDNS = "ExternalDNS"
	hostname    = "Hostname"
)

var addressTypes = []string{InternalIP, ExternalIP, internalDNS, externalDNS, hostname}

// A mistyped IP, such as 192.O.2.7, would otherwise pass as a DNS name. No real
// DNS name ends in a number, or has a colon or slash.
var meantAsIP = regexp.MustCompile(`\.[0-9]+\.?$|^([0-9]+\.){3}[^.]*$|[:/]`)

func (c *Checker) addresses(in []*musterv1.Address) (out []*musterv1.Address) {
	if !c.Within("addresses", len(in), MaxAddresses) {
		return nil
	}
	for i, a := range in {
		a = c.Address(Item("addresses", i), a.GetType(), strings.TrimSpace(a.GetAddress()))
		if !HasAddress(out, a) {
			out = append(out, a)
		}
	}
	return out
}

// Address normalises one address. If its type is empty, the value decides it.
func (c *Checker) Address(path, kind, value string) *musterv1.Address {
	ip, isIP := ParseIP(value)
	kind, known := spelling(kind, addressTypes)
	switch {
	case known:
	case kind != "":
		c.Add(path+".type", "%s is not an address type; %s", refusal.Quote(kind), refusal.Suggest(kind, addressTypes))
	case isIP || meantAsIP.MatchString(value):
		kind = InternalIP
	default:
		kind = internalDNS
	}

	path += ".address"
	wantsIP := kind == InternalIP || kind == ExternalIP
	switch {
	case value == "":
		c.Add(path, "is required; give an IP address or a DNS name")
	case isIP && (kind == internalDNS || kind == externalDNS):
		c.Add(path, "%s is an IP address, not a name; use the type %s or %s", ip, InternalIP, ExternalIP)
	case isIP && (ip.IsUnspecified() || ip.IsMulticast() || ip == netip.AddrFrom4([4]byte{255, 255, 255, 255})):
		c.Add(path, "%s cannot belong to one machine; give its own address", ip)
	case isIP && wantsIP:
		value = ip.String()
	case wantsIP || !isIP && meantAsIP.MatchString(value):
		c.Add(path, "%s is not an IP address; write it like 192.0.2.7 or 2001:db8::7", refusal.Quote(value))
	case known || kind == internalDNS:
		value = c.dnsName(path, value)
	}
	return &musterv1.Address{Type: kind, Address: value}
}

// ParseIP accepts an address with or without a prefix length.
func ParseIP(value string) (netip.Addr, bool) {
	if strings.Contains(value, "/") {
		prefix, err := netip.ParsePrefix(value)
		return prefix.Addr().Unmap(), err == nil
	}
	ip, err := netip.ParseAddr(value)
	return ip.Unmap(), err == nil && ip.Zone() == ""
}

// HasAddress reports whether a list has an address.
func HasAddress(addresses []*musterv1.Address, a *musterv1.Address) bool {
	return slices.ContainsFunc(addresses, func(b *musterv1.Address) bool { return a.Type == b.Type && a.Address == b.Address })
}
