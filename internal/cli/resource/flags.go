package resource

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/strictyaml"
)

// FlagEdits collects what the flags of a resource's set command ask for.
type FlagEdits[R any] struct {
	Flags    *pflag.FlagSet
	edits    []func(R)
	problems []error
}

// IfGiven adds a flag's edit, or the error of reading it, if the flag was given.
func (f *FlagEdits[R]) IfGiven(flag string, edit func(R), err error) {
	if !f.Flags.Changed(flag) {
		return
	}
	f.edits = append(f.edits, edit)
	if err != nil {
		f.problems = append(f.problems, fmt.Errorf("--%s: %w", flag, err))
	}
}

func AddFileFlag(flags *pflag.FlagSet) {
	flags.StringP("file", "f", "", "a YAML or JSON `file` that replaces all of the settings; other flags apply after it")
}

// IfFileGiven adds the edit of --file.
func (f *FlagEdits[R]) IfFileGiven(read func(path string) (func(R), error)) {
	if f.Flags.Changed("file") {
		edit, err := read(f.Flags.Lookup("file").Value.String())
		f.IfGiven("file", edit, err)
	}
}

// Result returns one edit that makes all the others in order. advice is for when no flag was given.
func (f *FlagEdits[R]) Result(advice string) (func(R), error) {
	if len(f.edits) == 0 {
		return nil, fmt.Errorf("nothing to set; %s", advice)
	}
	return func(resource R) {
		for _, edit := range f.edits {
			edit(resource)
		}
	}, errors.Join(f.problems...)
}

// ReadSettingsFile reads a resource as people write it into a struct, and names every key that it cannot read.
func ReadSettingsFile(path string, into any) error {
	data, err := bounded.Settings.ReadFile(path)
	if err != nil {
		return err
	}
	root, err := strictyaml.Document(data)
	if err != nil {
		return err
	}
	var bad refusal.Fields
	strictyaml.Read(&bad, "", root, into)
	return bad.Err(refusal.Invalid)
}

func OptionalDuration(d *time.Duration) *durationpb.Duration {
	if d == nil {
		return nil
	}
	return durationpb.New(*d)
}

// ReadClusterFlag refuses an empty value, since a write without a cluster keeps the old one.
func ReadClusterFlag(flags *pflag.FlagSet) (string, error) {
	cluster, err := flags.GetString("cluster")
	if err == nil && cluster == "" {
		err = errors.New("it is empty; to share it with every cluster, delete it and set it again")
	}
	return cluster, err
}
