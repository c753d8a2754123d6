package address

import (
	"math/big"
	"net/netip"

	"go4.org/netipx"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file says which addresses a machine may be given. An address counts as in use whichever cluster has it, because
// nothing tells muster that two clusters with the same CIDR are on separate networks.

// IsFreeForMachine reports whether nothing that muster knows of has an address, or may be given it.
func IsFreeForMachine(s *ledger.Snapshot, ip netip.Addr) bool {
	isForServices := catalogOf(s).of(ip) != nil || indexOf(s).at(ip) != nil
	return !isForServices && !subnet.HostsOf(s).Ends[ip] && !isOccupied(s, ip) && !isOfPendingRecord(s, ip)
}

// A Supply hands out the free addresses of a subnet's allocate ranges, lowest first. It looks at each address once.
type Supply struct {
	snapshot *ledger.Snapshot
	left     []netipx.IPRange
}

// NewSupply returns the supply of a stored subnet.
func NewSupply(s *ledger.Snapshot, from *musterv1.Subnet) *Supply {
	return &Supply{s, outsidePools(s, from).Ranges()}
}

// Next returns the invalid address if none is left.
func (supply *Supply) Next() netip.Addr {
	for len(supply.left) > 0 {
		ip, last := supply.left[0].From(), supply.left[0].To()
		if ip == last {
			supply.left = supply.left[1:]
		} else {
			supply.left[0] = netipx.IPRangeFrom(ip.Next(), last)
		}
		if IsFreeForMachine(supply.snapshot, ip) {
			return ip
		}
	}
	return netip.Addr{}
}

// outsidePools removes the address pools from a subnet's allocate ranges. An IPv6 pool is too large to step through.
func outsidePools(s *ledger.Snapshot, from *musterv1.Subnet) *netipx.IPSet {
	all := subnet.Allocatable(from)
	var builder netipx.IPSetBuilder
	builder.AddSet(all)
	for _, allocatable := range all.Ranges() {
		for _, r := range catalogOf(s).overlapping(allocatable) {
			builder.RemoveRange(r.IPRange)
		}
	}
	outside, _ := builder.IPSet()
	return outside
}

// SubnetUsage counts what each subnet's Supply has, by the subnet's name.
func SubnetUsage(s *ledger.Snapshot, subnets []*musterv1.Subnet) map[string]*musterv1.SubnetUsage {
	var builder netipx.IPSetBuilder
	for _, one := range subnets {
		builder.AddSet(subnet.Allocatable(one))
	}
	all, _ := builder.IPSet()
	if len(all.Ranges()) == 0 {
		return nil
	}
	occupied := occupiedWithin(s, all, record.Pending, record.Active, record.Retired)
	occupied = append(occupied, keysWithin(subnet.HostsOf(s).Ends, all)...)
	for e := range within(indexOf(s).byIP, all.Ranges()) {
		occupied = append(occupied, e.ip)
	}
	sorted := newSortedIPs(occupied)

	usage := map[string]*musterv1.SubnetUsage{}
	for _, one := range subnets {
		if len(one.Allocate) > 0 {
			usage[one.Name] = usageOf(s, one, sorted)
		}
	}
	return usage
}

func usageOf(s *ledger.Snapshot, one *musterv1.Subnet, occupied sortedIPs) *musterv1.SubnetUsage {
	outside := outsidePools(s, one).Ranges()
	size, free := sizeOf(subnet.Allocatable(one).Ranges()...), sizeOf(outside...)
	for _, r := range outside {
		free.Sub(free, big.NewInt(int64(len(occupied.within(r)))))
	}
	usage := new(musterv1.SubnetUsage)
	usage.Size, _ = size.Float64()
	usage.Free, _ = free.Float64()
	usage.Used, _ = size.Sub(size, free).Float64()
	return usage
}
