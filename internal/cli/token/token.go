// Package token has the commands for tokens.
package token

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/duration"
)

// Command returns muster token.
func Command() *cobra.Command {
	return session.Group("token", "Create, list, rotate and revoke tokens",
		createCommand(), listCommand(), rotateCommand(), revokeCommand())
}

// addDurationFlag leaves the field nil unless the flag is given. Unlike pflag's own, it takes days.
func addDurationFlag(flags *pflag.FlagSet, field **durationpb.Duration, name, usage string) {
	flags.Func(name, usage, func(text string) error {
		d, err := duration.Parse(text)
		*field = durationpb.New(d)
		return err
	})
}
