package nodeplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
)

// A Change is one difference that a plan makes to a Node. Nil stands for absent.
type Change struct {
	// What is providerID, addresses, label or taint.
	What string  `json:"what"`
	Key  string  `json:"key,omitempty"`
	Old  *string `json:"old"`
	New  *string `json:"new"`
}

func (c Change) String() string {
	show := func(value *string) string {
		if value == nil {
			return "<none>"
		}
		return cmp.Or(*value, `""`)
	}
	return fmt.Sprintf("%s: %s -> %s", strings.TrimSpace(c.What+" "+c.Key), show(c.Old), show(c.New))
}

func changesText(all []Change) string {
	parts := make([]string, len(all))
	for i, c := range all {
		parts[i] = c.String()
	}
	return strings.Join(parts, "; ")
}

// Reason returns that of the Event which the change deserves on a running Node, or "".
func (c Change) Reason() Reason {
	switch {
	case c.What == "addresses":
		return ReasonAddressesChanged
	case c.What == "label" && slices.Contains([]string{v1.LabelTopologyRegion, v1.LabelTopologyZone, nodekeys.RackLabel, v1.LabelInstanceTypeStable}, c.Key):
		return ReasonTopologyChanged
	default:
		return ""
	}
}

func changes(from, to *v1.Node) (all []Change) {
	for _, part := range []struct {
		what string
		read func(*v1.Node) map[string]string
	}{
		{"providerID", func(n *v1.Node) map[string]string { return unlessEmpty(n.Spec.ProviderID) }},
		{"addresses", func(n *v1.Node) map[string]string { return unlessEmpty(addressesText(n.Status.Addresses)) }},
		{"label", func(n *v1.Node) map[string]string { return n.Labels }},
		{"taint", taintValues},
	} {
		before, after := part.read(from), part.read(to)
		keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			if a, b := valueIn(before, key), valueIn(after, key); a == nil || b == nil || *a != *b {
				all = append(all, Change{part.what, key, a, b})
			}
		}
	}
	return all
}

func valueIn(m map[string]string, key string) *string {
	if value, ok := m[key]; ok {
		return &value
	}
	return nil
}

func unlessEmpty(value string) map[string]string {
	if value == "" {
		return nil
	}
	return map[string]string{"": value}
}

func taintValues(node *v1.Node) map[string]string {
	values := map[string]string{}
	for _, t := range node.Spec.Taints {
		values[taintKey(t)] = t.Value
	}
	return values
}

func addressesText(addresses []v1.NodeAddress) string {
	parts := make([]string, len(addresses))
	for i, a := range addresses {
		parts[i] = string(a.Type) + "=" + a.Address
	}
	return strings.Join(parts, ",")
}
