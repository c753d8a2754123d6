package cli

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

// flagEdits collects what the flags of a resource's set command ask for.
type flagEdits[R any] struct {
	flags    *pflag.FlagSet
	edits    []func(R)
	problems []error
}

// ifGiven adds a flag's edit, or the error of reading it, if the flag was given.
func (f *flagEdits[R]) ifGiven(flag string, edit func(R), err error) {
	if !f.flags.Changed(flag) {
		return
	}
	f.edits = append(f.edits, edit)
	if err != nil {
		f.problems = append(f.problems, fmt.Errorf("--%s: %w", flag, err))
	}
}

func addFileFlag(flags *pflag.FlagSet) {
	flags.StringP("file", "f", "", "a YAML or JSON `file` that replaces all of the settings; other flags apply after it")
}

// ifFileGiven adds the edit of --file.
func (f *flagEdits[R]) ifFileGiven(read func(path string) (func(R), error)) {
	if f.flags.Changed("file") {
		edit, err := read(f.flags.Lookup("file").Value.String())
		f.ifGiven("file", edit, err)
	}
}

// result returns one edit that makes all the others in order. advice is for when no flag was given.
func (f *flagEdits[R]) result(advice string) (func(R), error) {
	if len(f.edits) == 0 {
		return nil, fmt.Errorf("nothing to set; %s", advice)
	}
	return func(resource R) {
		for _, edit := range f.edits {
			edit(resource)
		}
	}, errors.Join(f.problems...)
}

// readSettingsFile reads a resource as people write it into a struct, and names every key that it cannot read.
func readSettingsFile(path string, into any) error {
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

func optionalDuration(d *time.Duration) *durationpb.Duration {
	if d == nil {
		return nil
	}
	return durationpb.New(*d)
}

// readClusterFlag refuses an empty value, since a write without a cluster keeps the old one.
func readClusterFlag(flags *pflag.FlagSet) (string, error) {
	cluster, err := flags.GetString("cluster")
	if err == nil && cluster == "" {
		err = errors.New("it is empty; to share it with every cluster, delete it and set it again")
	}
	return cluster, err
}
