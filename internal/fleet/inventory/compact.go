package inventory

import (
	"maps"
	"slices"
	"strings"
	"unique"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// SearchText has a record's texts in lower case, with a NUL between them.
type SearchText struct {
	// All has every text that a search looks at.
	All string
	// written is where the texts that people wrote end. Hex digits follow: a generated id, the UUID and the MACs.
	written int
}

// Written returns the texts that people wrote.
func (t SearchText) Written() string { return t.All[:t.written] }

// compact makes a decoded record take less memory. It shares the words that a fleet repeats, and
// moves the record's own texts into one block. Most of the time that sending a record takes is
// spent fetching its parts from memory, and the garbage collector visits each part too.
//
// That block is also what a search reads, so a text in lower case is kept only once.
func compact(in *musterv1.Instance) SearchText {
	for _, word := range []*string{&in.Cluster, &in.Region, &in.Zone, &in.Rack, &in.InstanceType, &in.BootProfile, &in.Source} {
		*word = unique.Make(*word).Value()
	}
	written := append(make([]*string, 0, 16), &in.Name, &in.ExternalId, &in.Notes)
	digits := make([]*string, 0, 8)
	for i := range in.Aliases {
		written = append(written, &in.Aliases[i])
	}
	for _, a := range in.Addresses {
		a.Type = unique.Make(a.Type).Value()
		written = append(written, &a.Address)
	}
	if in.Bmc != nil {
		written = append(written, &in.Bmc.Url)
	}
	if h := in.Hardware; h != nil {
		written, digits = append(written, &h.Serial), append(digits, &h.SystemUuid)
		for i := range h.Macs {
			digits = append(digits, &h.Macs[i])
		}
	}
	if isGeneratedID(in.Id) {
		digits = append(digits, &in.Id)
	} else {
		written = append(written, &in.Id)
	}
	if _, ours := nodekeys.ParseProviderID(in.ProviderId); ours {
		digits = append(digits, &in.ProviderId)
	} else {
		written = append(written, &in.ProviderId)
	}

	texts := append(append(written, digits...), &in.Etag)
	parts := make([]string, 0, 24)
	for _, text := range texts {
		parts = append(parts, strings.ToLower(*text))
	}
	block := strings.Join(parts, "\x00")
	var search SearchText
	start := 0
	for i, text := range texts {
		if i == len(written) {
			search.written = start
		}
		if text == &in.Etag {
			search.All = block[:start]
		}
		if parts[i] == *text {
			*text = block[start : start+len(parts[i])]
		}
		start += len(parts[i]) + 1
	}
	return search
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
