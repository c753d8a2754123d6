package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func reinstateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reinstate NAME|ID...",
		Short: "Return retired machines to service",
		Example: `  muster reinstate r12-n07
  muster reinstate --rack r12`,
	}
	b := newBatch(cmd, batchOptions{firstRelease: true})
	b.filters.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		if len(b.filters) > 0 {
			b.filters["state"] = cmp.Or(b.filters["state"], "retired")
		}
		return b.run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			req := &musterv1.ReinstateInstanceRequest{Ref: old.Id, Etag: old.Etag, ValidateOnly: dryRun}
			in, err := s.ReinstateInstance(ctx, req)
			return in, outcomeOf(old, in, "reinstated"), err
		})
	})
}
