package machine

import (
	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// MaintenanceCommand returns muster maintenance.
func MaintenanceCommand() *cobra.Command {
	return session.Group("maintenance", "Start or end machines' maintenance, which keeps their Nodes cordoned",
		maintenanceStartCommand(), maintenanceEndCommand())
}

func maintenanceStartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start NAME|ID...",
		Short: "Put machines into maintenance, so that the shim cordons their Nodes",
		Long: `No pod is evicted: use kubectl drain for that. --reason is kept in the record.
A filter leaves a machine that is already in maintenance as it is.`,
		Example: `  muster maintenance start r12-n07 --reason 'replace disk 3'
  muster maintenance start --zone fra-a --rack r12 --reason 'new switch'`,
	}
	e := newEdit(cmd)
	e.AddForceFlag("start even if that cordons many Nodes")
	e.filters.AddFlags(cmd.Flags())

	// The daemon takes the change's reason as that of the maintenance.
	action := &musterv1.EditInstancesRequest_StartMaintenance_{StartMaintenance: new(musterv1.EditInstancesRequest_StartMaintenance)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "is in maintenance")
}

func maintenanceEndCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "end NAME|ID...",
		Short: "End machines' maintenance, so that the shim uncordons the Nodes that it has cordoned",
		Long:  `A filter that finds different people's work is refused, unless you add --maintenance.`,
		Example: `  muster maintenance end r12-n07
  muster maintenance end --zone fra-a --rack r12`,
	}
	e := newEdit(cmd)
	e.filters.AddFlags(cmd.Flags())

	action := &musterv1.EditInstancesRequest_EndMaintenance_{EndMaintenance: new(musterv1.EditInstancesRequest_EndMaintenance)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "is out of maintenance")
}
