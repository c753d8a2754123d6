package address

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/fleet/subnet"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An occupant is anything but a Service that has an address. A pending record is none, since any machine can enrol one.

// describeOccupant names the machine, BMC, Node or gateway that has an address. It is empty if there is none.
func describeOccupant(s *ledger.Snapshot, ip netip.Addr, reader auth.Clusters) string {
	if r := recordAt(s, ip, (*inventory.Record).Active); r != nil {
		return describeMachine(r, ip, reader)
	}
	switch n := nodes.At(s, ip); {
	case n != nil && reader.Has(n.Cluster):
		return "the Node " + n.Name
	case n != nil:
		return "a Node of another cluster"
	case subnet.HostsOf(s).Gateways[ip]:
		return "a subnet's gateway"
	default:
		return ""
	}
}

// isDNSServer is no conflict, because the server may be a Service. But only that Service may have the address.
func isDNSServer(s *ledger.Snapshot, ip netip.Addr) bool { return subnet.HostsOf(s).DNSServers[ip] }

// isOccupied reports whether an address is not to be chosen as a free one. A retired machine may still be
// running, and its retirement may be undone, so its addresses go only to a Service that asks for them.
func isOccupied(s *ledger.Snapshot, ip netip.Addr) bool {
	return describeOccupant(s, ip, nil) != "" || isDNSServer(s, ip) || recordAt(s, ip, (*inventory.Record).Retired) != nil
}

func isOfPendingRecord(s *ledger.Snapshot, ip netip.Addr) bool {
	return recordAt(s, ip, isPending) != nil
}

func isPending(r *inventory.Record) bool { return r.State == record.Pending }

// occupiedInPools returns the addresses in some pools that isOccupied is true of.
func occupiedInPools(s *ledger.Snapshot, some []*pool) sortedIPs {
	var builder netipx.IPSetBuilder
	for _, p := range some {
		builder.AddSet(p.all)
	}
	inPools, _ := builder.IPSet()
	return newSortedIPs(occupiedWithin(s, inPools, record.Active, record.Retired))
}

// occupiedWithin returns the addresses of a set that a Node, a gateway, a DNS server or a record in some states has.
// It may repeat one.
func occupiedWithin(s *ledger.Snapshot, set *netipx.IPSet, states ...musterv1.Instance_State) []netip.Addr {
	hosts := subnet.HostsOf(s)
	found := slices.Concat(recordedWithin(s, set, states), keysWithin(hosts.Gateways, set), keysWithin(hosts.DNSServers, set))
	for _, r := range set.Ranges() {
		found = slices.AppendSeq(found, nodes.IPsWithin(s, r))
	}
	return found
}

func keysWithin(ips map[netip.Addr]bool, set *netipx.IPSet) (found []netip.Addr) {
	for ip := range ips {
		if set.Contains(ip) {
			found = append(found, ip)
		}
	}
	return found
}

// recordedWithin returns the addresses of a set that a record in some states has. The inventory has only IPv6 in order.
// So this looks up each IPv4 address, or reads each record if those are fewer.
func recordedWithin(s *ledger.Snapshot, set *netipx.IPSet, states []musterv1.Instance_State) (found []netip.Addr) {
	records := inventory.IndexOf(s)
	var ipv4 []netipx.IPRange
	for _, r := range set.Ranges() {
		if r.From().Is4() {
			ipv4 = append(ipv4, r)
			continue
		}
		for ip, e := range records.IPv6Within(r) {
			if slices.Contains(states, e.State) {
				found = append(found, ip)
			}
		}
	}
	if sizeOf(ipv4...).Int64() >= int64(records.Len()) {
		return append(found, scanRecords(records, set, states)...)
	}
	counts := func(r *inventory.Record) bool { return slices.Contains(states, r.State) }
	for _, r := range ipv4 {
		for ip := r.From(); r.Contains(ip); ip = ip.Next() {
			if recordAt(s, ip, counts) != nil {
				found = append(found, ip)
			}
		}
	}
	return found
}

func scanRecords(records *inventory.Index, set *netipx.IPSet, states []musterv1.Instance_State) (found []netip.Addr) {
	for e := range records.Unsorted() {
		if !slices.Contains(states, e.State) {
			continue
		}
		for _, ip := range record.IPs(e.Part("addresses", "bmc")) {
			if set.Contains(ip) {
				found = append(found, ip)
			}
		}
	}
	return found
}

// recordAt returns a record, of any cluster, that has an address or whose BMC has it. It returns nil if there is none.
func recordAt(s *ledger.Snapshot, ip netip.Addr, keep func(*inventory.Record) bool) *inventory.Record {
	text := ip.String()
	for _, kind := range record.IPKinds {
		if r := inventory.IndexOf(s).First(kind.Of(text), inventory.All.Where(keep)); r != nil {
			return r
		}
	}
	return nil
}

// describeMachine names the machine, or the BMC, that has an address.
func describeMachine(r *inventory.Record, ip netip.Addr, reader auth.Clusters) string {
	name := "the machine " + r.Name
	if !reader.Shares(r.Cluster) {
		name = "a machine of another cluster"
	}
	isIt := func(a *musterv1.Address) bool { return a.Address == ip.String() }
	if !slices.ContainsFunc(r.Addresses, isIt) {
		return "the BMC of " + name
	}
	return name
}

// Warning names each address of a machine that a Service or a reservation has too. It is nil if there is none.
// Such a record is not refused, because the machine may really have that address.
func Warning(s *ledger.Snapshot, caller auth.Caller, in *musterv1.Instance) *string {
	ix := indexOf(s)
	if ix.byIP.Len() == 0 || in.State == musterv1.Instance_RETIRED {
		return nil
	}
	var taken []string
	for _, ip := range record.IPs(in) {
		if e := ix.at(ip); e != nil && e.state() != released {
			taken = append(taken, fmt.Sprintf("%s also belongs to %s", ip, e.describeOwner(caller.Clusters)))
		}
	}
	if len(taken) == 0 {
		return nil
	}
	return new(strings.Join(taken, "; ") + "; give one of them another address")
}
