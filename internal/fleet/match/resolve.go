package match

import (
	"cmp"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Resolve says which machine a Node is, and why. Having no answer is not an error.
func Resolve(ix *inventory.Index, caller auth.Caller, req *musterv1.ResolveNodeRequest) (*musterv1.ResolveNodeResponse, error) {
	n, err := readNode(ix, caller, req)
	if err != nil {
		return nil, err
	}
	if req.ProviderId == "" {
		return n.byFacts(), nil
	}
	v := n.byProviderID(req.ProviderId)
	v.Corroborated = v.Outcome == musterv1.ResolveNodeResponse_MATCHED && n.byFacts().Instance.GetId() == v.Instance.Id
	return v, nil
}

// A node is the search for one Node's machine.
type node struct {
	search
	caller auth.Caller

	usable    inventory.Selection // by the Node's cluster, in any state
	ours      inventory.Selection // usable and live
	inService inventory.Selection // usable and active
	gone      inventory.Selection // usable and retired
	elsewhere inventory.Selection // live in another cluster
}

func readNode(ix *inventory.Index, caller auth.Caller, req *musterv1.ResolveNodeRequest) (*node, error) {
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return nil, err
	}
	facts := &musterv1.Instance{
		Name: record.FoldName(req.Name), Cluster: cluster, Hardware: &musterv1.Hardware{SystemUuid: req.SystemUuid},
	}
	var c record.Checker
	if req.Name == "" && req.ProviderId == "" && req.SystemUuid == "" && len(req.NodeIps) == 0 {
		c.Add("name", "is required, unless providerId, systemUuid or nodeIps is given")
	}
	if c.Within("nodeIps", len(req.NodeIps), record.MaxAddresses) {
		for i, value := range req.NodeIps {
			ip := c.Address(record.Item("nodeIps", i), record.InternalIP, strings.TrimSpace(value))
			facts.Addresses = append(facts.Addresses, ip)
		}
	}
	// A kubelet that is named by an IP uses that IP, unless it has a --node-ip. Such a name stays when
	// the address goes to another machine, so it never confirms the move of a Node that has a providerID.
	if ip, isIP := record.ParseIP(facts.Name); isIP && len(req.NodeIps) == 0 && req.ProviderId == "" {
		facts.Addresses = []*musterv1.Address{{Type: record.InternalIP, Address: ip.String()}}
	}
	for i := range c.Fields {
		c.Fields[i].Path = strings.TrimSuffix(c.Fields[i].Path, ".address")
	}

	usable := inventory.UsableBy(cluster)
	n := &node{
		caller:    caller,
		usable:    usable,
		ours:      usable.Where((*inventory.Record).Live),
		inService: usable.Where((*inventory.Record).Active),
		gone:      usable.Where((*inventory.Record).Retired),
		elsewhere: live.Where(func(r *inventory.Record) bool { return !r.UsableBy(cluster) }),
	}
	// Any machine may enrol, so a pending record never takes a UUID away from an active one.
	n.search = newSearch(ix, facts, n.inService)
	return n, c.Err(refusal.Invalid)
}

func (n *node) byProviderID(providerID string) *verdict {
	wanted := record.ByProviderID.Of(providerID)
	id, ownScheme := nodekeys.ParseProviderID(providerID)
	if ownScheme {
		wanted = record.ByID.Of(record.Fold(id))
	}
	// A retired record without a cluster may have been replaced by a live one in another cluster.
	// The shim must not delete a Node because of it, so it comes last.
	goneFromHere := n.gone.Where(func(r *inventory.Record) bool { return r.Cluster != "" })
	for _, among := range []inventory.Selection{n.ours, goneFromHere, n.elsewhere, n.gone} {
		c := preferActive(n.gather(among, wanted))
		if c == nil {
			continue
		}
		v := n.conclude(c)
		if v.Outcome == musterv1.ResolveNodeResponse_RETIRED {
			v.Warnings = n.warnOfReusedName(c.Name, ownScheme)
		}
		return v
	}
	if ownScheme {
		return unmatched("no machine has the id %s; restore the inventory, or register the machine in full with that id",
			refusal.Quote(id))
	}
	return unmatched("no machine has the providerId %s; to have muster serve this Node, give its record that providerId",
		refusal.Quote(providerID))
}

