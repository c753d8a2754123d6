package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
)

func getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME|ID...",
		Short: "Show machines; -o yaml shows every field",
		Long:  "Show machines; -o yaml shows every field.\n\n" + identifiersHelp,
		Example: `  muster get r12-n07 -o yaml
  muster get 192.0.2.7 -o name`,
		Args: settings.Arguments(1, -1),
	}
	addOutputFlag(cmd.Flags(), formatTable, formatWide, formatName, formatJSON, formatYAML)

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		all, err := s.findEach(ctx, refs, s.identify)
		if err != nil {
			return err
		}
		return s.printRecords(ctx, all, len(refs) == 1)
	})
}
