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
	if IsGeneratedID(in.Id) {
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

// An interner lets records share equal labels, which would otherwise be a quarter of each record's memory, and equal
// lists of their source's fields. The package unique can hold neither.
type interner struct {
	labels map[string]map[string]string
	given  map[string]*musterv1.SourceFields
}

func (known *interner) intern(r *Record) {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(r.Labels)) {
		parts = append(parts, name, r.Labels[name])
	}
	r.Labels = shared(known.labels, parts, r.Labels)
	if r.Given != nil && len(r.Given.Overridden) == 0 && r.Given.DisturbTime == nil {
		r.Given = shared(known.given, r.Given.Given, r.Given)
	}
}

// shared returns the first value that has had these parts.
func shared[T any](known map[string]T, parts []string, value T) T {
	const maxKnown = 4096
	key := strings.Join(parts, "\x00")
	if first, ok := known[key]; ok {
		return first
	}
	if len(known) >= maxKnown {
		clear(known)
	}
	known[key] = value
	return value
}
