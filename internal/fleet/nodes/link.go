package nodes

import (
	"slices"
	"strconv"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/match"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A shim names the record of each Node that it serves. A Node that waits, is frozen or has another provider runs on a
// machine too, and that machine must not be shown as having no Node. So the daemon matches such a Node itself, at the
// time of reading, because records change while the report does not.
//
// A link is a value that a Node and a record may share. It leads from a record to the few Nodes that are worth matching.

func reportedLink(id string) string { return "reported:" + record.Fold(id) }

// factLink quotes the value, so that no link begins with another link and a space.
func factLink(kind, value string) string { return kind + ":" + strconv.Quote(value) }

// appendCommonLinks adds the links that Nodes and records make in the same way.
func appendCommonLinks(links []string, providerID, systemUUID string, ips []string) []string {
	if id, ours := nodekeys.ParseProviderID(providerID); ours {
		links = append(links, factLink("id", record.Fold(id)))
	} else if providerID != "" {
		links = append(links, factLink("providerID", providerID))
	}
	if key := smbios.UUIDKey(systemUUID); key != "" {
		links = append(links, factLink("uuid", key))
	}
	for _, text := range ips {
		if ip, isIP := record.ParseIP(text); isIP {
			links = append(links, factLink("ip", ip.String()))
		}
	}
	return links
}

func linksOfNode(n *musterv1.Node) (links []string) {
	for _, ip := range ipsOf(n) {
		links = append(links, usesLink(ip))
	}
	if n.InstanceId != "" {
		return appendCommonLinks(append(links, reportedLink(n.InstanceId)), "", n.SystemUuid, nil)
	}
	links = append(links, factLink("name", n.Name))
	if short, dotted := record.ShortName(n.Name); dotted {
		links = append(links, factLink("shortName", short))
	}
	return appendCommonLinks(links, n.ProviderId, n.SystemUuid, append([]string{n.Name}, n.NodeIps...))
}

func factLinksOfRecord(in *musterv1.Instance) []string {
	links := []string{factLink("id", record.Fold(in.Id))}
	for _, name := range record.Names(in) {
		if short, dotted := record.ShortName(name); dotted {
			links = append(links, factLink("name", name), factLink("name", short))
		} else {
			links = append(links, factLink("name", name), factLink("shortName", name))
		}
	}
	var ips []string
	for _, a := range in.Addresses {
		ips = append(ips, a.Address)
	}
	return appendCommonLinks(links, in.ProviderId, in.Hardware.GetSystemUuid(), ips)
}

// NodesOf returns a machine's Nodes as they were last reported, whoever the view's caller is. Usually there is one.
func (v *View) NodesOf(in *musterv1.Instance) []*musterv1.Node {
	return v.nodesOf(in.Id, in.Cluster, func() *musterv1.Instance { return in })
}

// NodesOfEntry is NodesOf for a record that is not decoded.
func (v *View) NodesOfEntry(e *inventory.Entry) []*musterv1.Node {
	return v.nodesOf(e.ID, e.Cluster, func() *musterv1.Instance { return e.Record().Instance })
}

// nodesOf asks for the whole record only if some Node has to be matched by its facts.
func (v *View) nodesOf(id, cluster string, whole func() *musterv1.Instance) []*musterv1.Node {
	if v.reports.nodes.Len() == 0 {
		return nil
	}
	if found := v.nodesThatMayUse(id, cluster, whole); len(found) > 0 || cluster == "" {
		return found
	}
	// The record may have been given another cluster by mistake. Its Node then runs on where it was, frozen.
	return inventory.Few(withPrefix(v.reports.links, factLink("id", record.Fold(id))+" ", ""))
}

// nodesThatMayUse returns a machine's Nodes in the clusters that may use its record.
func (v *View) nodesThatMayUse(id, cluster string, whole func() *musterv1.Instance) []*musterv1.Node {
	suffix := " "
	if cluster != "" {
		suffix += keyOf(cluster, "")
	}
	found := slices.Collect(withPrefix(v.reports.links, reportedLink(id)+suffix, ""))
	if !v.mayMatchByFacts(id) {
		return found
	}
	for _, link := range factLinksOfRecord(whole()) {
		// A value that many Nodes share identifies none of them, so a few are enough.
		for _, n := range inventory.Few(withPrefix(v.reports.links, link+suffix, "")) {
			if !slices.Contains(found, n) && v.machineOf(n).GetId() == id {
				found = append(found, n)
			}
		}
	}
	return found
}

// mayMatchByFacts is false if no Node without an id is this machine. To know that, it matches them all, which pays only
// once the view has been asked about as many machines.
func (v *View) mayMatchByFacts(id string) bool {
	count := v.reports.withoutID.Len()
	return count > 0 && (int(v.asked.Add(1)) <= count || v.matchedByFacts()[id])
}

// matchAllByFacts returns the ids of the machines of the Nodes whose reports name none.
func (v *View) matchAllByFacts() map[string]bool {
	ids := map[string]bool{}
	for _, n := range v.reports.withoutID.Scan {
		ids[v.machineOf(n).GetId()] = true
	}
	return ids
}

func (v *View) machineOf(n *musterv1.Node) *musterv1.Instance {
	if r := v.MachineOf(n); r != nil {
		return r.Instance
	}
	return nil
}

// MachineOf returns a Node's record, or nil.
func (v *View) MachineOf(n *musterv1.Node) *inventory.Record { return v.entryOf(n).Record() }

func (v *View) entryOf(n *musterv1.Node) *inventory.Entry {
	if n.InstanceId != "" {
		return v.records.EntryWithID(n.InstanceId, n.Cluster)
	}
	// A providerID that no record has says nothing about the machine, so the other facts are tried next.
	for _, providerID := range slices.Compact([]string{n.ProviderId, ""}) {
		verdict, err := match.Resolve(v.records, auth.Caller{}, &musterv1.ResolveNodeRequest{
			Cluster: n.Cluster, Name: n.Name, ProviderId: providerID, SystemUuid: n.SystemUuid, NodeIps: n.NodeIps,
		})
		if err == nil && verdict.Instance != nil {
			return v.records.EntryWithID(verdict.Instance.Id, n.Cluster)
		}
	}
	return nil
}
