package addresspool

import (
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/text/duration"
)

func addSetFlags(f *resource.Flags[*addressPool]) {
	resource.File(f, applyAddressPoolFile)
	resource.Field(f, f.StringSlice, "range", "all of the pool's addresses, each entry as `CIDR` or FIRST-LAST",
		func(p *addressPool, v []string) { p.Ranges = v })
	resource.Field(f, f.StringSlice, "exclude", "the parts of the ranges to leave out, each as `CIDR`, FIRST-LAST or IP",
		func(p *addressPool, v []string) { p.Exclude = v })
	resource.Field(f, f.StringSlice, "cluster", "all the `clusters` that may use the pool, or '*'",
		func(p *addressPool, v []string) { p.Clusters = v })
	resource.Field(f, f.StringSlice, "namespace", "only Services in these `namespaces` get an address (default all)",
		func(p *addressPool, v []string) { p.Namespaces = v })
	resource.Field(f, f.StringSlice, "add-range", "a `CIDR` or FIRST-LAST to add to the ranges", addRanges)
	resource.Field(f, f.Bool, "manual", "give addresses only to Services that ask for this pool",
		func(p *addressPool, v bool) { p.Manual = v })
	resource.Parsed(f, f.String, "hold", "the `duration` for which a released address waits before another Service gets it (default 1h)",
		duration.Parse, func(p *addressPool, v time.Duration) { p.Hold = durationpb.New(v) })
	resource.Field(f, f.Int32, "max-per-cluster", "how many addresses one cluster may have (default no limit)",
		func(p *addressPool, v int32) { p.MaxPerCluster = v })
}

func addRanges(p *addressPool, added []string) {
	isThere := func(r string) bool { return slices.Contains(p.Ranges, r) }
	p.Ranges = slices.Concat(p.Ranges, slices.DeleteFunc(slices.Clone(added), isThere))
}

// An addressPoolFile is a pool as people write it: unlike the API's JSON, it takes hold: 1h.
type addressPoolFile struct {
	Ranges        []string       `yaml:"ranges"`
	Exclude       []string       `yaml:"exclude"`
	Clusters      []string       `yaml:"clusters"`
	Namespaces    []string       `yaml:"namespaces"`
	Manual        bool           `yaml:"manual"`
	Hold          *time.Duration `yaml:"hold"`
	MaxPerCluster int32          `yaml:"maxPerCluster"`

	// These are in the output of muster address-pool get. The daemon checks the name, and the others are ignored.
	Name   string `yaml:"name"`
	Paused any    `yaml:"paused"`
	Status any    `yaml:"status"`
	Etag   any    `yaml:"etag"`
}

func (file addressPoolFile) Check() error {
	if len(file.Ranges) == 0 {
		return errors.New("ranges: is required")
	}
	return nil
}

func applyAddressPoolFile(p *addressPool, file addressPoolFile) {
	*p = addressPool{
		Name: file.Name, Etag: p.Etag, Ranges: file.Ranges, Exclude: file.Exclude, Clusters: file.Clusters,
		Namespaces: file.Namespaces, Manual: file.Manual, Hold: resource.OptionalDuration(file.Hold), MaxPerCluster: file.MaxPerCluster,
	}
}
