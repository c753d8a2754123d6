package inventory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type verdict = musterv1.ResolveNodeResponse

// Resolve says which machine a Node is, and why. Having no answer is not an error.
func (inv *Inventory) Resolve(ctx context.Context, caller auth.Caller, req *musterv1.ResolveNodeRequest) (*musterv1.ResolveNodeResponse, error) {
	node, err := readNode(caller, req)
	if err != nil {
		return nil, err
	}
	ix, err := inv.read(ctx)
	if err != nil {
		return nil, err
	}
	if node.providerID == "" {
		return ix.resolveByFacts(node), nil
	}
	v := ix.resolveByProviderID(node)
	v.Corroborated = v.Outcome == musterv1.ResolveNodeResponse_MATCHED && ix.resolveByFacts(node).Instance.GetId() == v.Instance.Id
	return v, nil
}

// nodeFacts is a request in the index's spelling.
type nodeFacts struct {
	caller                    auth.Caller
	cluster, name, providerID string
	uuid                      string // as uuidIdentity gives it
	reportedUUID              string
	ips                       []string
}

func readNode(caller auth.Caller, req *musterv1.ResolveNodeRequest) (nodeFacts, error) {
	cluster, err := caller.Scope(req.Cluster)
	if err != nil {
		return nodeFacts{}, err
	}
	node := nodeFacts{
		caller: caller, cluster: cluster, name: foldName(req.Name), providerID: req.ProviderId,
		uuid: uuidIdentity(req.SystemUuid), reportedUUID: req.SystemUuid,
	}
	var c checker
	if req.Name == "" && req.ProviderId == "" && req.SystemUuid == "" && len(req.NodeIps) == 0 {
		c.Add("name", "is required, unless providerId, systemUuid or nodeIps is given")
	}
	if c.within("nodeIps", len(req.NodeIps), maxAddresses) {
		for i, value := range req.NodeIps {
			node.ips = append(node.ips, c.address(item("nodeIps", i), internalIP, strings.TrimSpace(value)).Address)
		}
	}
	// A kubelet that is named by an IP uses that IP, unless it has a --node-ip. Such a name stays when
	// the address goes to another machine, so it never confirms the move of a Node that has a providerID.
	if ip, isIP := parseIP(node.name); isIP && len(req.NodeIps) == 0 && req.ProviderId == "" {
		node.ips = []string{ip.String()}
	}
	for i := range c.Fields {
		c.Fields[i].Path = strings.TrimSuffix(c.Fields[i].Path, ".address")
	}
	return node, c.Err(refusal.Invalid)
}

func (n nodeFacts) ours(r *record) bool      { return r.live() && r.usableBy(n.cluster) }
func (n nodeFacts) gone(r *record) bool      { return !r.live() && r.usableBy(n.cluster) }
func (n nodeFacts) elsewhere(r *record) bool { return r.live() && !r.usableBy(n.cluster) }

// otherBoard reports whether both know their UUID, and the two differ.
func (n nodeFacts) otherBoard(r *record) bool {
	recorded := uuidIdentity(r.Hardware.GetSystemUuid())
	return n.uuid != "" && recorded != "" && recorded != n.uuid
}

func (ix *index) resolveByProviderID(n nodeFacts) *verdict {
	f, value := byProviderID, n.providerID
	id, own := nodekeys.ParseProviderID(n.providerID)
	if own {
		f, value = byID, fold(id)
	}
	// A retired record without a cluster may be what a live one in another cluster
	// replaced. That is doubt, and must not read as gone.
	goneFromHere := func(r *record) bool { return n.gone(r) && r.Cluster != "" }
	for _, keep := range []filter{n.ours, goneFromHere, n.elsewhere, n.gone} {
		if found := slices.Collect(ix.find(f, value, keep)); len(found) > 0 {
			v := n.conclude(foremost(found), musterv1.ResolveNodeResponse_PROVIDER_ID)
			if v.Outcome != musterv1.ResolveNodeResponse_RETIRED {
				return v
			}
			if heir := ix.first(byName, v.Instance.Name, n.ours); heir != nil {
				v.Warnings = append(v.Warnings, n.heirWarning(heir, own))
			}
			return v
		}
	}
	if own {
		return unmatched("no instance has the id %s; restore the inventory, or register the machine in full with that id", refusal.Quote(id))
	}
	return unmatched("no instance has the providerId %s; to have muster serve this Node, give its record that providerId", refusal.Quote(n.providerID))
}

