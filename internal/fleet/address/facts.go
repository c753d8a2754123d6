package address

import (
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/iprange"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// maxWord is the length of the longest port, UID or selector's digest.
const maxWord = 64

// facts is what a shim says of one Service, with the addresses parsed.
type facts struct {
	user
	*musterv1.ServiceFacts

	current     []netip.Addr
	hasHostname bool // its status has an entry that is not an IP
	requested   []netip.Addr
	unreadable  []string // the requested addresses that are not IPs
}

// readFacts refuses only what a shim would never send. A user's mistake is the outcome of one Service, and no error.
func readFacts(path, cluster, clusterUID string, given *musterv1.ServiceFacts) (*facts, error) {
	var bad refusal.Fields
	checkServiceName(&bad, path+".service", given.GetService())
	if err := bad.Err(refusal.Invalid); err != nil {
		return nil, err
	}
	if given.Gone {
		given = &musterv1.ServiceFacts{Service: given.Service, Gone: true}
	}
	checkFamilies(&bad, path+".families", given)
	isLong := func(text string) bool { return len(text) > maxWord }
	if slices.ContainsFunc(given.Ports, isLong) || isLong(given.LocalSelector) {
		bad.Add(path, "a port or the localSelector is over the limit of %d bytes", maxWord)
	}

	f := &facts{user: user{cluster, clusterUID, given.Service}, ServiceFacts: given}
	var hostnames []string
	f.current, hostnames = parseIPs(given.Current)
	f.hasHostname = len(hostnames) > 0
	f.requested, f.unreadable = parseIPs(given.Requested)
	return f, bad.Err(refusal.Invalid)
}

func checkServiceName(bad *refusal.Fields, path, service string) {
	namespace, name, _ := strings.Cut(service, "/")
	if len(content.IsDNS1123Label(namespace)) > 0 || len(content.IsDNS1123Label(name)) > 0 {
		bad.Add(path, "%s is not valid; write NAMESPACE/NAME, in lower case", refusal.Quote(service))
	}
}

func checkFamilies(bad *refusal.Fields, path string, given *musterv1.ServiceFacts) {
	isUnknown := func(family musterv1.IPFamily) bool { return !slices.Contains(families, family) }
	switch list := given.Families; {
	case given.Gone || given.Unmanaged:
	case len(list) == 0 || len(list) > 2 || slices.ContainsFunc(list, isUnknown) || len(list) == 2 && list[0] == list[1]:
		bad.Add(path, "must be IPV4, IPV6, or both")
	}
}

// parseIPs returns the different addresses among some texts, and the texts that are not addresses.
func parseIPs(texts []string) (ips []netip.Addr, others []string) {
	for _, text := range texts[:min(len(texts), wire.MaxServiceAddresses)] {
		ip, ok := iprange.ParseIP(text)
		if !ok {
			others = append(others, text)
		} else if !slices.Contains(ips, ip) {
			ips = append(ips, ip)
		}
	}
	return ips, others
}

// ofFamily returns those of some addresses that have a family.
func ofFamily(ips []netip.Addr, family musterv1.IPFamily) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(ips), func(ip netip.Addr) bool { return familyOf(ip) != family })
}

func texts(ips []netip.Addr) (all []string) {
	for _, ip := range ips {
		all = append(all, ip.String())
	}
	return all
}

// hasUnreadStatus reports whether the status has more entries than current has.
func (f *facts) hasUnreadStatus() bool { return len(f.Current) > wire.MaxServiceAddresses }

// useOf returns the Service's use of an address as it is to be stored. The stored one may be nil.
func (f *facts) useOf(ip netip.Addr, old *stored.Use) *stored.Use {
	use := new(stored.Use)
	if old != nil {
		use = proto.CloneOf(old)
	}
	use.Cluster, use.ClusterUid, use.Service = f.cluster, f.clusterUID, f.service
	use.FamilyWasWanted = use.FamilyWasWanted || slices.Contains(f.Families, familyOf(ip))
	use.Doubted = use.Doubted && !slices.Contains(f.current, ip)
	use.Requested, use.Ports, use.LocalSelector = false, nil, ""
	use.TooManyPorts = slices.Contains(f.requested, ip) && len(f.Ports) > wire.MaxSharedPorts
	if slices.Contains(f.requested, ip) && !use.TooManyPorts {
		use.Requested, use.Ports, use.LocalSelector = true, f.Ports, f.LocalSelector
	}
	return use
}

// clusterOf returns the cluster for which a shim calls.
func clusterOf(caller auth.Caller, requested string) (string, error) {
	if caller.Grants.Have(auth.CCM) && !caller.IsConfined() {
		return "", refusal.New(refusal.Forbidden, "%s is not confined to a cluster, so it gets no addresses; "+
			"make one with muster token create NAME --role ccm --cluster CLUSTER", caller.Describe())
	}
	return requireCluster(caller, requested)
}

func requireCluster(caller auth.Caller, requested string) (string, error) {
	cluster, err := caller.Scope(requested)
	if err != nil {
		return "", err
	}
	var c record.Checker
	if c.Word("cluster", cluster) == "" {
		c.Add("cluster", "is required")
	}
	return cluster, c.Err(refusal.Invalid)
}
