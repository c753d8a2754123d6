package inventory

import (
	"maps"
	"slices"
	"strings"
	"unique"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// compact makes a decoded record take less memory. It shares the words that a fleet repeats, and
// moves the record's own texts into one block. Most of the time that sending a record takes is
// spent fetching its parts from memory, and the garbage collector visits each part too.
func compact(in *musterv1.Instance) {
	for _, word := range []*string{&in.Cluster, &in.Region, &in.Zone, &in.Rack, &in.InstanceType, &in.BootProfile, &in.Source} {
		*word = unique.Make(*word).Value()
	}
	texts := append(make([]*string, 0, 16), &in.Id, &in.Name, &in.ProviderId, &in.Etag)
	for _, a := range in.Addresses {
		a.Type = unique.Make(a.Type).Value()
		texts = append(texts, &a.Address)
	}
	if h := in.Hardware; h != nil {
		texts = append(texts, &h.SystemUuid, &h.Serial)
		for i := range h.Macs {
			texts = append(texts, &h.Macs[i])
		}
	}
	if in.Bmc != nil {
		texts = append(texts, &in.Bmc.Url)
	}
	parts := make([]string, 0, 16)
	for _, text := range texts {
		parts = append(parts, *text)
	}
	block := strings.Join(parts, "")
	for _, text := range texts {
		*text, block = block[:len(*text)], block[len(*text):]
	}
}

// A labelInterner lets records that have equal labels share one map, which would otherwise
// be a quarter of each record's memory. The package unique cannot hold a map.
type labelInterner map[string]map[string]string

func (known labelInterner) intern(labels map[string]string) map[string]string {
	const maxKnown = 4096
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		parts = append(parts, name, labels[name])
	}
	key := strings.Join(parts, "\x00")
	if shared, ok := known[key]; ok {
		return shared
	}
	if len(known) >= maxKnown {
		clear(known)
	}
	known[key] = labels
	return labels
}
