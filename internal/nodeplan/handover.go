package nodeplan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file is about a Node whose providerID now leads to another record than the one it has followed.

// stranger reports whether nothing but the providerID ties a Node to its new record.
// A mistyped one would give a healthy Node another machine's addresses and taints.
func (n note) stranger(node *v1.Node, verdict *musterv1.ResolveNodeResponse) bool {
	if n.ID == "" || strings.EqualFold(n.ID, verdict.Instance.Id) || node.Spec.ProviderID == "" || verdict.Corroborated {
		return false
	}
	return !slices.ContainsFunc(recordedAddresses(verdict.Instance), func(a v1.NodeAddress) bool {
		return a.Type == v1.NodeInternalIP && slices.Contains(node.Status.Addresses, a)
	})
}

// otherSeed reports whether the Node has followed a seed, and a record is another planting.
// Nothing tells which of the two is right.
func (n note) otherSeed(in *musterv1.Instance) bool {
	return n.UpdateTime.Equal(nodekeys.SeedTime) && in.UpdateTime.AsTime().Equal(nodekeys.SeedTime) && !in.CreateTime.AsTime().Equal(n.CreateTime)
}

// predates reports whether a record was made after the one that the Node has followed.
func (n note) predates(in *musterv1.Instance) bool {
	made := in.CreateTime.AsTime()
	return made.After(n.UpdateTime) && made.After(n.CreateTime)
}

// within returns the note with only the keys that a record has.
func (n note) within(in *musterv1.Instance) note {
	labels := labelsOf(in)
	n.Labels = slices.DeleteFunc(slices.Clone(n.Labels), func(key string) bool { _, ok := labels[key]; return !ok })
	n.Taints = slices.DeleteFunc(slices.Clone(n.Taints), func(key string) bool {
		return !slices.ContainsFunc(in.Taints, func(t *musterv1.Taint) bool { return taintKey(taintOf(t)) == key })
	})
	n.Addresses = nil
	return n
}

// leftBehind tells of what muster had set, and a plan leaves on the Node but out of the next note.
func (n note) leftBehind(plan Plan, next note) []Notice {
	dropped := func(key string, before, after []string) bool {
		return slices.Contains(before, key) && !slices.Contains(after, key)
	}
	var left []string
	for _, a := range plan.Node.Status.Addresses {
		if dropped(addressKind(a), n.Addresses, next.Addresses) && !slices.Contains(recordedAddresses(plan.Instance), a) {
			left = append(left, string(a.Type)+" "+a.Address)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(plan.Node.Labels)) {
		if dropped(key, n.Labels, next.Labels) {
			left = append(left, "label "+key)
		}
	}
	for _, t := range plan.Node.Spec.Taints {
		if dropped(taintKey(t), n.Taints, next.Taints) {
			left = append(left, "taint "+taintKey(t))
		}
	}
	if len(left) == 0 {
		return nil
	}
	return []Notice{{ReasonRecordReplaced, fmt.Sprintf("the Node now follows a newer record, %s, which lacks %s; what it lacks stays on the Node until you remove it with kubectl",
		plan.Instance.Name, strings.Join(left, ", "))}}
}
