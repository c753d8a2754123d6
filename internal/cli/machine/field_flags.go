package machine

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// addFieldFlags adds the flags with which add and set give values to a record's fields.
func addFieldFlags(flags *pflag.FlagSet) {
	for _, f := range fields.All {
		switch {
		case f.Flag == "":
		case f.IsList():
			flags.StringSlice(f.Flag, nil, f.Usage)
		case f.IsRepeatable(): // a value may have commas
			flags.StringArray(f.Flag, nil, f.Usage)
		default:
			flags.String(f.Flag, "", f.Usage)
		}
	}
}

// readFieldFlags puts the values of those flags into a record, and returns the fields and keys that they clear.
func readFieldFlags(flags *pflag.FlagSet, in *musterv1.Instance) (toClear []string, _ error) {
	var problems []error
	for _, f := range fields.All {
		if !flags.Changed(f.Flag) {
			continue
		}
		value := flags.Lookup(f.Flag).Value
		values := []string{value.String()}
		if list, ok := value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		cleared, err := f.ReadFlag(in, values...)
		toClear = append(toClear, cleared...)
		if err != nil {
			problems = append(problems, fmt.Errorf("--%s: %w", f.Flag, err))
		}
	}
	return toClear, errors.Join(problems...)
}
