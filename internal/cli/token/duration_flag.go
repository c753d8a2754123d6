package token

import (
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/text/duration"
)

// A durationFlag sets an optional duration of a request. Unlike pflag's own, it takes days.
type durationFlag struct{ field **durationpb.Duration }

// addDurationFlag leaves the field nil unless the flag is given.
func addDurationFlag(flags *pflag.FlagSet, field **durationpb.Duration, name, usage string) {
	flags.Var(durationFlag{field}, name, usage)
}

func (durationFlag) Type() string { return "duration" }

func (f durationFlag) String() string {
	if *f.field == nil {
		return ""
	}
	return (*f.field).AsDuration().String()
}

func (f durationFlag) Set(text string) error {
	d, err := duration.Parse(text)
	if err != nil {
		return err
	}
	*f.field = durationpb.New(d)
	return nil
}
