package inventory

import (
	"fmt"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type evidence = musterv1.ResolveNodeResponse_Evidence

var evidenceWords = map[evidence]string{
	musterv1.ResolveNodeResponse_PROVIDER_ID: "providerID",
	musterv1.ResolveNodeResponse_SYSTEM_UUID: "system UUID",
	musterv1.ResolveNodeResponse_NAME:        "name",
	musterv1.ResolveNodeResponse_ALIAS:       "alias",
	musterv1.ResolveNodeResponse_SHORT_NAME:  "short name",
	musterv1.ResolveNodeResponse_NODE_IP:     "node IP",
}

func (n nodeFacts) nameEvidence(r *record) evidence {
	if r.Name == n.name {
		return musterv1.ResolveNodeResponse_NAME
	}
	return musterv1.ResolveNodeResponse_ALIAS
}

// conclude gives the verdict on a Node that is r.
func (n nodeFacts) conclude(r *record, by ...evidence) *verdict {
	v := &verdict{Instance: r.Instance, Evidence: by, Reason: "matches " + r.describeTo(n.caller) + " by " + evidenceWords[by[0]]}
	for _, more := range by[1:] {
		v.Reason += " and " + evidenceWords[more]
	}
	switch {
	case !r.usableBy(n.cluster):
		v.Outcome, v.Instance = musterv1.ResolveNodeResponse_OTHER_CLUSTER, nil
		if !n.caller.Sees(r.Cluster) {
			v.Reason += fmt.Sprintf("; if that is this machine, set its cluster to %q", n.cluster)
		} else if n.cluster == "" {
			v.Reason += fmt.Sprintf(", but that instance is in cluster %q; name that cluster, with --cluster, in the cloud-config or as the chart's config.cluster", r.Cluster)
		} else {
			v.Reason += fmt.Sprintf(", but that instance is in cluster %q, not %q; correct its cluster, or the shim's", r.Cluster, n.cluster)
		}
	case r.State == retired:
		v.Outcome = musterv1.ResolveNodeResponse_RETIRED
		v.Reason += ", which is retired; reinstate it if the machine is to serve again"
	case r.State == pending:
		v.Outcome = musterv1.ResolveNodeResponse_PENDING
		v.Reason += ", which is pending; approve it"
	default:
		v.Outcome = musterv1.ResolveNodeResponse_MATCHED
		if by[0] != musterv1.ResolveNodeResponse_SYSTEM_UUID && n.otherBoard(r) {
			reported, _ := parseUUID(n.reportedUUID)
			v.Warnings = append(v.Warnings, fmt.Sprintf("the Node's system UUID is %s, but %s records %s; if the board was replaced, update the record",
				reported, r.Name, r.Hardware.SystemUuid))
		}
	}
	return v
}

// choose gives the verdict on weak evidence, or nil if it found nothing.
func (n nodeFacts) choose(candidates []*record, by evidence) *verdict {
	switch len(candidates) {
	case 0:
		return nil
	case 1:
		if r := candidates[0]; n.otherBoard(r) {
			return &verdict{Outcome: musterv1.ResolveNodeResponse_AMBIGUOUS, Reason: fmt.Sprintf(
				"the Node's %s fits %s, but its system UUID does not; if it is that machine, update the record's UUID", evidenceWords[by], r.describe())}
		}
		return n.conclude(candidates[0], by)
	}
	return &verdict{Outcome: musterv1.ResolveNodeResponse_AMBIGUOUS, Reason: fmt.Sprintf(
		"the Node's %s fits several instances: %s; give the right one the Node's name as an alias",
		evidenceWords[by], enumerate(candidates, (*record).describe))}
}

// heirWarning is for a Node of a retired record whose name has been registered again.
func (n nodeFacts) heirWarning(heir *record, ownScheme bool) string {
	if ownScheme {
		return fmt.Sprintf("%s has that name now, so retire it before reinstating; or for the Node to become it, delete the Node and restart its kubelet", heir.describe())
	}
	return fmt.Sprintf("%s has that name now; if it is this machine, give it the Node's providerID instead of reinstating", heir.describe())
}

func unmatched(format string, args ...any) *verdict {
	return &verdict{Outcome: musterv1.ResolveNodeResponse_UNMATCHED, Reason: fmt.Sprintf(format, args...)}
}
