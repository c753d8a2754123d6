package subnet

import (
	"net/netip"
	"slices"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/internal/state/table"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An index is every subnet, parsed. Snapshots share it until a subnet changes.
type index struct {
	hosts     Hosts
	byNetwork map[network]*musterv1.Subnet
	// prefixLengths are those that some subnet has.
	prefixLengths []int
}

// A network identifies a subnet, because the subnets of one cluster do not overlap.
type network struct {
	cluster string
	prefix  netip.Prefix
}

// Hosts are the addresses that the subnets name. The maps are shared, and must not be changed.
type Hosts struct {
	Gateways, DNSServers map[netip.Addr]bool
	// Ends has the addresses of each network itself, and of its broadcast.
	Ends map[netip.Addr]bool
}

func indexOf(s *ledger.Snapshot) *index {
	return ledger.Derive(s, table.NewRows[*musterv1.Subnet](Table.Bucket).Map, newIndex)
}

func newIndex(all *btree.Map[string, *musterv1.Subnet]) *index {
	ix := &index{
		hosts:     Hosts{map[netip.Addr]bool{}, map[netip.Addr]bool{}, map[netip.Addr]bool{}},
		byNetwork: make(map[network]*musterv1.Subnet, all.Len()),
	}
	for _, subnet := range all.Scan {
		prefix := Prefix(subnet)
		ix.byNetwork[network{subnet.Cluster, prefix}] = subnet
		if !slices.Contains(ix.prefixLengths, prefix.Bits()) {
			ix.prefixLengths = append(ix.prefixLengths, prefix.Bits())
		}
		for _, ip := range endsOf(prefix) {
			ix.hosts.Ends[ip] = true
		}
		if ip, isIP := record.ParseIP(subnet.Gateway); isIP {
			ix.hosts.Gateways[ip] = true
		}
		for _, text := range subnet.Dns {
			ip, _ := record.ParseIP(text) // checkPut has accepted it
			ix.hosts.DNSServers[ip] = true
		}
	}
	return ix
}

// HostsOf returns those of every cluster's subnets.
func HostsOf(s *ledger.Snapshot) Hosts { return indexOf(s).hosts }

// Of returns the subnet that an address of a cluster's machine lies in, or nil. The cluster's own subnets come before
// those without a cluster.
func Of(s *ledger.Snapshot, cluster string, ip netip.Addr) *musterv1.Subnet {
	ix := indexOf(s)
	for _, owner := range []string{cluster, ""} {
		for _, length := range ix.prefixLengths {
			prefix, _ := ip.Prefix(length) // it is invalid if the length is too long for the family
			if subnet := ix.byNetwork[network{owner, prefix}]; subnet != nil {
				return subnet
			}
		}
	}
	return nil
}
