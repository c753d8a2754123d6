package address

import (
	"net/netip"
	"sort"

	"github.com/tidwall/btree"
	"go4.org/netipx"
)

// The trees know each item's position. So these functions take a few binary searches, however many addresses are in use.

// position returns how many items come before the first one for which isAfter is true.
func position[T any](tree *btree.BTreeG[T], isAfter func(T) bool) int {
	return sort.Search(tree.Len(), func(i int) bool {
		item, _ := tree.GetAt(i)
		return isAfter(item)
	})
}

// countWithin returns how many of a tree's entries are in some ranges.
func countWithin(byIP *btree.BTreeG[*entry], ranges []netipx.IPRange) (count int) {
	for _, r := range ranges {
		count += position(byIP, func(e *entry) bool { return r.To().Less(e.ip) })
		count -= position(byIP, func(e *entry) bool { return !e.ip.Less(r.From()) })
	}
	return count
}

// countHeld returns how many addresses of a pool a cluster uses or has reserved.
func (ix *index) countHeld(p *pool, cluster string) (count int) {
	for _, r := range p.all.Ranges() {
		count += position(ix.byCluster, func(h holding) bool { return h.compare(holding{cluster, r.To()}) > 0 })
		count -= position(ix.byCluster, func(h holding) bool { return h.compare(holding{cluster, r.From()}) >= 0 })
	}
	return count
}

// nextGap returns the first address from this one on that has no entry.
func (ix *index) nextGap(ip netip.Addr) netip.Addr {
	if ix.at(ip) == nil {
		return ip
	}
	start := position(ix.byIP, func(e *entry) bool { return !e.ip.Less(ip) })
	run := sort.Search(ix.byIP.Len()-start, func(i int) bool {
		e, _ := ix.byIP.GetAt(start + i)
		span := sizeOf(netipx.IPRangeFrom(ip, e.ip))
		return e.ip.Is4() != ip.Is4() || !span.IsInt64() || span.Int64() != int64(i+1)
	})
	last, _ := ix.byIP.GetAt(start + run - 1)
	return last.ip.Next()
}
