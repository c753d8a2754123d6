package nodeplan

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// topology returns the labels that syncTopology governs. Other controllers copy
// the beta ones over the others, so each pair changes together.
func topology(in *musterv1.Instance) map[string]string {
	return map[string]string{
		v1.LabelTopologyRegion: in.GetRegion(), v1.LabelFailureDomainBetaRegion: in.GetRegion(),
		v1.LabelTopologyZone: in.GetZone(), v1.LabelFailureDomainBetaZone: in.GetZone(),
		v1.LabelInstanceTypeStable: in.GetInstanceType(), v1.LabelInstanceType: in.GetInstanceType(),
	}
}

// hasTopology reports whether a Node has a topology label, under either of its keys.
func hasTopology(node *v1.Node, key string) bool {
	pairs := topology(&musterv1.Instance{Region: "region", Zone: "zone", InstanceType: "type"})
	for other, field := range pairs {
		if _, has := node.Labels[other]; has && field == pairs[key] {
			return true
		}
	}
	return false
}

// labelsOf returns every label that a record calls for.
func labelsOf(in *musterv1.Instance) map[string]string {
	all := topology(in)
	all[nodekeys.RackLabel] = in.Rack
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	maps.Copy(all, in.Labels)
	return all
}

// setLabels gives a Node its record's labels, and returns the keys that muster
// has set. One that the Node had already, with that value, is not among them. A
// topology label is left as it is unless follow allows.
func setLabels(node *v1.Node, in *musterv1.Instance, owned []string, follow func(key string) bool) (nowOwned []string) {
	place, want := topology(in), labelsOf(in)
	pinned := func(key string) bool { _, isPlace := place[key]; return isPlace && !follow(key) }
	maps.DeleteFunc(want, func(key, _ string) bool { return pinned(key) })

	for _, key := range owned {
		_, wanted := want[key]
		switch _, isPlace := place[key]; {
		case wanted || pinned(key):
			nowOwned = append(nowOwned, key)
		case isPlace || key == nodekeys.RackLabel || nodekeys.RecordLabel(key): // a kubelet can edit its note
			delete(node.Labels, key)
		}
	}
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	for key, value := range want {
		if current, ok := node.Labels[key]; !ok || current != value {
			node.Labels[key], nowOwned = value, append(nowOwned, key)
		}
	}
	slices.Sort(nowOwned)
	return slices.Compact(nowOwned)
}

func taintOf(t *musterv1.Taint) v1.Taint {
	return v1.Taint{Key: t.Key, Value: t.Value, Effect: v1.TaintEffect(t.Effect)}
}

func taintKey(t v1.Taint) string { return t.Key + ":" + string(t.Effect) }

// setTaints is setLabels for taints.
func setTaints(node *v1.Node, in *musterv1.Instance, owned []string) (nowOwned []string) {
	wanted := map[string]bool{}
	for _, t := range in.Taints {
		want := taintOf(t)
		key := taintKey(want)
		wanted[key] = true
		switch i := slices.IndexFunc(node.Spec.Taints, func(have v1.Taint) bool { return taintKey(have) == key }); {
		case i < 0:
			node.Spec.Taints = append(node.Spec.Taints, want)
		case node.Spec.Taints[i].Value != want.Value:
			node.Spec.Taints[i].Value = want.Value
		case !slices.Contains(owned, key):
			continue
		}
		nowOwned = append(nowOwned, key)
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t v1.Taint) bool {
		return slices.Contains(owned, taintKey(t)) && !wanted[taintKey(t)] && nodekeys.ReservedDomain(t.Key) == ""
	})
	slices.Sort(nowOwned)
	return nowOwned
}
