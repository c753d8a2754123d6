package addresspool

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/text/duration"
)

var addressPoolLists = []struct {
	flag, usage string
	field       func(*AddressPool) *[]string
}{
	{"range", "all of the pool's addresses, each entry as `CIDR` or FIRST-LAST", func(p *AddressPool) *[]string { return &p.Ranges }},
	{"exclude", "the parts of the ranges to leave out, each as `CIDR`, FIRST-LAST or IP", func(p *AddressPool) *[]string { return &p.Exclude }},
	{"cluster", "all the `clusters` that may use the pool, or '*'", func(p *AddressPool) *[]string { return &p.Clusters }},
	{"namespace", "only Services in these `namespaces` get an address (default all)", func(p *AddressPool) *[]string { return &p.Namespaces }},
}

func addAddressPoolFlags(flags *pflag.FlagSet) {
	resource.AddFileFlag(flags)
	for _, list := range addressPoolLists {
		flags.StringSlice(list.flag, nil, list.usage)
	}
	flags.StringSlice("add-range", nil, "a `CIDR` or FIRST-LAST to add to the ranges")
	flags.Bool("manual", false, "give addresses only to Services that ask for this pool")
	flags.String("hold", "", "the `duration` for which a released address waits before another Service gets it (default 1h)")
	flags.Int32("max-per-cluster", 0, "how many addresses one cluster may have (default no limit)")
}

// readAddressPoolFlags returns an edit that applies the file, and then each flag that was given.
func readAddressPoolFlags(flags *pflag.FlagSet) (func(*AddressPool), error) {
	edits := resource.FlagEdits[*AddressPool]{Flags: flags}
	edits.IfFileGiven(readAddressPoolFile)
	for _, list := range addressPoolLists {
		values, err := flags.GetStringSlice(list.flag)
		edits.IfGiven(list.flag, func(p *AddressPool) { *list.field(p) = values }, err)
	}
	added, err := flags.GetStringSlice("add-range")
	edits.IfGiven("add-range", func(p *AddressPool) {
		isThere := func(r string) bool { return slices.Contains(p.Ranges, r) }
		p.Ranges = slices.Concat(p.Ranges, slices.DeleteFunc(slices.Clone(added), isThere))
	}, err)
	manual, err := flags.GetBool("manual")
	edits.IfGiven("manual", func(p *AddressPool) { p.Manual = manual }, err)
	hold, err := duration.Parse(flags.Lookup("hold").Value.String())
	edits.IfGiven("hold", func(p *AddressPool) { p.Hold = durationpb.New(hold) }, err)
	limit, err := flags.GetInt32("max-per-cluster")
	edits.IfGiven("max-per-cluster", func(p *AddressPool) { p.MaxPerCluster = limit }, err)
	return edits.Result("a new pool needs at least --range and --cluster")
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

func readAddressPoolFile(path string) (func(*AddressPool), error) {
	var file addressPoolFile
	if err := resource.ReadSettingsFile(path, &file); err != nil {
		return nil, err
	}
	if len(file.Ranges) == 0 {
		return nil, errors.New("ranges: is required")
	}
	return func(p *AddressPool) {
		*p = AddressPool{
			Name: file.Name, Etag: p.Etag, Ranges: file.Ranges, Exclude: file.Exclude, Clusters: file.Clusters,
			Namespaces: file.Namespaces, Manual: file.Manual, Hold: resource.OptionalDuration(file.Hold), MaxPerCluster: file.MaxPerCluster,
		}
	}, nil
}
