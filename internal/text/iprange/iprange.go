// Package iprange reads ranges of IP addresses, as address pools and subnets list them.
package iprange

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"go4.org/netipx"
)

// A Range is a CIDR, FIRST-LAST, or one address.
type Range struct {
	netipx.IPRange
	// Text is the range in its usual spelling.
	Text string
	// CIDR is valid only if the range was written as one.
	CIDR netip.Prefix
}

var errNotARange = errors.New("is not valid; write a CIDR such as 192.0.2.128/26, " +
	"a range with both ends in full such as 192.0.2.10-192.0.2.20, or one address")

// Parse returns an error that reads well after the text.
func Parse(text string) (Range, error) {
	if strings.Contains(text, "/") {
		return parseCIDR(strings.TrimSpace(text))
	}
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	from, fromOK := ParseIP(first)
	to, toOK := ParseIP(last)
	switch {
	case !fromOK || !toOK:
		return Range{}, errNotARange
	case from.Is4() != to.Is4():
		return Range{}, errors.New("mixes IPv4 and IPv6; give each family a range of its own")
	case to.Less(from):
		return Range{}, fmt.Errorf("ends before it begins; write %s-%s", to, from)
	case from == to:
		return Range{IPRange: netipx.IPRangeFrom(from, to), Text: from.String()}, nil
	}
	r := netipx.IPRangeFrom(from, to)
	return Range{IPRange: r, Text: r.String()}, nil
}

func parseCIDR(text string) (Range, error) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil:
		return Range{}, errNotARange
	case prefix != prefix.Masked():
		return Range{}, fmt.Errorf("does not begin at its network's first address; write %s, or a range such as %s-%s",
			prefix.Masked(), prefix.Addr(), netipx.PrefixLastIP(prefix))
	}
	return Range{netipx.RangeOfPrefix(prefix), prefix.String(), prefix}, nil
}

// ParseIP reads one address, which may have neither a zone nor a prefix length.
func ParseIP(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	return ip.Unmap(), err == nil && ip.Zone() == ""
}
