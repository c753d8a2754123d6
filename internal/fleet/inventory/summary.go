package inventory

import (
	"cmp"
	"hash/maphash"
	"maps"
	"strings"
	"sync"
	"unique"

	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Summary has the fields of a record that many machines have in common. Their entries share one Summary.
type Summary struct {
	Cluster, Region, Zone, Rack, InstanceType, Source, Pool, BootProfile string

	State musterv1.Instance_State
	// Power is UNKNOWN if the record has none.
	Power         musterv1.Power_State
	InMaintenance bool
	// WasDisturbed is set if the record remembers when its source last disturbed it.
	WasDisturbed bool
	InstallEra   uint32

	labels *map[string]string // a pointer, so that summaries can be compared
}

// Labels returns the record's labels, which must not be changed.
func (s *Summary) Labels() map[string]string { return *s.labels }

// Live reports whether the record is active or pending.
func (s *Summary) Live() bool { return s.State != record.Retired }

// Active reports whether the machine is in service.
func (s *Summary) Active() bool { return s.State == record.Active }

// summaries remembers the latest summaries and sets of labels, so that equal ones take memory only once.
type summaries struct {
	mu     sync.Mutex
	known  map[Summary]*Summary
	labels map[uint64]*map[string]string // by their hash
}

const maxRemembered = 4096

func newSummaries() *summaries {
	return &summaries{known: map[Summary]*Summary{}, labels: map[uint64]*map[string]string{}}
}

// of returns a record's summary, which shares no memory with the record.
func (all *summaries) of(r *Record) *Summary {
	all.mu.Lock()
	defer all.mu.Unlock()
	wanted := Summary{
		Cluster: r.Cluster, Region: r.Region, Zone: r.Zone, Rack: r.Rack, InstanceType: r.InstanceType, Source: r.Source,
		Pool: r.Pool, BootProfile: r.BootProfile, State: r.State, Power: cmp.Or(r.Power.GetState(), musterv1.Power_UNKNOWN),
		InstallEra:    r.InstallEra,
		InMaintenance: r.Maintenance != nil, WasDisturbed: r.Given.GetDisturbTime() != nil, labels: all.sharedLabels(r.Labels),
	}
	if known := all.known[wanted]; known != nil {
		return known
	}
	s := new(wanted)
	for _, word := range []*string{&s.Cluster, &s.Region, &s.Zone, &s.Rack, &s.InstanceType, &s.Source, &s.Pool, &s.BootProfile} {
		*word = unique.Make(*word).Value()
	}
	remember(all.known, *s, s)
	return s
}

func (all *summaries) sharedLabels(labels map[string]string) *map[string]string {
	var hash uint64
	for key, value := range labels {
		hash += maphash.Comparable(hashSeed, [2]string{key, value})
	}
	if known := all.labels[hash]; known != nil && maps.Equal(*known, labels) {
		return known
	}
	shared := make(map[string]string, len(labels))
	for key, value := range labels {
		shared[unique.Make(key).Value()] = strings.Clone(value)
	}
	remember(all.labels, hash, &shared)
	return &shared
}

func remember[K comparable, V any](known map[K]V, key K, value V) {
	if len(known) >= maxRemembered {
		clear(known)
	}
	known[key] = value
}
