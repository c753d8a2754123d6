package pool

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/resource"
)

var poolDurations = []struct {
	flag, usage string
	field       func(*machinePool) **durationpb.Duration
}{
	{"boot-timeout", "how long a member may take from power-on to a Ready Node (default 12m)",
		func(p *machinePool) **durationpb.Duration { return &p.BootTimeout }},
	{"shutdown-timeout", "how long a member may take to shut down (default 5m)",
		func(p *machinePool) **durationpb.Duration { return &p.ShutdownTimeout }},
	{"start-interval", "the least time between two starts (default 5s)",
		func(p *machinePool) **durationpb.Duration { return &p.StartInterval }},
	{"min-off-time", "how long a member stays off before it is started again (default 3m)",
		func(p *machinePool) **durationpb.Duration { return &p.MinOffTime }},
}

func addPoolFlags(flags *pflag.FlagSet) {
	resource.AddFileFlag(flags)
	flags.String("cluster", "", "the `cluster` whose autoscaler may switch the members")
	flags.Int32("min-size", 0, "keep at least this many members on")
	flags.String("max-size", "", "have at most this `number` of members starting or serving, or all (default all)")
	flags.StringSlice("allocatable", nil, "what a member's Node offers, as `RESOURCE=QUANTITY`; RESOURCE- removes one")
	flags.StringSlice("node-label", nil, "a label that the kubelet or a device plugin adds, as `KEY=VALUE`; KEY- removes one")
	flags.Bool("force-off", false, "cut the power when a shutdown times out")
	for _, d := range poolDurations {
		flags.Duration(d.flag, 0, d.usage)
	}
}

// readPoolFlags returns an edit that applies the file, and then each flag that was given.
func readPoolFlags(flags *pflag.FlagSet) (func(*machinePool), error) {
	edits := resource.FlagEdits[*machinePool]{Flags: flags}
	edits.IfFileGiven(readPoolFile)
	cluster, err := flags.GetString("cluster")
	edits.IfGiven("cluster", func(p *machinePool) { p.Cluster = cluster }, err)
	minSize, err := flags.GetInt32("min-size")
	edits.IfGiven("min-size", func(p *machinePool) { p.MinSize = minSize }, err)
	maxSize, err := parseMaxSize(flags.Lookup("max-size").Value.String())
	edits.IfGiven("max-size", func(p *machinePool) { p.MaxSize = maxSize }, err)
	forceOff, err := flags.GetBool("force-off")
	edits.IfGiven("force-off", func(p *machinePool) { p.ForceOff = forceOff }, err)
	editAllocatable, err := readMapFlag(flags, "allocatable")
	edits.IfGiven("allocatable", func(p *machinePool) { p.Allocatable = editAllocatable(p.Allocatable) }, err)
	editLabels, err := readMapFlag(flags, "node-label")
	edits.IfGiven("node-label", func(p *machinePool) { p.NodeLabels = editLabels(p.NodeLabels) }, err)
	for _, d := range poolDurations {
		value, err := flags.GetDuration(d.flag)
		edits.IfGiven(d.flag, func(p *machinePool) { *d.field(p) = durationpb.New(value) }, err)
	}
	return edits.Result("a new pool needs at least --cluster")
}

func parseMaxSize(text string) (*int32, error) {
	if text == "all" {
		return nil, nil
	}
	size, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%s is not valid; give a number, or all", refusal.Quote(text))
	}
	return new(int32(size)), nil
}

// readMapFlag returns a function that sets the flag's KEY=VALUE entries in a map, and removes its KEY- entries.
func readMapFlag(flags *pflag.FlagSet, flag string) (func(map[string]string) map[string]string, error) {
	entries, err := flags.GetStringSlice(flag)
	for _, entry := range entries {
		if !strings.Contains(entry, "=") && !strings.HasSuffix(entry, "-") {
			err = fmt.Errorf("%s has no value; write KEY=VALUE, or KEY- to remove it", refusal.Quote(entry))
		}
	}
	return func(old map[string]string) map[string]string {
		next := map[string]string{}
		maps.Copy(next, old)
		for _, entry := range entries {
			if key, value, hasValue := strings.Cut(strings.TrimSpace(entry), "="); hasValue {
				next[key] = value
			} else {
				delete(next, strings.TrimSuffix(key, "-"))
			}
		}
		return next
	}, err
}

// A poolFile is a pool as people write it: unlike the API's JSON, it takes cpu: 64 and bootTimeout: 12m.
type poolFile struct {
	Cluster         string            `yaml:"cluster"`
	MinSize         int32             `yaml:"minSize"`
	MaxSize         *int32            `yaml:"maxSize"`
	Allocatable     map[string]string `yaml:"allocatable"`
	NodeLabels      map[string]string `yaml:"nodeLabels"`
	BootTimeout     *time.Duration    `yaml:"bootTimeout"`
	ShutdownTimeout *time.Duration    `yaml:"shutdownTimeout"`
	ForceOff        bool              `yaml:"forceOff"`
	StartInterval   *time.Duration    `yaml:"startInterval"`
	MinOffTime      *time.Duration    `yaml:"minOffTime"`

	// These are in the output of muster pool get. The daemon checks the name, and the others are ignored.
	Name   string `yaml:"name"`
	Paused any    `yaml:"paused"`
	Status any    `yaml:"status"`
	Etag   any    `yaml:"etag"`
}

func readPoolFile(path string) (func(*machinePool), error) {
	var file poolFile
	if err := resource.ReadSettingsFile(path, &file); err != nil {
		return nil, err
	}
	if file.Cluster == "" { // an empty file must not reset a pool to the defaults
		return nil, errors.New("cluster: is required")
	}
	return func(p *machinePool) {
		*p = machinePool{
			Name: file.Name, Etag: p.Etag, Cluster: file.Cluster, MinSize: file.MinSize, MaxSize: file.MaxSize,
			Allocatable: file.Allocatable, NodeLabels: file.NodeLabels, ForceOff: file.ForceOff,
			BootTimeout: resource.OptionalDuration(file.BootTimeout), ShutdownTimeout: resource.OptionalDuration(file.ShutdownTimeout),
			StartInterval: resource.OptionalDuration(file.StartInterval), MinOffTime: resource.OptionalDuration(file.MinOffTime),
		}
	}, nil
}
