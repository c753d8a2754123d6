package nodeplan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	ipv4 = "IPv4"
	ipv6 = "IPv6"

	// nodeIPAnnotation is where a kubelet puts its --node-ip.
	nodeIPAnnotation = "alpha.kubernetes.io/provided-node-ip"

	// nodeIPSettings helps users who never passed --node-ip themselves, and so cannot find where it is set.
	nodeIPSettings = "k3s, RKE2 and Talos pass --node-ip by themselves, and k0s does for dual stack: " +
		"set node-ip on k3s and RKE2, machine.kubelet.nodeIP.validSubnets on Talos, " +
		"or --node-ip in --kubelet-extra-args on k0s"
)

var addressOrder = []v1.NodeAddressType{
	v1.NodeInternalIP, v1.NodeExternalIP, v1.NodeInternalDNS, v1.NodeExternalDNS, v1.NodeHostName,
}

func hasNodeIP(node *v1.Node) bool { return hasKey(node.Annotations, nodeIPAnnotation) }

// nodeIPs returns the kubelet's --node-ip: none, one, or one of each family.
func nodeIPs(node *v1.Node) (ips []netip.Addr, _ *Notice) {
	text, given := node.Annotations[nodeIPAnnotation]
	if !given {
		return nil, nil
	}
	for part := range strings.SplitSeq(text, ",") {
		ip, err := netip.ParseAddr(part)
		ip = ip.Unmap()
		usable := err == nil && ip.Zone() == "" && (ip.IsGlobalUnicast() || ip.IsLoopback() || ip.IsLinkLocalUnicast())
		if !usable || slices.ContainsFunc(ips, func(other netip.Addr) bool { return other.Is4() == ip.Is4() }) {
			return nil, nodeIPMismatch("the kubelet's --node-ip, %s, is not one address or one of each family; correct it",
				refusal.Quote(text))
		}
		ips = append(ips, ip)
	}
	return ips, nil
}

func nodeIPMismatch(format string, args ...any) *Notice {
	return &Notice{ReasonNodeIPMismatch, fmt.Sprintf(format, args...) + ". " + nodeIPSettings}
}

// family returns "" for an address that is a name.
func family(a v1.NodeAddress) string {
	switch {
	case a.Type != v1.NodeInternalIP && a.Type != v1.NodeExternalIP:
		return ""
	case strings.Contains(a.Address, ":"):
		return ipv6
	default:
		return ipv4
	}
}

func isIP(a v1.NodeAddress) bool { return family(a) != "" }

// addressKind is the unit in which muster owns addresses, such as InternalIP/IPv6.
// It replaces those of a kind that the record has, and leaves other kinds alone.
func addressKind(a v1.NodeAddress) string {
	return strings.TrimSuffix(string(a.Type)+"/"+family(a), "/")
}

// setAddresses gives a Node its addresses, and returns the kinds that muster now owns.
// If it returns a problem, it has left the addresses as they are.
func (p *Planner) setAddresses(node *v1.Node, in *musterv1.Instance, owned []string) (nowOwned []string, _ *Notice) {
	want, problem := p.wantedAddresses(node, in)
	if problem != nil {
		return owned, problem
	}
	if !slices.ContainsFunc(want, isIP) && Uninitialized(node) {
		return owned, p.noAddress(in)
	}
	for _, a := range want {
		nowOwned = append(nowOwned, addressKind(a))
	}
	for _, a := range node.Status.Addresses {
		if kind := addressKind(a); !slices.Contains(nowOwned, kind) && !slices.Contains(owned, kind) {
			want = append(want, a)
		}
	}
	if !slices.ContainsFunc(want, isIP) && slices.ContainsFunc(node.Status.Addresses, isIP) {
		return owned, p.noAddress(in) // the API server could no longer reach the kubelet
	}
	if !hasNodeIP(node) {
		slices.SortStableFunc(want, p.byFamily) // an address that was kept may be the primary one
	}
	// Only the order within a type matters, so a Node whose types are in another order is not rewritten.
	slices.SortStableFunc(want, byType)
	have := slices.SortedStableFunc(slices.Values(node.Status.Addresses), byType)
	if !slices.Equal(have, want) {
		node.Status.Addresses = want
	}
	return distinct(nowOwned), nil
}

func byType(a, b v1.NodeAddress) int {
	return cmp.Compare(slices.Index(addressOrder, a.Type), slices.Index(addressOrder, b.Type))
}

func (p *Planner) noAddress(in *musterv1.Instance) *Notice {
	return new(Noticef(ReasonNoAddress,
		"%s has no %s address, and the kubelet has no --node-ip; run: muster set %s --ip ADDRESS",
		in.Name, strings.Join(p.IPFamilies, " or "), in.Name))
}

// wantedAddresses returns the addresses that the record and --node-ip call for. As with every cloud provider,
// --node-ip comes first, and replaces the other addresses of its type.
func (p *Planner) wantedAddresses(node *v1.Node, in *musterv1.Instance) ([]v1.NodeAddress, *Notice) {
	ips, problem := nodeIPs(node)
	if problem != nil {
		return nil, problem
	}
	var chosen []v1.NodeAddress
	recorded := recordedIPs(in)
	for _, ip := range ips {
		same := slices.DeleteFunc(slices.Clone(recorded), func(a v1.NodeAddress) bool { return a.Address != ip.String() })
		trusted := slices.ContainsFunc(p.trusted, func(cidr netip.Prefix) bool { return cidr.Contains(ip) })
		switch {
		case len(same) > 0:
			chosen = append(chosen, same...)
		case len(recorded) == 0 || trusted:
			chosen = append(chosen, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip.String()})
		default:
			return nil, nodeIPMismatch("the kubelet's --node-ip is %s, but %s has %s; "+
				"correct one of them, or add that network to trustedNodeCIDRs",
				ip, in.Name, join(recorded, ", ", func(a v1.NodeAddress) string { return a.Address }))
		}
	}

	rest := slices.DeleteFunc(recordedAddresses(in), func(a v1.NodeAddress) bool {
		replaced := slices.ContainsFunc(chosen, func(c v1.NodeAddress) bool { return c.Type == a.Type })
		return replaced || isIP(a) && !slices.Contains(p.IPFamilies, family(a))
	})
	slices.SortStableFunc(rest, p.byFamily)
	return append(chosen, rest...), nil
}

func recordedAddresses(in *musterv1.Instance) (all []v1.NodeAddress) {
	for _, a := range in.Addresses {
		all = append(all, v1.NodeAddress{Type: v1.NodeAddressType(a.Type), Address: a.Address})
	}
	return all
}

func recordedIPs(in *musterv1.Instance) []v1.NodeAddress {
	return slices.DeleteFunc(recordedAddresses(in), func(a v1.NodeAddress) bool { return !isIP(a) })
}

// byFamily sorts the addresses of the first family in ipFamilies before all others.
func (p *Planner) byFamily(a, b v1.NodeAddress) int {
	first := p.IPFamilies[:1]
	return cmp.Compare(slices.Index(first, family(b)), slices.Index(first, family(a)))
}
