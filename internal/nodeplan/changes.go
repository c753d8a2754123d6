package nodeplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
)

// A Change is one difference that a plan makes to a Node. Nil stands for absent.
type Change struct {
	// What is providerID, addresses, label, taint or unschedulable.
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

// placementLabels are those that volumes and workloads may be bound to.
var placementLabels = []string{
	v1.LabelTopologyRegion, v1.LabelTopologyZone, nodekeys.RackLabel, v1.LabelInstanceTypeStable,
}

// Reason returns the reason of the Event to write when this change is made to a running Node, or "" for no Event.
func (c Change) Reason() Reason {
	switch {
	case c.What == "addresses":
		return ReasonAddressesChanged
	case c.What == "label" && slices.Contains(placementLabels, c.Key):
		return ReasonTopologyChanged
	default:
		return ""
	}
}

func changes(from, to *v1.Node) (all []Change) {
	compare := func(what, key string, before, after *string) {
		if !ptr.Equal(before, after) {
			all = append(all, Change{what, key, before, after})
		}
	}
	compareText := func(what, before, after string) { compare(what, "", nilIfEmpty(before), nilIfEmpty(after)) }
	compareMap := func(what string, before, after map[string]string) {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
		for _, key := range distinct(keys) {
			compare(what, key, valueIn(before, key), valueIn(after, key))
		}
	}
	compareText("providerID", from.Spec.ProviderID, to.Spec.ProviderID)
	compareText("addresses", addressesText(from.Status.Addresses), addressesText(to.Status.Addresses))
	compareMap("label", from.Labels, to.Labels)
	compareMap("taint", taintValues(from), taintValues(to))
	compareText("unschedulable", fmt.Sprint(from.Spec.Unschedulable), fmt.Sprint(to.Spec.Unschedulable))
	return all
}

func valueIn(m map[string]string, key string) *string {
	if value, ok := m[key]; ok {
		return &value
	}
	return nil
}

func nilIfEmpty(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}

func taintValues(node *v1.Node) map[string]string {
	values := map[string]string{}
	for _, t := range node.Spec.Taints {
		values[taintKey(t)] = t.Value
	}
	return values
}

func addressesText(addresses []v1.NodeAddress) string {
	return join(addresses, ",", func(a v1.NodeAddress) string { return string(a.Type) + "=" + a.Address })
}

func join[T any](all []T, separator string, text func(T) string) string {
	parts := make([]string, len(all))
	for i, item := range all {
		parts[i] = text(item)
	}
	return strings.Join(parts, separator)
}

// UpstreamCanMake reports whether upstream's node controller can make this change as it removes the cloud taint.
func (c Change) UpstreamCanMake() bool {
	setsTopology := c.What == "label" && c.New != nil && hasKey(topology(nil), c.Key)
	return c.What == "providerID" || setsTopology || c.AddsOrdinaryLabel()
}

// AddsOrdinaryLabel reports whether this change adds a label that upstream takes from a provider. Upstream drops one
// that the Node has with another value, and those in Kubernetes' own domains.
func (c Change) AddsOrdinaryLabel() bool {
	return c.What == "label" && c.Old == nil && (c.Key == nodekeys.RackLabel || nodekeys.ReservedDomain(c.Key) == "")
}
