package nodeplan

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// This file is about a Node whose providerID now leads to another record than the one it has followed.

// stranger reports whether nothing but the providerID ties a Node to its new record.
// A mistyped one would give a healthy Node another machine's addresses and taints.
func (n note) stranger(node *v1.Node, in *musterv1.Instance) bool {
	if n.ID == "" || strings.EqualFold(n.ID, in.Id) || node.Spec.ProviderID == "" {
		return false
	}
	ownName := func(name string) bool { return strings.EqualFold(name, node.Name) }
	ownIP := func(a v1.NodeAddress) bool {
		return a.Type == v1.NodeInternalIP && slices.Contains(node.Status.Addresses, a)
	}
	return !ownName(in.Name) && !slices.ContainsFunc(in.Aliases, ownName) && !slices.ContainsFunc(recordedAddresses(in), ownIP)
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

// within returns the note with only the keys that a record has, and tells of the others that the Node carries.
func (n note) within(node *v1.Node, in *musterv1.Instance) (note, []Notice) {
	var left []string
	lacking := func(what string, recorded, carried map[string]string) func(string) bool {
		return func(key string) bool {
			lacks := valueIn(recorded, key) == nil
			if lacks && valueIn(carried, key) != nil {
				left = append(left, what+" "+key)
			}
			return lacks
		}
	}
	taints := map[string]string{}
	for _, t := range in.Taints {
		taints[taintKey(taintOf(t))] = t.Value
	}
	n.Labels = slices.DeleteFunc(n.Labels, lacking("label", labelsOf(in), node.Labels))
	n.Taints = slices.DeleteFunc(n.Taints, lacking("taint", taints, taintValues(node)))
	n.Addresses = nil
	if len(left) == 0 {
		return n, nil
	}
	return n, []Notice{{ReasonRecordReplaced, fmt.Sprintf("the Node now follows a newer record, %s, which lacks %s; what it lacks stays on the Node until you remove it with kubectl",
		in.Name, strings.Join(left, ", "))}}
}
