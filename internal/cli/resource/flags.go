package resource

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/text/bounded"
	"github.com/muster-ccm/muster/internal/text/strictyaml"
)

// Flags are those of a resource's set command. Each one that is given edits the resource, in the order of their definition.
type Flags[R any] struct {
	*pflag.FlagSet
	readers []flagReader[R]
}

type flagReader[R any] struct {
	name string
	read func() (edit func(R), _ error)
}

// A definer is a method of FlagSet, such as String.
type definer[T any] = func(name string, initial T, usage string) *T

// Field adds a flag whose value goes into the resource as it is.
func Field[R, T any](f *Flags[R], define definer[T], name, usage string, set func(R, T)) {
	Parsed(f, define, name, usage, func(value T) (T, error) { return value, nil }, set)
}

// Parsed adds a flag whose value is first parsed or checked. parse is called once, so it may read a pipe.
func Parsed[R, T, V any](f *Flags[R], define definer[T], name, usage string, parse func(T) (V, error), set func(R, V)) {
	var zero T
	given := define(name, zero, usage)
	f.readers = append(f.readers, flagReader[R]{name, func() (func(R), error) {
		value, err := parse(*given)
		return func(resource R) { set(resource, value) }, err
	}})
}

// File adds --file, which is read into a struct V. It must come before the other flags, which apply after it.
func File[R any, V interface{ Check() error }](f *Flags[R], set func(R, V)) {
	define := func(name, initial, usage string) *string { return f.StringP(name, "f", initial, usage) }
	Parsed(f, define, "file", "a YAML or JSON `file` that replaces all of the settings; other flags apply after it", readFile[V], set)
}

// edits returns the edit of each flag that was given.
func (f *Flags[R]) edits() (edits []func(R), _ error) {
	var problems []error
	for _, flag := range f.readers {
		if !f.Changed(flag.name) {
			continue
		}
		edit, err := flag.read()
		if err != nil {
			problems = append(problems, fmt.Errorf("--%s: %w", flag.name, err))
		}
		edits = append(edits, edit)
	}
	return edits, errors.Join(problems...)
}

// readFile reads a resource as people write it, and names every key that it cannot read.
func readFile[V interface{ Check() error }](path string) (file V, _ error) {
	data, err := bounded.Settings.ReadFile(path)
	if err != nil {
		return file, err
	}
	root, err := strictyaml.Document(data)
	if err != nil {
		return file, err
	}
	var bad refusal.Fields
	strictyaml.Read(&bad, "", root, &file)
	return file, cmp.Or(bad.Err(refusal.Invalid), file.Check())
}

// OptionalDuration converts a duration of such a file.
func OptionalDuration(d *time.Duration) *durationpb.Duration {
	if d == nil {
		return nil
	}
	return durationpb.New(*d)
}

// ParseCluster refuses an empty value, so that an unset shell variable shares nothing with every cluster.
func ParseCluster(cluster string) (string, error) {
	if cluster == "" {
		return "", errors.New("it is empty; to share it with every cluster, delete it and set it again")
	}
	return cluster, nil
}
