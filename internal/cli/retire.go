package cli

import (
	"context"

	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func retireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire NAME|ID...",
		Short: "Mark machines as gone, which lets their Nodes be deleted once they are not Ready",
		Example: `  muster retire r12-n07
  muster retire --rack r12 --dry-run`,
	}
	b := newBatch(cmd, batchOptions{firstRelease: true, undoable: true})
	b.filters.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		return b.run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			req := &musterv1.RetireInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: dryRun}
			in, err := s.RetireInstance(ctx, req)
			return in, outcomeOf(old, in, "retired"), err
		})
	})
}
