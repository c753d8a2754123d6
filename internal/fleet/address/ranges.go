package address

import (
	"crypto/rand"
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"github.com/muster-ccm/muster/internal/text/iprange"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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

// parsePoolRange reads an entry of a pool's ranges or exclude. Its error reads well after the entry.
func parsePoolRange(text string) (iprange.Range, error) {
	r, err := iprange.Parse(text)
	if err != nil {
		return r, err
	}
	for _, u := range unusable {
		if r.Overlaps(netipx.RangeOfPrefix(u.prefix)) {
			return r, fmt.Errorf("has %s addresses (%s), which cannot be announced; leave them out", u.what, u.prefix)
		}
	}
	return r, nil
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

// rangesFrom returns a set's ranges without the addresses that come before start.
func rangesFrom(set *netipx.IPSet, start netip.Addr) []netipx.IPRange {
	ranges := slices.DeleteFunc(set.Ranges(), func(r netipx.IPRange) bool { return r.To().Less(start) })
	if len(ranges) > 0 && ranges[0].Contains(start) {
		ranges[0] = netipx.IPRangeFrom(start, ranges[0].To())
	}
	return ranges
}

// sortedIPs has each of its addresses once, in numeric order.
type sortedIPs []netip.Addr

// newSortedIPs reuses the slice.
func newSortedIPs(ips []netip.Addr) sortedIPs {
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.Compact(ips)
}

func (ips sortedIPs) has(ip netip.Addr) bool {
	_, found := slices.BinarySearchFunc(ips, ip, netip.Addr.Compare)
	return found
}

func (ips sortedIPs) within(r netipx.IPRange) sortedIPs {
	first, _ := slices.BinarySearchFunc(ips, r.From(), netip.Addr.Compare)
	end, hasLast := slices.BinarySearchFunc(ips, r.To(), netip.Addr.Compare)
	if hasLast {
		end++
	}
	return ips[first:end]
}
