package machine

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func ConfirmCommand() *cobra.Command {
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
	b := NewBatch(cmd, BatchOptions{})
	b.Filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		return b.Run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			in, err := s.ConfirmInstance(ctx, &musterv1.ConfirmInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: dryRun})
			return in, "confirmed", err
		})
	})
}
