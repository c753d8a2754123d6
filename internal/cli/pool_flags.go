package cli

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/strictyaml"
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
	flags.StringP("file", "f", "", "a YAML or JSON `file` that replaces all of the settings; other flags apply after it")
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
	var edits []func(*machinePool)
	var problems []error
	ifGiven := func(flag string, edit func(*machinePool), err error) {
		if flags.Changed(flag) {
			edits = append(edits, edit)
			if err != nil {
				problems = append(problems, fmt.Errorf("--%s: %w", flag, err))
			}
		}
	}
	if flags.Changed("file") {
		edit, err := readPoolFile(flags.Lookup("file").Value.String())
		ifGiven("file", edit, err)
	}
	cluster, err := flags.GetString("cluster")
	ifGiven("cluster", func(p *machinePool) { p.Cluster = cluster }, err)
	minSize, err := flags.GetInt32("min-size")
	ifGiven("min-size", func(p *machinePool) { p.MinSize = minSize }, err)
	maxSize, err := parseMaxSize(flags.Lookup("max-size").Value.String())
	ifGiven("max-size", func(p *machinePool) { p.MaxSize = maxSize }, err)
	forceOff, err := flags.GetBool("force-off")
	ifGiven("force-off", func(p *machinePool) { p.ForceOff = forceOff }, err)
	editAllocatable, err := readMapFlag(flags, "allocatable")
	ifGiven("allocatable", func(p *machinePool) { p.Allocatable = editAllocatable(p.Allocatable) }, err)
	editLabels, err := readMapFlag(flags, "node-label")
	ifGiven("node-label", func(p *machinePool) { p.NodeLabels = editLabels(p.NodeLabels) }, err)
	for _, d := range poolDurations {
		value, err := flags.GetDuration(d.flag)
		ifGiven(d.flag, func(p *machinePool) { *d.field(p) = durationpb.New(value) }, err)
	}
	if len(edits) == 0 {
		return nil, errors.New("nothing to set; a new pool needs at least --cluster")
	}
	return func(p *machinePool) {
		for _, edit := range edits {
			edit(p)
		}
	}, errors.Join(problems...)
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
	data, err := bounded.Settings.ReadFile(path)
	if err != nil {
		return nil, err
	}
	root, err := strictyaml.Document(data)
	if err != nil {
		return nil, err
	}
	var bad refusal.Fields
	var file poolFile
	strictyaml.Read(&bad, "", root, &file)
	if len(bad) == 0 && file.Cluster == "" { // an empty file must not reset a pool to the defaults
		bad.Add("cluster", "is required")
	}
	optional := func(d *time.Duration) *durationpb.Duration {
		if d == nil {
			return nil
		}
		return durationpb.New(*d)
	}
	return func(p *machinePool) {
		etag := p.Etag
		p.Reset()
		proto.Merge(p, &machinePool{
			Name: file.Name, Etag: etag, Cluster: file.Cluster, MinSize: file.MinSize, MaxSize: file.MaxSize,
			Allocatable: file.Allocatable, NodeLabels: file.NodeLabels, ForceOff: file.ForceOff,
			BootTimeout: optional(file.BootTimeout), ShutdownTimeout: optional(file.ShutdownTimeout),
			StartInterval: optional(file.StartInterval), MinOffTime: optional(file.MinOffTime),
		})
	}, bad.Err(refusal.Invalid)
}
