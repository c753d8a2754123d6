package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func purgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge NAME|ID...",
		Short: "Erase retired or pending machines' records and history for good",
		Long: `Erase retired or pending machines' records and history for good.

Wait until their Nodes are gone: a Node whose record is missing is never deleted.`,
		Args: settings.Arguments(1, -1),
	}
	b := newBatch(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		return b.run(ctx, s, refs, func(old *musterv1.Instance) (*musterv1.Instance, string, error) {
			in, err := s.PurgeInstance(ctx, &musterv1.PurgeInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: *b.dryRun})
			return in, "purged", err
		})
	})
}
