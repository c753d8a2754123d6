package nodeplan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ClaimKeys returns the keys by which a Node claims a record: its providerID, and the id in its sync annotation.
func ClaimKeys(node *v1.Node) (keys []string) {
	if node.Spec.ProviderID != "" {
		keys = append(keys, claimKey(node.Spec.ProviderID))
	}
	if last, _ := readAnnotation(node); last.ID != "" {
		keys = append(keys, claimKey(nodekeys.ProviderID(last.ID)))
	}
	return slices.Compact(keys)
}

// RecordClaimKeys returns the keys by which Nodes can claim a record.
func RecordClaimKeys(in *musterv1.Instance) []string {
	return slices.Compact([]string{claimKey(in.ProviderId), claimKey(nodekeys.ProviderID(in.Id))})
}

func claimKey(providerID string) string {
	if _, ours := nodekeys.ParseProviderID(providerID); ours {
		return strings.ToLower(providerID) // ids are case-insensitive
	}
	return providerID
}

// namesRecord reports whether a Node's providerID, or its provisional claim, is that of a record.
func namesRecord(node *v1.Node, in *musterv1.Instance) bool {
	return slices.Contains(RecordClaimKeys(in), claimKey(cmp.Or(node.Spec.ProviderID, provisionalID(node))))
}

// conflictingNode returns another Node whose claim on the record keeps this Node from following it. Any other claim
// does that, unless this Node follows the record already and has the stronger claim. So a new Node cannot take a
// machine from a running one.
func conflictingNode(f Facts) *v1.Node {
	if f.Claimants == nil {
		return nil
	}
	node, in := f.Node, f.Verdict.Instance
	var others []*v1.Node
	for _, key := range RecordClaimKeys(in) {
		others = append(others, f.Claimants(key)...)
	}
	others = slices.DeleteFunc(others, func(other *v1.Node) bool { return other.Name == node.Name })
	if len(others) == 0 {
		return nil
	}

	strongestFirst := func(a, b *v1.Node) int {
		return cmp.Or(
			cmp.Compare(claimStrength(f, b), claimStrength(f, a)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.Name, b.Name))
	}
	strongest := slices.MinFunc(others, strongestFirst)
	if !followsRecord(node, in) || strongestFirst(strongest, node) < 0 {
		return strongest
	}
	return nil
}

func followsRecord(node *v1.Node, in *musterv1.Instance) bool {
	last, _ := readAnnotation(node)
	return last.ID != "" && namesRecord(node, in)
}

// claimStrength ranks a Node's claim. What the shim remembers counts most, because a kubelet can forge the rest.
func claimStrength(f Facts, node *v1.Node) (strength int) {
	in := f.Verdict.Instance
	if !namesRecord(node, in) {
		return 0
	}
	if f.LastRecordID != nil && f.LastRecordID(node) == in.Id {
		strength += 4
	}
	if !Uninitialized(node) {
		strength += 2
	}
	if followsRecord(node, in) {
		strength++
	}
	return strength
}

// describeConflict says how another Node holds a record, and what to do about it.
func describeConflict(other *v1.Node, in *musterv1.Instance) string {
	if other.Spec.ProviderID != "" && !namesRecord(other, in) {
		return fmt.Sprintf("Node %s has followed that record, and may have its addresses; "+
			"register that Node with the providerId %s, or delete it if it is stale",
			other.Name, refusal.Quote(other.Spec.ProviderID))
	}
	holds := "is that machine already"
	if other.Spec.ProviderID == "" {
		holds = "has claimed that machine"
	}
	return fmt.Sprintf("Node %s %s; delete that Node if it is stale, or else give this machine a record of its own",
		other.Name, holds)
}
