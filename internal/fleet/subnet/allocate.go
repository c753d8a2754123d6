package subnet

import (
	"net/netip"

	"go4.org/netipx"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/iprange"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const maxRanges = 64

func checkAllocate(c *record.Checker, next *musterv1.Subnet, prefix netip.Prefix) {
	if !c.Within("allocate", len(next.Allocate), maxRanges) {
		return
	}
	for i, text := range next.Allocate {
		r, err := iprange.Parse(text)
		switch path := record.Item("allocate", i); {
		case err != nil:
			c.Add(path, "%s %v", refusal.Quote(text), err)
		case !prefix.Contains(r.From()) || !prefix.Contains(r.To()):
			c.Add(path, "%s is not within %s; correct one of them", r.Text, prefix)
		default:
			next.Allocate[i] = r.Text
		}
	}
}

// Allocatable returns the addresses in a stored subnet's allocate ranges, whether or not they are in use.
func Allocatable(s *musterv1.Subnet) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, text := range s.Allocate {
		r, _ := iprange.Parse(text) // checkPut has accepted it
		builder.AddRange(r.IPRange)
	}
	all, _ := builder.IPSet()
	return all
}

// endsOf returns the addresses of a network that no host may have: its own, and in IPv4 that of broadcast.
func endsOf(prefix netip.Prefix) []netip.Addr {
	switch {
	case prefix.Addr().BitLen()-prefix.Bits() < 2: // a point-to-point link, or one host
		return nil
	case prefix.Addr().Is6():
		return []netip.Addr{prefix.Addr()}
	default:
		return []netip.Addr{prefix.Addr(), netipx.PrefixLastIP(prefix)}
	}
}
