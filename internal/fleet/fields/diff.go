// Package fields describes the fields of a record as text.
package fields

import (
	"maps"
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Diff describes, for people, how two versions of a record differ. Its size is
// bounded however large they are, since it is what the history stores.
func Diff(a, b *musterv1.Instance) (changes []*musterv1.FieldChange) {
	compare := func(field, before, after string) {
		if before != after {
			changes = append(changes, &musterv1.FieldChange{Field: field, OldValue: clip(before), NewValue: clip(after)})
		}
	}
	compare("name", a.Name, b.Name)
	compare("aliases", strings.Join(a.Aliases, ","), strings.Join(b.Aliases, ","))
	compare("cluster", a.Cluster, b.Cluster)
	compare("region", a.Region, b.Region)
	compare("zone", a.Zone, b.Zone)
	compare("rack", a.Rack, b.Rack)
	compare("instanceType", a.InstanceType, b.InstanceType)
	compare("addresses", addressesText(a.Addresses), addressesText(b.Addresses))
	compare("hardware.systemUuid", a.Hardware.GetSystemUuid(), b.Hardware.GetSystemUuid())
	compare("hardware.serial", a.Hardware.GetSerial(), b.Hardware.GetSerial())
	compare("hardware.macs", strings.Join(a.Hardware.GetMacs(), ","), strings.Join(b.Hardware.GetMacs(), ","))
	compare("labels", labelsOnlyIn(a.Labels, b.Labels), labelsOnlyIn(b.Labels, a.Labels))
	compare("taints", taintsText(a.Taints), taintsText(b.Taints))
	compare("providerId", a.ProviderId, b.ProviderId)
	compare("bmc.url", a.Bmc.GetUrl(), b.Bmc.GetUrl())
	compare("bmc.credentials", a.Bmc.GetCredentials(), b.Bmc.GetCredentials())
	compare("bootProfile", a.BootProfile, b.BootProfile)
	compare("source", a.Source, b.Source)
	compare("state", a.State.String(), b.State.String())
	compare("power", powerText(a.Power), powerText(b.Power))
	return changes
}

func clip(value string) string {
	const maxText = 512
	if len(value) > maxText {
		return strings.ToValidUTF8(value[:maxText], "") + "…"
	}
	return value
}

func addressesText(addresses []*musterv1.Address) string {
	var parts []string
	for _, a := range addresses {
		if a.Type == "InternalIP" {
			parts = append(parts, a.Address)
		} else {
			parts = append(parts, a.Type+"="+a.Address)
		}
	}
	return strings.Join(parts, ",")
}

func labelsOnlyIn(labels, other map[string]string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if value, ok := other[key]; !ok || value != labels[key] {
			parts = append(parts, key+"="+labels[key])
		}
	}
	return strings.Join(parts, ",")
}

func taintsText(taints []*musterv1.Taint) string {
	var parts []string
	for _, t := range taints {
		parts = append(parts, strings.TrimSuffix(t.Key+"="+t.Value, "=")+":"+t.Effect)
	}
	return strings.Join(parts, ",")
}

func powerText(power *musterv1.Power) string {
	if power == nil {
		return ""
	}
	return power.State.String()
}
