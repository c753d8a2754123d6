package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
)

func getCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:     "get NAME|ID...",
		Short:   "Show machines; -o yaml shows every field",
		Example: "  muster get r12-n07 -o yaml",
		Args:    settings.Arguments(1, -1),
	}, func(ctx context.Context, s *session, refs []string) error {
		all, err := s.findRecords(ctx, refs, nil)
		if err != nil {
			return err
		}
		return s.printRecords(all, len(refs) == 1)
	})
}