// byFacts is the policy for a Node without a providerID. The first step that has a verdict decides.
func (n *node) byFacts() *verdict {
	for _, step := range []func(*node) *verdict{
		(*node).byUUIDAndName,
		(*node).byRetiredOrMovedRecord,
		(*node).byShortNameOrIP,
		(*node).asMachineOfAnotherCluster,
	} {
		if v := step(n); v != nil {
			return v
		}
	}
	return unmatched("no machine matches the Node's name %s, its system UUID or its node IP; "+
		"register the machine, or give its record that name as an alias", refusal.Quote(n.facts.Name))
}

// byUUIDAndName tries the strong evidence on the cluster's own machines.
func (n *node) byUUIDAndName() *verdict {
	board, named := n.withUUID(n.inService), n.withName(n.inService)
	if named == nil {
		// A pending or retired record with both the Node's name and its UUID is this
		// machine, even if an active record has the same UUID.
		own := preferActive(where(n.named(n.usable, n.facts.Name), func(c *candidate) bool { return c.agrees.uuid }))
		if own != nil {
			return n.conclude(own, record.ByUUID, own.by)
		}
	}
	if board == nil && named == nil {
		withPending := *n
		withPending.uniqueAmong = n.ours
		if pending := withPending.withUUID(n.ours); pending != nil {
			return n.conclude(pending)
		}
		named = n.withName(n.ours)
	}
	switch {
	case board != nil && named != nil && board.Record != named.Record:
		return ambiguous("the Node has the system UUID of %s but the name of %s; correct one of those records, or the host name",
			board.Describe(), named.Describe())
	case board != nil && named != nil:
		return n.conclude(board, record.ByUUID, named.by)
	case board != nil:
		return n.conclude(board)
	case named != nil && named.conflicts.uuid && n.withUUID(n.gone) != nil:
		return nil // this is a retired machine, whose name has gone to its successor
	default:
		return n.conclude(named)
	}
}

// byRetiredOrMovedRecord comes before the weak evidence for an active machine, which may
// only have a similar name or have inherited the address. A name in another cluster does not
// count here, because every cluster has a cp-1.
func (n *node) byRetiredOrMovedRecord() *verdict {
	activeElsewhere := n.elsewhere.Where((*inventory.Record).Active)
	return n.conclude(cmp.Or(n.withUUID(n.gone), n.withName(n.gone), n.withUUID(activeElsewhere)))
}

// byShortNameOrIP tries the weak evidence.
func (n *node) byShortNameOrIP() *verdict {
	return cmp.Or(
		n.concludeIfUnique(inventory.Few(n.withShortName(n.inService))),
		n.conclude(preferActive(n.withShortName(n.gone))),
		n.concludeIfUnique(n.withIP(n.inService)),
	)
}

// asMachineOfAnotherCluster only finds a better explanation than "no match".
func (n *node) asMachineOfAnotherCluster() *verdict {
	return n.conclude(cmp.Or(n.withUUID(n.elsewhere), n.withName(n.elsewhere), preferActive(n.withShortName(n.elsewhere))))
}

func (n *node) withUUID(among inventory.Selection) *candidate {
	c := preferActive(n.gather(among, n.hardware...)) // the UUID is all that a Node tells of its hardware
	if c == nil || c.shared() {
		return nil
	}
	return c
}

func (n *node) withName(among inventory.Selection) *candidate {
	return preferActive(n.named(among, n.facts.Name))
}

// withIP returns the records that have one of the Node's IPs. An ExternalIP counts only if it is no record's InternalIP.
func (n *node) withIP(among inventory.Selection) (found []*candidate) {
	for _, ip := range n.facts.Addresses {
		holders := inventory.Few(n.gather(among, record.ByInternalIP.Of(ip.Address)))
		if len(holders) == 0 {
			holders = inventory.Few(n.gather(among, record.ByExternalIP.Of(ip.Address)))
		}
		for _, c := range holders {
			if !slices.ContainsFunc(found, func(other *candidate) bool { return other.Record == c.Record }) {
				found = append(found, c)
			}
		}
	}
	return found
}
