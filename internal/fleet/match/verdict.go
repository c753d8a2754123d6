package match

import (
	"fmt"
	"strings"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/text/smbios"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type verdict = musterv1.ResolveNodeResponse

// nodeEvidence says how the API and its messages name each kind of identifier.
var nodeEvidence = map[record.Kind]struct {
	code  musterv1.ResolveNodeResponse_Evidence
	words string
}{
	record.ByID:         {musterv1.ResolveNodeResponse_PROVIDER_ID, "providerID"},
	record.ByProviderID: {musterv1.ResolveNodeResponse_PROVIDER_ID, "providerID"},
	record.ByUUID:       {musterv1.ResolveNodeResponse_SYSTEM_UUID, "system UUID"},
	record.ByName:       {musterv1.ResolveNodeResponse_NAME, "name"},
	record.ByAlias:      {musterv1.ResolveNodeResponse_ALIAS, "alias"},
	record.ByShortName:  {musterv1.ResolveNodeResponse_SHORT_NAME, "short name"},
	record.ByInternalIP: {musterv1.ResolveNodeResponse_NODE_IP, "node IP"},
	record.ByExternalIP: {musterv1.ResolveNodeResponse_NODE_IP, "node IP"},
}

// conclude gives the verdict that the Node is a candidate, or nil if the candidate is nil.
// The evidence defaults to what found the candidate.
func (n *node) conclude(c *candidate, evidence ...record.Kind) *verdict {
	if c == nil {
		return nil
	}
	if len(evidence) == 0 {
		evidence = []record.Kind{c.by}
	}
	v := &verdict{Instance: c.Instance}
	var words []string
	for _, kind := range evidence {
		v.Evidence, words = append(v.Evidence, nodeEvidence[kind].code), append(words, nodeEvidence[kind].words)
	}
	v.Reason = "matches " + c.DescribeTo(n.caller) + " by " + strings.Join(words, " and ")
	switch {
	case !n.usable.Has(c.Record):
		v.Outcome, v.Instance = musterv1.ResolveNodeResponse_OTHER_CLUSTER, nil
		v.Reason += n.adviseOnCluster(c)
	case c.Retired():
		v.Outcome = musterv1.ResolveNodeResponse_RETIRED
		v.Reason += ", which is retired; reinstate it if the machine is to serve again"
	case !c.Active():
		v.Outcome = musterv1.ResolveNodeResponse_PENDING
		v.Reason += ", which is pending; approve it"
	default:
		v.Outcome = musterv1.ResolveNodeResponse_MATCHED
		if c.conflicts.uuid {
			reported, _ := smbios.FormatUUID(n.facts.Hardware.SystemUuid)
			v.Warnings = []string{fmt.Sprintf(
				"the Node's system UUID is %s, but %s records %s; if the board was replaced, update the record",
				reported, c.Name, c.Hardware.SystemUuid)}
		}
	}
	return v
}

func (n *node) adviseOnCluster(c *candidate) string {
	recorded, here := c.Cluster, n.facts.Cluster
	switch {
	case !n.caller.Sees(recorded): // the record's name is not the caller's to know
		return "; if it has moved away, delete this Node; " +
			"if it belongs here, run with the name of its record: muster move NAME --to " + here
	case here == "":
		return fmt.Sprintf(", but that machine is in cluster %q; "+
			"name that cluster, with --cluster, in the cloud-config or as the chart's config.cluster", recorded)
	default:
		return fmt.Sprintf(", but that machine is in cluster %q, not %q; if it has moved away, delete this Node; "+
			"if it belongs here, correct the shim's cluster, or run: muster move %s --to %s", recorded, here, c.Name, here)
	}
}

// concludeIfUnique gives the verdict on weak evidence, which counts only if it points
// to one record and the UUID does not contradict it. It returns nil if there is no candidate.
func (n *node) concludeIfUnique(found []*candidate) *verdict {
	if len(found) == 0 {
		return nil
	}
	words := nodeEvidence[found[0].by].words
	switch {
	case len(found) > 1:
		return ambiguous("the Node's %s fits several machines: %s; give the right one the Node's name as an alias",
			words, inventory.Enumerate(found, (*candidate).Describe))
	case found[0].conflicts.uuid:
		return ambiguous("the Node's %s fits %s, but its system UUID does not; if it is that machine, update the record's UUID",
			words, found[0].Describe())
	default:
		return n.conclude(found[0])
	}
}

// warnOfReusedName is for the Node of a retired record, whose name may have been registered again.
func (n *node) warnOfReusedName(name string, ownScheme bool) []string {
	successor := n.index.First(record.ByName.Of(name), n.ours)
	switch {
	case successor == nil:
		return nil
	case ownScheme:
		return []string{successor.Describe() + " has that name now, so retire it before reinstating; " +
			"or for the Node to become it, delete the Node and restart its kubelet"}
	default:
		return []string{successor.Describe() + " has that name now; " +
			"if it is this machine, give it the Node's providerID instead of reinstating"}
	}
}

func ambiguous(format string, args ...any) *verdict {
	return &verdict{Outcome: musterv1.ResolveNodeResponse_AMBIGUOUS, Reason: fmt.Sprintf(format, args...)}
}

func unmatched(format string, args ...any) *verdict {
	return &verdict{Outcome: musterv1.ResolveNodeResponse_UNMATCHED, Reason: fmt.Sprintf(format, args...)}
}
