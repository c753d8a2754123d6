package machine

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func PurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge NAME|ID...",
		Short: "Permanently erase the records and history of retired or pending machines",
		Long: `Permanently erase the records and history of retired or pending machines.

Wait until their Nodes are gone: a Node whose record is missing is never deleted.`,
		Args: settings.Arguments(1, -1),
	}
	b := NewBatch(cmd, BatchOptions{FirstRelease: true})

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		return b.Run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			req := &musterv1.PurgeInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: dryRun}
			in, err := s.PurgeInstance(ctx, req)
			if err == nil && old.Node.GetName() != "" {
				s.NoteAtEnd(fmt.Sprintf("warning: %s still has the Node %s. Without its record, the shim will never change or delete that Node",
					old.Name, old.Node.Name))
			}
			return in, "purged", err
		})
	})
}
