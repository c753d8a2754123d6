package machine

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
)

// GetCommand returns muster get.
func GetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME|ID...",
		Short: "Show machines; -o yaml shows every field",
		Long:  "Show machines; -o yaml shows every field.\n\n" + selection.IdentifiersHelp,
		Example: `  muster get r12-n07 -o yaml
  muster get 192.0.2.7 -o name`,
	}
	output.AddFlag(cmd.Flags(), output.Table, output.Wide, output.Name, output.JSON, output.YAML)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		all, err := selection.FindEach(ctx, s, refs, selection.Identify)
		if err != nil {
			return err
		}
		if s.ForPrograms() {
			return s.PrintRecords(all, len(refs) == 1)
		}
		return printListing(s, output.ListingOf(all))
	})
}
