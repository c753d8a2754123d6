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

// ClaimKeys returns the keys by which a Node is tied to a record: its providerID,
// and the id in its note.
func ClaimKeys(node *v1.Node) (keys []string) {
	if node.Spec.ProviderID != "" {
		keys = append(keys, claimKey(node.Spec.ProviderID))
	}
	if last, _ := readNote(node); last.ID != "" {
		keys = append(keys, claimKey(nodekeys.ProviderID(last.ID)))
	}
	return slices.Compact(keys)
}

// RecordClaimKeys returns the keys by which Nodes can be tied to a record.
func RecordClaimKeys(in *musterv1.Instance) []string {
	return slices.Compact([]string{claimKey(in.ProviderId), claimKey(nodekeys.ProviderID(in.Id))})
}

func claimKey(providerID string) string {
	if _, ours := nodekeys.ParseProviderID(providerID); ours {
		return strings.ToLower(providerID) // ids are compared in any case
	}
	return providerID
}

// rival returns another Node that keeps this one from being the machine. Any
// other claim does, unless this Node is served already and has the better one:
// a newcomer must not be able to unseat it.
func rival(f Facts) *v1.Node {
	node, in, claimants := f.Node, f.Verdict.Instance, f.Claimants
	if claimants == nil {
		return nil
	}
	keys := RecordClaimKeys(in)
	follows := func(n *v1.Node) bool {
		last, _ := readNote(n)
		return last.ID != "" && slices.Contains(keys, claimKey(n.Spec.ProviderID))
	}
	standing := func(n *v1.Node) (rank int) {
		if !slices.Contains(keys, claimKey(n.Spec.ProviderID)) {
			return 0
		}
		if f.LastServed != nil && f.LastServed(n) == in.Id { // a kubelet can forge the rest
			rank += 4
		}
		if !Uninitialized(n) {
			rank += 2
		}
		if follows(n) {
			rank++
		}
		return rank
	}
	better := func(a, b *v1.Node) int {
		return cmp.Or(cmp.Compare(standing(b), standing(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}

	var others []*v1.Node
	for _, key := range keys {
		others = append(others, claimants(key)...)
	}
	if others = slices.DeleteFunc(others, func(other *v1.Node) bool { return other.Name == node.Name }); len(others) == 0 {
		return nil
	}
	if best := slices.MinFunc(others, better); !follows(node) || better(best, node) < 0 {
		return best
	}
	return nil
}

// rivalry says how another Node holds a record, and what to do about it.
func rivalry(other *v1.Node, in *musterv1.Instance) string {
	if id := other.Spec.ProviderID; id != "" && !slices.Contains(RecordClaimKeys(in), claimKey(id)) {
		return fmt.Sprintf("Node %s has followed that record, and may have its addresses; register that Node with the providerId %s, or delete it if it is stale", other.Name, refusal.Quote(id))
	}
	return fmt.Sprintf("Node %s is that machine already; delete that Node if it is stale, or else give this machine a record of its own", other.Name)
}
