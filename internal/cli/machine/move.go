package machine

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// MoveCommand returns muster move.
func MoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move NAME|ID... --to CLUSTER",
		Short: "Give machines to another cluster",
		Long: `Give machines to another cluster.

Drain and delete their Nodes first: a machine whose Node is Ready is refused.
A providerID that belonged to the old cluster is dropped.`,
		Example: `  muster move r12-n07 r12-n08 --to staging
  muster move --cluster prod --node none --to staging --dry-run`,
	}
	to := cmd.Flags().String("to", "", "the `cluster` that gets the machines")
	e := newEdit(cmd)
	e.AddForceFlag("move a machine even if its Node is Ready")
	e.filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		cluster := strings.ToLower(strings.TrimSpace(*to))
		if cluster == "" {
			return errors.New("name the cluster that gets the machines, as in: muster move r12-n07 --to staging")
		}
		action := &musterv1.EditInstancesRequest_Move_{Move: &musterv1.EditInstancesRequest_Move{Cluster: cluster}}
		return e.run(ctx, s, refs, &musterv1.EditInstancesRequest{Action: action}, "moved to "+cluster)
	})
}
