package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List machines, other than retired ones unless asked",
		Example: `  muster list --zone fra-a -l example.com/gpu
  muster list --state all -o wide`,
		Args: settings.Arguments(0, 0),
	}
	f := filters{}
	f.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		return s.printListing(s.listRecords(ctx, f))
	})
}
