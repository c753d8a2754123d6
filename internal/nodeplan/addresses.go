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

	// nodeIPSettings is for those who never passed --node-ip themselves, and so cannot find it.
	nodeIPSettings = "k3s, RKE2 and Talos pass --node-ip by themselves, and k0s does for dual stack: " +
		"set node-ip on k3s and RKE2, machine.kubelet.nodeIP.validSubnets on Talos, or --node-ip in --kubelet-extra-args on k0s"
)

var addressOrder = []v1.NodeAddressType{v1.NodeInternalIP, v1.NodeExternalIP, v1.NodeInternalDNS, v1.NodeExternalDNS, v1.NodeHostName}

// nodeIPs returns the kubelet's --node-ip: none, one, or one of each family.
func nodeIPs(node *v1.Node) (ips []netip.Addr, _ *Notice) {
	text, given := node.Annotations[nodeIPAnnotation]
	if !given {
		return nil, nil
	}
	for part := range strings.SplitSeq(text, ",") {
		ip, err := netip.ParseAddr(part)
		ip = ip.Unmap()
		if err != nil || ip.Zone() != "" || !ip.IsGlobalUnicast() && !ip.IsLoopback() && !ip.IsLinkLocalUnicast() ||
			slices.ContainsFunc(ips, func(other netip.Addr) bool { return other.Is4() == ip.Is4() }) {
			return nil, nodeIPMismatch("the kubelet's --node-ip, %s, is not one address or one of each family; correct it", refusal.Quote(text))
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

// setAddresses gives a Node its addresses, or leaves them as they are and says why.
func (p *Planner) setAddresses(node *v1.Node, in *musterv1.Instance, last note, next *note) *Notice {
	next.Addresses = last.Addresses
	want, problem := p.addresses(node, in)
	if problem != nil {
		return problem
	}
	var kinds []string
	for _, a := range want {
		kinds = append(kinds, addressKind(a))
	}
	if !slices.ContainsFunc(want, isIP) && Uninitialized(node) {
		return p.noAddress(in)
	}
	for _, a := range node.Status.Addresses {
		if kind := addressKind(a); !slices.Contains(kinds, kind) && !slices.Contains(last.Addresses, kind) {
			want = append(want, a)
		}
	}
	if !slices.ContainsFunc(want, isIP) && slices.ContainsFunc(node.Status.Addresses, isIP) {
		return p.noAddress(in) // the API server could no longer reach the kubelet
	}
	if _, chosen := node.Annotations[nodeIPAnnotation]; !chosen {
		slices.SortStableFunc(want, p.byFamily) // an address that was kept may be the primary one
	}
	slices.SortStableFunc(want, byType)
	if have := slices.SortedStableFunc(slices.Values(node.Status.Addresses), byType); !slices.Equal(have, want) {
		node.Status.Addresses = want // only the order within a type means anything
	}
	slices.Sort(kinds)
	next.Addresses = slices.Compact(kinds)
	return nil
}

func byType(a, b v1.NodeAddress) int {
	return cmp.Compare(slices.Index(addressOrder, a.Type), slices.Index(addressOrder, b.Type))
}

func (p *Planner) noAddress(in *musterv1.Instance) *Notice {
	return &Notice{ReasonNoAddress, fmt.Sprintf("%s has no %s address, and the kubelet has no --node-ip; run: muster set %s --ip ADDRESS",
		in.Name, strings.Join(p.IPFamilies, " or "), in.Name)}
}

// addresses returns what the record and --node-ip call for. As upstream has it,
// the kubelet's choice comes first, and displaces the other addresses of its type.
func (p *Planner) addresses(node *v1.Node, in *musterv1.Instance) ([]v1.NodeAddress, *Notice) {
	ips, problem := nodeIPs(node)
	if problem != nil {
		return nil, problem
	}
	var chosen []v1.NodeAddress
	var recordedIPs []string
	recorded := recordedAddresses(in)
	for _, a := range recorded {
		if isIP(a) {
			recordedIPs = append(recordedIPs, a.Address)
		}
	}

	for _, ip := range ips {
		if slices.Contains(recordedIPs, ip.String()) {
			chosen = append(chosen, slices.DeleteFunc(slices.Clone(recorded), func(a v1.NodeAddress) bool { return !isIP(a) || a.Address != ip.String() })...)
		} else if len(recordedIPs) == 0 || slices.ContainsFunc(p.trusted, func(cidr netip.Prefix) bool { return cidr.Contains(ip) }) {
			chosen = append(chosen, v1.NodeAddress{Type: v1.NodeInternalIP, Address: ip.String()})
		} else {
			return nil, nodeIPMismatch("the kubelet's --node-ip is %s, but %s has %s; correct one of them, or add that network to trustedNodeCIDRs",
				ip, in.Name, strings.Join(recordedIPs, ", "))
		}
	}

	rest := slices.DeleteFunc(recorded, func(a v1.NodeAddress) bool {
		return isIP(a) && !slices.Contains(p.IPFamilies, family(a)) || slices.ContainsFunc(chosen, func(c v1.NodeAddress) bool { return c.Type == a.Type })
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

// byFamily puts the first of ipFamilies before all else.
func (p *Planner) byFamily(a, b v1.NodeAddress) int {
	first := p.IPFamilies[:1]
	return cmp.Compare(slices.Index(first, family(b)), slices.Index(first, family(a)))
}
