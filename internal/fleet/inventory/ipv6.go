package inventory

import (
	"bytes"
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The index keeps IPv6 addresses in order, because an IPv6 range is too large to look up address by address.
// It does not do that for IPv4, where it would only cost memory.

// An ipv6Slot is one address of one record.
type ipv6Slot struct {
	ip  [16]byte
	seq uint32
}

func compareIPv6Slots(a, b ipv6Slot) int {
	return cmp.Or(bytes.Compare(a.ip[:], b.ip[:]), cmp.Compare(a.seq, b.seq))
}

// ipv6Of returns the IPv6 addresses of a machine and of its BMC.
func ipv6Of(in *musterv1.Instance) []netip.Addr {
	hasColon := func(a *musterv1.Address) bool { return strings.Contains(a.Address, ":") }
	if !slices.ContainsFunc(in.Addresses, hasColon) && !strings.Contains(in.Bmc.GetUrl(), "[") {
		return nil // without parsing the BMC's URL, which is slow
	}
	return slices.DeleteFunc(record.IPs(in), netip.Addr.Is4)
}

func (ix *Index) setIPv6(u update) {
	if u.old != nil && ix.ipv6.Len() > 0 {
		for _, ip := range ipv6Of(u.old.Part("addresses", "bmc")) {
			ix.ipv6.Delete(ipv6Slot{ip.As16(), u.old.seq})
		}
	}
	for _, ip := range u.ipv6 {
		ix.ipv6.Set(ipv6Slot{ip.As16(), u.next.seq})
	}
}

// IPv6Within yields each address of an IPv6 range that a machine or its BMC has, with that machine's entry.
func (ix *Index) IPv6Within(r netipx.IPRange) iter.Seq2[netip.Addr, *Entry] {
	return func(yield func(netip.Addr, *Entry) bool) {
		ix.ipv6.Ascend(ipv6Slot{ip: r.From().As16()}, func(slot ipv6Slot) bool {
			ip := netip.AddrFrom16(slot.ip)
			return r.Contains(ip) && yield(ip, ix.entries.get(uint64(slot.seq)))
		})
	}
}
