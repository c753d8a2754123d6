package nodes

import (
	"iter"
	"net/netip"

	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// usesIP begins the links that lead from an IP to the Nodes that have it, whether or not they have a record.
const usesIP = "uses:"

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
	for n := range withPrefix(reportsOf(s).links, usesIP+ip.String()+" ", "") {
		return n
	}
	return nil
}

// IPs yields the IPs of every Node. It may repeat one.
func IPs(s *ledger.Snapshot) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		for n := range withPrefix(reportsOf(s).links, usesIP, "") {
			for _, ip := range ipsOf(n) {
				if !yield(ip) {
					return
				}
			}
		}
	}
}

// All yields every cluster's Nodes, as they were last reported.
func All(s *ledger.Snapshot) iter.Seq[*musterv1.Node] {
	return func(yield func(*musterv1.Node) bool) {
		reportsOf(s).nodes.Scan(func(_ string, n *musterv1.Node) bool { return yield(n) })
	}
}

// IPsUnder returns the IPs of the Node that is stored under a key of the bucket.
func IPsUnder(s *ledger.Snapshot, key string) []netip.Addr {
	n, _ := reportsOf(s).nodes.Get(key)
	return ipsOf(n)
}
