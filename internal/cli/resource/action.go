package resource

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
)

// Action returns a command that makes one call for each name.
func Action[M output.NamedMessage](use, short, kind, outcome string,
	call func(ctx context.Context, s *session.Session, name string, dryRun bool) (M, error),
) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, names []string) error {
		return CallForEach(s, names, kind, outcome, *dryRun, func(name string) (output.NamedMessage, error) {
			return call(ctx, s, name, *dryRun)
		})
	})
}

// CallForEach prints the outcome of one call for each name. It goes on if the daemon refuses one.
func CallForEach(s *session.Session, names []string, kind, outcome string, dryRun bool, call func(name string) (output.NamedMessage, error)) error {
	var problems []error
	for _, name := range names {
		result, err := call(name)
		switch {
		case err == nil:
			if warned, canWarn := result.(output.WarnedMessage); canWarn {
				s.NoteWarning(warned)
			}
			problems = append(problems, s.PrintOutcome(kind, result, outcome, dryRun))
		case session.IsAboutOneRecord(err):
			problems = append(problems, s.DescribeError(err))
		default:
			return errors.Join(append(problems, s.DescribeError(err))...)
		}
	}
	return errors.Join(problems...)
}
