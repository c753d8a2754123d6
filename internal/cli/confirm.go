package cli

import (
	"context"

	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func confirmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "confirm NAME|ID...",
		Short: "Say that restored records are right, so that their frozen Nodes follow them again",
		Long: `Say that restored records are right, so that their frozen Nodes follow them again.

After a restore, the shim freezes each Node that has followed a newer record.
Check the record first: the Node gets its labels, taints and addresses, and muster
undo cannot take a confirmation back.`,
		Example: `  muster confirm r12-n07
  muster confirm --cluster prod --reason 'restored the backup of Monday'`,
	}
	b := newBatch(cmd, batchOptions{})
	b.filters.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		return b.run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			in, err := s.ConfirmInstance(ctx, &musterv1.ConfirmInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: dryRun})
			return in, "confirmed", err
		})
	})
}
