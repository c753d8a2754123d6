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
	// Both keys of a pair get the same value, which here is the name of the record's field.
	fieldOf := topology(&musterv1.Instance{Region: "region", Zone: "zone", InstanceType: "type"})
	for other, field := range fieldOf {
		if field == fieldOf[key] && hasKey(node.Labels, other) {
			return true
		}
	}
	return false
}

func hasKey(m map[string]string, key string) bool {
	_, has := m[key]
	return has
}

// LabelsOf returns every label that a record calls for.
func LabelsOf(in *musterv1.Instance) map[string]string {
	all := topology(in)
	all[nodekeys.RackLabel] = in.Rack
	maps.DeleteFunc(all, func(_, value string) bool { return value == "" })
	maps.Copy(all, in.Labels)
	return all
}

// setLabels gives a Node its record's labels, and returns the keys that muster now owns. It does not own a label that
// the Node already had with the same value. A topology label is changed only if syncsTopology allows it.
func setLabels(
	node *v1.Node, in *musterv1.Instance, owned []string, syncsTopology func(key string) bool,
) (nowOwned []string) {
	topologyLabels, want := topology(in), LabelsOf(in)
	pinned := func(key string) bool { return hasKey(topologyLabels, key) && !syncsTopology(key) }
	maps.DeleteFunc(want, func(key, _ string) bool { return pinned(key) })

	for _, key := range owned {
		switch {
		case hasKey(want, key) || pinned(key):
			nowOwned = append(nowOwned, key)
		// A kubelet can edit the annotation, so only keys that muster could have set are removed.
		case hasKey(topologyLabels, key) || key == nodekeys.RackLabel || nodekeys.RecordLabel(key):
			delete(node.Labels, key)
		}
	}
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	for key, value := range want {
		if current, ok := node.Labels[key]; !ok || current != value {
			node.Labels[key] = value
			nowOwned = append(nowOwned, key)
		}
	}
	return distinct(nowOwned)
}

// TaintOf returns a record's taint as a Node has it.
func TaintOf(t *musterv1.Taint) v1.Taint {
	return v1.Taint{Key: t.Key, Value: t.Value, Effect: v1.TaintEffect(t.Effect)}
}

func taintKey(t v1.Taint) string { return t.Key + ":" + string(t.Effect) }

func recordHasTaint(in *musterv1.Instance, key string) bool {
	return slices.ContainsFunc(in.Taints, func(t *musterv1.Taint) bool { return taintKey(TaintOf(t)) == key })
}

// setTaints is setLabels for taints.
func setTaints(node *v1.Node, in *musterv1.Instance, owned []string) (nowOwned []string) {
	for _, t := range in.Taints {
		want := TaintOf(t)
		key := taintKey(want)
		i := slices.IndexFunc(node.Spec.Taints, func(have v1.Taint) bool { return taintKey(have) == key })
		switch {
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
		key := taintKey(t)
		return slices.Contains(owned, key) && !recordHasTaint(in, key) && nodekeys.ReservedDomain(t.Key) == ""
	})
	slices.Sort(nowOwned)
	return nowOwned
}
