package address

import (
	"slices"

	"go4.org/netipx"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const allClusters = "*"

// A pool is a definition with its ranges parsed.
type pool struct {
	*musterv1.AddressPool
	// all is the ranges without what is excluded. usable also lacks the ends of each IPv4 CIDR.
	all, usable *netipx.IPSet
	// usableRanges has each family's part of usable, and size says how many addresses that is.
	usableRanges map[musterv1.IPFamily][]netipx.IPRange
	size         map[musterv1.IPFamily]float64
}

// newPool takes a definition that has been checked.
func newPool(definition *musterv1.AddressPool) *pool {
	var all, usable netipx.IPSetBuilder
	for _, text := range definition.Ranges {
		r, _ := parsePoolRange(text)
		all.AddRange(r.IPRange)
		if r.CIDR.Addr().Is4() && r.CIDR.Bits() < 31 { // its ends may be the addresses of the network and of broadcast
			r.IPRange = netipx.IPRangeFrom(r.From().Next(), r.To().Prev())
		}
		usable.AddRange(r.IPRange)
	}
	for _, text := range definition.Exclude {
		r, _ := parsePoolRange(text)
		all.RemoveRange(r.IPRange)
		usable.RemoveRange(r.IPRange)
	}
	p := &pool{AddressPool: definition, usableRanges: map[musterv1.IPFamily][]netipx.IPRange{}, size: map[musterv1.IPFamily]float64{}}
	p.all, _ = all.IPSet()
	p.usable, _ = usable.IPSet()
	for _, r := range p.usable.Ranges() {
		p.usableRanges[familyOf(r.From())] = append(p.usableRanges[familyOf(r.From())], r)
	}
	for family, ranges := range p.usableRanges {
		p.size[family], _ = sizeOf(ranges...).Float64()
	}
	return p
}

func isOpenTo(p *musterv1.AddressPool, cluster string) bool {
	return slices.Contains(p.Clusters, cluster) || slices.Contains(p.Clusters, allClusters)
}

func (p *pool) isOpenTo(cluster string) bool { return isOpenTo(p.AddressPool, cluster) }

func (p *pool) servesNamespace(namespace string) bool {
	return len(p.Namespaces) == 0 || slices.Contains(p.Namespaces, namespace)
}

// hasGrownFrom reports whether the pool has addresses or clusters that an earlier version lacked. That may be nil.
func (p *pool) hasGrownFrom(old *pool) bool {
	return old == nil ||
		slices.ContainsFunc(p.all.Ranges(), func(r netipx.IPRange) bool { return !old.all.ContainsRange(r) }) ||
		slices.ContainsFunc(p.Clusters, func(cluster string) bool { return !slices.Contains(old.Clusters, cluster) })
}
