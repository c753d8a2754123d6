package nodes

import (
	"encoding/hex"
	"iter"
	"net/netip"
	"strconv"
	"strings"

	"go4.org/netipx"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// usesIP begins the links that lead from an IP to the Nodes that have it, whether or not they have a record.
const usesIP = "uses:"

// usesLink has the IP's size, and then its bytes in hexadecimal. So the links of each family are in numeric order.
func usesLink(ip netip.Addr) string {
	return usesIP + strconv.Itoa(ip.BitLen()) + ":" + hex.EncodeToString(ip.AsSlice())
}

// ipOfLink returns the invalid address for a key that does not begin with a usesLink.
func ipOfLink(key string) netip.Addr {
	link, _, _ := strings.Cut(key, " ")
	rest, isUses := strings.CutPrefix(link, usesIP)
	if !isUses {
		return netip.Addr{}
	}
	_, digits, _ := strings.Cut(rest, ":")
	bytes, _ := hex.DecodeString(digits) // usesLink has written them
	ip, _ := netip.AddrFromSlice(bytes)
	return ip
}

// ipsOf returns a Node's reported IPs, and its name if that is one. The Node may be nil.
func ipsOf(n *musterv1.Node) (ips []netip.Addr) {
	for _, text := range append([]string{n.GetName()}, n.GetNodeIps()...) {
		if ip, isIP := record.ParseIP(text); isIP {
			ips = append(ips, ip)
		}
	}
	return ips
}

// At returns a Node that had an IP when it was last reported, or nil.
func At(s *ledger.Snapshot, ip netip.Addr) *musterv1.Node {
	for n := range withPrefix(reportsOf(s).links, usesLink(ip)+" ", "") {
		return n
	}
	return nil
}

// IPsWithin yields the IPs in a range that Nodes had when they were last reported. It may repeat one.
func IPsWithin(s *ledger.Snapshot, r netipx.IPRange) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		reportsOf(s).links.Ascend(usesLink(r.From()), func(key string, _ *musterv1.Node) bool {
			ip := ipOfLink(key)
			return r.Contains(ip) && yield(ip)
		})
	}
}

// All yields every cluster's Nodes, as they were last reported.
func All(s *ledger.Snapshot) iter.Seq[*musterv1.Node] { return withPrefix(reportsOf(s).nodes, "", "") }

// OfCluster does the same for one cluster.
func OfCluster(s *ledger.Snapshot, cluster string) iter.Seq[*musterv1.Node] {
	return withPrefix(reportsOf(s).nodes, keyOf(cluster, ""), "")
}

// IPsUnder returns the IPs of the Node that is stored under a key of the bucket.
func IPsUnder(s *ledger.Snapshot, key string) []netip.Addr {
	n, _ := reportsOf(s).nodes.Get(key)
	return ipsOf(n)
}
