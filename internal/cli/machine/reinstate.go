package machine

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ReinstateCommand returns muster reinstate.
func ReinstateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reinstate NAME|ID...",
		Short: "Return retired machines to service",
		Example: `  muster reinstate r12-n07
  muster reinstate --rack r12`,
	}
	e := newEdit(cmd)
	e.filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		action := &musterv1.EditInstancesRequest_Reinstate_{Reinstate: new(musterv1.EditInstancesRequest_Reinstate)}
		return e.run(ctx, s, refs, &musterv1.EditInstancesRequest{Action: action}, "reinstated")
	})
}
