package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func maintenanceCommand() *cobra.Command {
	return commandGroup("maintenance", "Start or end machines' maintenance, which keeps their Nodes cordoned",
		maintenanceStartCommand(), maintenanceEndCommand())
}

func maintenanceStartCommand() *cobra.Command {
	return maintenanceChange(&cobra.Command{
		Use:   "start NAME|ID...",
		Short: "Put machines into maintenance, so that the shim cordons their Nodes",
		Long: `Put machines into maintenance, so that the shim cordons their Nodes.

No pod is evicted: use kubectl drain for that. --reason is kept in the record.`,
		Example: `  muster maintenance start r12-n07 --reason 'replace disk 3'
  muster maintenance start --zone fra-a --rack r12 --reason 'new switch'`,
	}, "is in maintenance", func(old *musterv1.Maintenance, reason string) *musterv1.Maintenance {
		return &musterv1.Maintenance{Reason: cmp.Or(reason, old.GetReason())}
	})
}

func maintenanceEndCommand() *cobra.Command {
	return maintenanceChange(&cobra.Command{
		Use:   "end NAME|ID...",
		Short: "End machines' maintenance, so that the shim uncordons the Nodes that it has cordoned",
		Example: `  muster maintenance end r12-n07
  muster maintenance end --zone fra-a --rack r12`,
	}, "is out of maintenance", func(*musterv1.Maintenance, string) *musterv1.Maintenance { return nil })
}

// maintenanceChange completes a command that gives each record the maintenance that next returns.
func maintenanceChange(
	cmd *cobra.Command, outcome string, next func(old *musterv1.Maintenance, reason string) *musterv1.Maintenance,
) *cobra.Command {
	b := newBatch(cmd, batchOptions{undoable: true})
	b.filters.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		return b.run(ctx, s, refs, s.updating(ctx, outcome, func(in *musterv1.Instance) ([]string, error) {
			in.Maintenance = next(in.Maintenance, s.reason)
			return []string{"maintenance"}, nil
		}))
	})
}
