package cluster

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ForgetCommand returns muster forget-cluster.
func ForgetCommand() *cobra.Command {
	const short = "Forget the Nodes of a cluster that is gone, so that it no longer counts as silent"
	cmd := resource.Action("forget-cluster NAME", short, "cluster", "forgotten",
		func(ctx context.Context, s *session.Session, name string, dryRun bool) (*musterv1.Cluster, error) {
			return s.ForgetCluster(ctx, &musterv1.ForgetClusterRequest{Cluster: name, ValidateOnly: dryRun})
		})
	cmd.Long = short + `.

Its shim must have been silent for three minutes. Its machines' records stay:
move or retire them. For a shim that had no cluster, give '' as the name.`
	return cmd
}