// resolveByFacts tries the strong evidence, UUID and name, and then the weak.
func (ix *index) resolveByFacts(n nodeFacts) *verdict {
	// Any machine may enrol, so a pending record never stands in an active one's way.
	inService := func(r *record) bool { return n.ours(r) && r.isActive() }
	board := ix.withUUID(n, inService)
	named := board
	if board == nil || board.Name != n.name { // or else no other can have that name
		named = ix.withName(n, inService)
	}
	if named == nil && n.uuid != "" { // but one with both the Node's name and its UUID is no twin's to take
		own := func(r *record) bool {
			return r.usableBy(n.cluster) && uuidIdentity(r.Hardware.GetSystemUuid()) == n.uuid
		}
		if r := ix.withName(n, own); r != nil {
			return n.conclude(r, musterv1.ResolveNodeResponse_SYSTEM_UUID, n.nameEvidence(r))
		}
	}
	if board == nil && named == nil {
		if waiting := ix.withUUID(n, n.ours); waiting != nil {
			return n.conclude(waiting, musterv1.ResolveNodeResponse_SYSTEM_UUID)
		}
		named = ix.withName(n, n.ours)
	}
	switch {
	case board != nil && named != nil && board != named:
		return &verdict{Outcome: musterv1.ResolveNodeResponse_AMBIGUOUS, Reason: fmt.Sprintf(
			"the Node has the system UUID of %s but the name of %s; correct one of those records, or the host name", board.describe(), named.describe())}
	case board != nil && named != nil:
		return n.conclude(board, musterv1.ResolveNodeResponse_SYSTEM_UUID, n.nameEvidence(named))
	case board != nil:
		return n.conclude(board, musterv1.ResolveNodeResponse_SYSTEM_UUID)
	}
	switch goneBoard := ix.withUUID(n, n.gone); {
	case named != nil && (goneBoard == nil || !n.otherBoard(named)):
		return n.conclude(named, n.nameEvidence(named))
	case goneBoard != nil:
		return n.conclude(goneBoard, musterv1.ResolveNodeResponse_SYSTEM_UUID)
	}

	// Strong evidence for a machine that cannot serve outweighs weak evidence for
	// one that can, which may be its namesake or the heir to its address. A name in
	// another cluster is no such evidence: every cluster has a cp-1.
	if r := ix.withName(n, n.gone); r != nil {
		return n.conclude(r, n.nameEvidence(r))
	}
	elsewhere := ix.withUUID(n, n.elsewhere)
	if elsewhere != nil && elsewhere.isActive() {
		return n.conclude(elsewhere, musterv1.ResolveNodeResponse_SYSTEM_UUID)
	}
	if v := n.choose(ix.withShortName(n, inService), musterv1.ResolveNodeResponse_SHORT_NAME); v != nil {
		return v
	}
	if r := foremost(ix.withShortName(n, n.gone)); r != nil {
		return n.conclude(r, musterv1.ResolveNodeResponse_SHORT_NAME)
	}
	if v := n.choose(ix.withIP(n, inService), musterv1.ResolveNodeResponse_NODE_IP); v != nil {
		return v
	}
	if elsewhere != nil {
		return n.conclude(elsewhere, musterv1.ResolveNodeResponse_SYSTEM_UUID)
	}
	if r := ix.withName(n, n.elsewhere); r != nil {
		return n.conclude(r, n.nameEvidence(r))
	}
	if r := foremost(ix.withShortName(n, n.elsewhere)); r != nil {
		return n.conclude(r, musterv1.ResolveNodeResponse_SHORT_NAME)
	}
	return unmatched("no instance matches the Node's name %s, its system UUID or its node IP; register the machine, or give its record that name as an alias",
		refusal.Quote(n.name))
}

// withUUID finds nothing by a UUID that several of the cluster's live machines share.
func (ix *index) withUUID(n nodeFacts, keep filter) *record {
	var best *record
	shared := 0
	for r := range ix.find(byUUID, n.uuid, nil) {
		if n.ours(r) && (r.isActive() || keep(r)) {
			if shared++; shared > 1 {
				return nil
			}
		}
		if keep(r) && (best == nil || precedence(r, best) > 0) {
			best = r
		}
	}
	return best
}

func (ix *index) withName(n nodeFacts, keep filter) *record {
	return foremost(append(ix.collect(byName, n.name, keep), ix.collect(byAlias, n.name, keep)...))
}

// withShortName pairs n1 with n1.example.com in either direction, but never two domains.
func (ix *index) withShortName(n nodeFacts, keep filter) []*record {
	short, dotted := shortName(n.name)
	if !dotted {
		return ix.collect(byShortName, short, keep)
	}
	inNoDomain := func(r *record) bool {
		return keep(r) && !slices.ContainsFunc(r.names(), func(name string) bool { return strings.HasPrefix(name, short+".") })
	}
	return append(ix.collect(byName, short, inNoDomain), ix.collect(byAlias, short, inNoDomain)...)
}

func (ix *index) withIP(n nodeFacts, keep filter) (found []*record) {
	for _, ip := range n.ips {
		holders := ix.collect(byInternalIP, ip, keep)
		if len(holders) == 0 {
			holders = ix.collect(byExternalIP, ip, keep)
		}
		for _, r := range holders {
			if !slices.Contains(found, r) {
				found = append(found, r)
			}
		}
	}
	return found
}

// shortName returns the first label of a dotted name. An IP used as a name has none.
func shortName(name string) (short string, dotted bool) {
	short, _, dotted = strings.Cut(name, ".")
	if !dotted {
		return name, false
	}
	if _, isIP := parseIP(name); isIP {
		return name, false
	}
	return short, true
}

// foremost picks among records that rightly share a value: an active one before
// a pending one, and of the retired the last to go.
func foremost(records []*record) *record {
	if len(records) == 0 {
		return nil
	}
	return slices.MaxFunc(records, precedence)
}

func precedence(a, b *record) int {
	return cmp.Or(cmp.Compare(a.State, b.State), a.RetireTime.AsTime().Compare(b.RetireTime.AsTime()))
}
