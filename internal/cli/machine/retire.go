package machine

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func RetireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire NAME|ID...",
		Short: "Mark machines as gone, which lets their Nodes be deleted once they are not Ready",
		Example: `  muster retire r12-n07
  muster retire --rack r12 --dry-run`,
	}
	b := NewBatch(cmd, BatchOptions{FirstRelease: true, undoable: true})
	b.Filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		return b.Run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			req := &musterv1.RetireInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: dryRun}
			in, err := s.RetireInstance(ctx, req)
			return in, outcomeOf(old, in, "retired"), err
		})
	})
}
