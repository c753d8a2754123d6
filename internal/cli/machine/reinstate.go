package machine

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func ReinstateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reinstate NAME|ID...",
		Short: "Return retired machines to service",
		Example: `  muster reinstate r12-n07
  muster reinstate --rack r12`,
	}
	b := NewBatch(cmd, BatchOptions{FirstRelease: true})
	b.Filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		if len(b.Filters) > 0 {
			b.Filters["state"] = cmp.Or(b.Filters["state"], "retired")
		}
		return b.Run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			req := &musterv1.ReinstateInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: dryRun}
			in, err := s.ReinstateInstance(ctx, req)
			return in, outcomeOf(old, in, "reinstated"), err
		})
	})
}
