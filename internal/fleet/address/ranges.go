package address

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"strings"

	"go4.org/netipx"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A span is one entry of a pool's ranges or exclude.
type span struct {
	netipx.IPRange
	// text is the entry in its usual spelling.
	text string
	// skipEnds is true for an IPv4 CIDR, whose first and last addresses may be those of the network and of broadcast.
	skipEnds bool
}

// No announcer can bring traffic to these.
var unusable = []struct {
	prefix netip.Prefix
	what   string
}{
	{netip.MustParsePrefix("0.0.0.0/8"), "unspecified"},
	{netip.MustParsePrefix("127.0.0.0/8"), "loopback"},
	{netip.MustParsePrefix("169.254.0.0/16"), "link-local"},
	{netip.MustParsePrefix("224.0.0.0/4"), "multicast"},
	{netip.MustParsePrefix("255.255.255.255/32"), "broadcast"},
	{netip.MustParsePrefix("::/127"), "unspecified or loopback"},
	{netip.MustParsePrefix("::ffff:0:0/96"), "IPv4-mapped"},
	{netip.MustParsePrefix("fe80::/10"), "link-local"},
	{netip.MustParsePrefix("ff00::/8"), "multicast"},
}

var errNotARange = errors.New("is not valid; write a CIDR such as 192.0.2.128/26, " +
	"a range with both ends in full such as 192.0.2.10-192.0.2.20, or one address")

// parseSpan returns an error that reads well after the entry.
func parseSpan(text string) (span, error) {
	parse := parseRange
	if strings.Contains(text, "/") {
		parse = parseCIDR
	}
	s, err := parse(strings.TrimSpace(text))
	if err != nil {
		return s, err
	}
	for _, u := range unusable {
		if s.Overlaps(netipx.RangeOfPrefix(u.prefix)) {
			return s, fmt.Errorf("has %s addresses (%s), which cannot be announced; leave them out", u.what, u.prefix)
		}
	}
	return s, nil
}

func parseCIDR(text string) (span, error) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil:
		return span{}, errNotARange
	case prefix != prefix.Masked():
		return span{}, fmt.Errorf("does not begin at its network's first address; write %s, or a range such as %s-%s",
			prefix.Masked(), prefix.Addr(), netipx.PrefixLastIP(prefix))
	}
	return span{netipx.RangeOfPrefix(prefix), prefix.String(), prefix.Addr().Is4() && prefix.Bits() < 31}, nil
}

func parseRange(text string) (span, error) {
	first, last, isRange := strings.Cut(text, "-")
	if !isRange {
		last = first
	}
	from, fromOK := parseIP(first)
	to, toOK := parseIP(last)
	switch {
	case !fromOK || !toOK:
		return span{}, errNotARange
	case from.Is4() != to.Is4():
		return span{}, errors.New("mixes IPv4 and IPv6; give each family a range of its own")
	case to.Less(from):
		return span{}, fmt.Errorf("ends before it begins; write %s-%s", to, from)
	case from == to:
		return span{IPRange: netipx.IPRangeFrom(from, to), text: from.String()}, nil
	}
	r := netipx.IPRangeFrom(from, to)
	return span{IPRange: r, text: r.String()}, nil
}

func parseIP(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(strings.TrimSpace(text))
	return ip.Unmap(), err == nil && ip.Zone() == ""
}

func familyOf(ip netip.Addr) musterv1.IPFamily {
	if ip.Is4() {
		return musterv1.IPFamily_IPV4
	}
	return musterv1.IPFamily_IPV6
}

var families = []musterv1.IPFamily{musterv1.IPFamily_IPV4, musterv1.IPFamily_IPV6}

// familyName returns IPv4 or IPv6.
func familyName(family musterv1.IPFamily) string { return fmt.Sprintf("IPv%d", family) }

func toInt(ip netip.Addr) *big.Int { return new(big.Int).SetBytes(ip.AsSlice()) }

// sizeOf returns how many addresses some ranges have.
func sizeOf(ranges ...netipx.IPRange) *big.Int {
	size := big.NewInt(int64(len(ranges)))
	for _, r := range ranges {
		size.Add(size, toInt(r.To())).Sub(size, toInt(r.From()))
	}
	return size
}

// randomIn returns any address of some ranges, each with the same chance. There must be a range.
func randomIn(ranges []netipx.IPRange) netip.Addr {
	offset, _ := rand.Int(rand.Reader, sizeOf(ranges...)) // that reader never fails
	for offset.Cmp(sizeOf(ranges[0])) >= 0 {
		offset.Sub(offset, sizeOf(ranges[0]))
		ranges = ranges[1:]
	}
	first := ranges[0].From()
	ip, _ := netip.AddrFromSlice(offset.Add(offset, toInt(first)).FillBytes(first.AsSlice()))
	return ip
}
