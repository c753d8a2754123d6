package inventory

import (
	"maps"
	"slices"
	"strings"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A pool lets records share the values that a fleet repeats. A map of labels alone
// is a quarter of a record's memory.
type pool struct {
	words  map[string]string
	labels map[string]map[string]string
}

// maxPooled bounds a pool, which starts again when it is full.
const maxPooled = 4096

func newPool() *pool { return &pool{map[string]string{}, map[string]map[string]string{}} }

func (p *pool) share(in *musterv1.Instance) {
	for _, word := range []*string{&in.Cluster, &in.Region, &in.Zone, &in.Rack, &in.InstanceType, &in.BootProfile, &in.Source} {
		*word = pooled(p.words, *word, *word)
	}
	for _, a := range in.Addresses {
		a.Type = pooled(p.words, a.Type, a.Type)
	}
	if len(in.Labels) > 0 {
		var key []string
		for _, name := range slices.Sorted(maps.Keys(in.Labels)) {
			key = append(key, name, in.Labels[name])
		}
		in.Labels = pooled(p.labels, strings.Join(key, "\x00"), in.Labels)
	}
}

// pack moves a record's own texts into one block of memory. Sending a record is
// mostly a wait for its parts to be fetched, and the garbage collector visits each too.
func pack(in *musterv1.Instance) {
	texts := append(make([]*string, 0, 16), &in.Id, &in.Name, &in.ProviderId, &in.Etag)
	for _, a := range in.Addresses {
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

func pooled[T any](known map[string]T, key string, value T) T {
	if shared, ok := known[key]; ok {
		return shared
	}
	if len(known) >= maxPooled {
		clear(known)
	}
	known[key] = value
	return value
}
