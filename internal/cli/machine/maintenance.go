package machine

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/wait"
	"github.com/muster-ccm/muster/internal/fleet/fields"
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
		Long: `With --drain the shim also evicts their pods, as disruption budgets allow. Running it
again only adds to a drain. --reason is kept in the record. A filter does not change
somebody else's maintenance.`,
		Example: `  muster maintenance start r12-n07 --drain --wait --reason 'replace disk 3'
  muster maintenance start --zone fra-a --rack r12 --reason 'new switch'`,
	}
	flags, drain := cmd.Flags(), new(musterv1.Drain)
	drains := flags.Bool("drain", false, "also evict the Nodes' pods")
	flags.BoolVar(&drain.DeleteEmptydirData, fields.DeleteEmptydirData, false, "with --drain: evict pods with emptyDir volumes, whose data is lost")
	flags.BoolVar(&drain.DeleteUnmanagedPods, fields.DeleteUnmanagedPods, false, "with --drain: evict pods that no controller would make again")
	waits := flags.Bool("wait", false, "with --drain: wait until the Nodes are drained")
	timeout := flags.Duration("timeout", time.Hour, "with --wait: how long to wait; 0 is for ever")
	e := newEdit(cmd)
	e.AddForceFlag("start even if that cordons many Nodes")
	e.filters.AddFlags(flags)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		// The daemon takes the change's reason as that of the maintenance.
		start := new(musterv1.EditInstancesRequest_StartMaintenance)
		switch {
		case flags.Changed("timeout") && !*waits:
			return errors.New("--timeout needs --wait")
		case *timeout < 0:
			return errors.New("--timeout cannot be negative")
		case *drains:
			start.Drain = drain
		case *waits || len(fields.DrainPermissions(drain)) > 0:
			return errors.New("--wait, --delete-emptydir-data and --delete-unmanaged-pods need --drain")
		}
		req := &musterv1.EditInstancesRequest{Action: &musterv1.EditInstancesRequest_StartMaintenance_{StartMaintenance: start}}
		results, err := e.send(ctx, s, refs, req, "is in maintenance")
		if err != nil || !*waits || e.DryRun {
			return err
		}
		var machines []*musterv1.Instance
		for _, r := range results {
			machines = append(machines, &musterv1.Instance{Id: r.Id, Name: r.Name})
		}
		s.PrintClosingNotes()
		return wait.UntilDrained(ctx, s, machines, *timeout)
	})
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
