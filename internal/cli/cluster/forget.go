package cluster

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ForgetCommand returns muster forget-cluster.
func ForgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget-cluster NAME",
		Short: "Forget the Nodes of a cluster that is gone, so that it no longer counts as silent",
		Long: `Forget the Nodes of a cluster that is gone, so that it no longer counts as silent.

Its shim must have been silent for three minutes. Its machines' records stay:
move or retire them. For a shim that had no cluster, give '' as the name.`,
		Args: settings.Arguments(1, 1),
	}
	dryRun := session.AddDryRunFlag(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		cluster, err := s.ForgetCluster(ctx, &musterv1.ForgetClusterRequest{Cluster: args[0], ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		return s.PrintOutcome("cluster", cluster, "forgotten", *dryRun)
	})
}
