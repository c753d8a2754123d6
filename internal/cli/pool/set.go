package pool

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/cli/resource"
)

func addSetFlags(f *resource.Flags[*machinePool]) {
	resource.File(f, applyPoolFile)
	resource.Field(f, f.String, "cluster", "the `cluster` whose autoscaler may switch the members",
		func(p *machinePool, v string) { p.Cluster = v })
	resource.Field(f, f.Int32, "min-size", "keep at least this many members on", func(p *machinePool, v int32) { p.MinSize = v })
	resource.Parsed(f, f.String, "max-size", "have at most this `number` of members starting or serving, or all (default all)",
		parseMaxSize, func(p *machinePool, v *int32) { p.MaxSize = v })
	resource.Parsed(f, f.StringSlice, "allocatable", "what a member's Node offers, as `RESOURCE=QUANTITY`; RESOURCE- removes one",
		checkEntries, func(p *machinePool, v []string) { p.Allocatable = withEntries(p.Allocatable, v) })
	resource.Parsed(f, f.StringSlice, "node-label", "a label that the kubelet or a device plugin adds, as `KEY=VALUE`; KEY- removes one",
		checkEntries, func(p *machinePool, v []string) { p.NodeLabels = withEntries(p.NodeLabels, v) })
	resource.Field(f, f.Bool, "force-off", "cut the power when a shutdown times out", func(p *machinePool, v bool) { p.ForceOff = v })
	resource.Field(f, f.Duration, "boot-timeout", "how long a member may take from power-on to a Ready Node (default 12m)",
		func(p *machinePool, v time.Duration) { p.BootTimeout = durationpb.New(v) })
	resource.Field(f, f.Duration, "shutdown-timeout", "how long a member may take to shut down (default 5m)",
		func(p *machinePool, v time.Duration) { p.ShutdownTimeout = durationpb.New(v) })
	resource.Field(f, f.Duration, "start-interval", "the least time between two starts (default 5s)",
		func(p *machinePool, v time.Duration) { p.StartInterval = durationpb.New(v) })
	resource.Field(f, f.Duration, "min-off-time", "how long a member stays off before it is started again (default 3m)",
		func(p *machinePool, v time.Duration) { p.MinOffTime = durationpb.New(v) })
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

func checkEntries(entries []string) ([]string, error) {
	for _, entry := range entries {
		if !strings.Contains(entry, "=") && !strings.HasSuffix(entry, "-") {
			return nil, fmt.Errorf("%s has no value; write KEY=VALUE, or KEY- to remove it", refusal.Quote(entry))
		}
	}
	return entries, nil
}

// withEntries returns a copy of a map in which each KEY=VALUE is set, and each KEY- is removed.
func withEntries(old map[string]string, entries []string) map[string]string {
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

func (file poolFile) Check() error {
	if file.Cluster == "" { // an empty file must not reset a pool to the defaults
		return errors.New("cluster: is required")
	}
	return nil
}

func applyPoolFile(p *machinePool, file poolFile) {
	*p = machinePool{
		Name: file.Name, Etag: p.Etag, Cluster: file.Cluster, MinSize: file.MinSize, MaxSize: file.MaxSize,
		Allocatable: file.Allocatable, NodeLabels: file.NodeLabels, ForceOff: file.ForceOff,
		BootTimeout: resource.OptionalDuration(file.BootTimeout), ShutdownTimeout: resource.OptionalDuration(file.ShutdownTimeout),
		StartInterval: resource.OptionalDuration(file.StartInterval), MinOffTime: resource.OptionalDuration(file.MinOffTime),
	}
}
