package machine

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/cli/source"
	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ApproveCommand returns muster approve.
func ApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve NAME|ID...",
		Short: "Put machines that have enrolled into service",
		Long: `{seq} in --name is the lowest number whose name is free. Machines are numbered by
rack unit, or else in the order in which they enrolled; --dry-run shows the result.

With --file, each row of a spreadsheet finds a pending machine by its serial or MAC,
and gives it a name, addresses and any other field. A file with errors changes nothing.`,
		Example: `  muster approve ubuntu-3f9a1c0b --name r12-n07
  muster approve r12-n07-7d2e4a61 --replaces r12-n07
  muster approve --rack r12 --name 'r12-n{seq:02}' --ip-from r12
  muster approve -f rack12.csv --set rack=r12`,
	}
	name := cmd.Flags().String("name", "", "a new name for the machine, or a pattern such as r12-n{seq:02} for several")
	settings.RefuseEmpty(cmd.Flags(), "give a name, or leave the flag out", "name")
	ipFrom := addIPFromFlag(cmd.Flags(), "replace each machine's DHCP lease by a free address of this `subnet`")
	replaces := cmd.Flags().String("replaces", "", "give its hardware to this existing `record` instead, such as after a repair")
	file := cmd.Flags().StringP("file", "f", "", "a spreadsheet `file` with a row for each machine, or - for standard input")
	columns := importer.Options{ForApproval: true}
	source.AddMapAndSetFlags(cmd.Flags(), &columns)
	source.AddFormatFlags(cmd.Flags(), &columns)
	e := newEdit(cmd)
	e.AddForceFlag("approve a machine even if that may harm a running Node")
	e.filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		switch given := cmd.Flags().Changed; {
		case given("file") && (len(refs) > 0 || len(e.filters) > 0 || *name+*replaces != "" || given("ip-from")):
			return errors.New("--file names the machines, so it goes with no names or filters, nor with --name, --ip-from or --replaces")
		case given("file"):
			return source.ApproveFile(ctx, s, *file, cmd.InOrStdin(), columns, e.Options)
		case len(columns.Map)+len(columns.Set) > 0 || given("format") || given("encoding"):
			return errors.New("--map, --set, --format and --encoding need --file")
		case given("replaces") && (len(refs) != 1 || *replaces == ""):
			return errors.New("--replaces takes a value, and goes with one machine")
		}
		outcome := "approved"
		if *replaces != "" {
			outcome = "has the hardware of " + refs[0]
		}
		e.showsChanges = len(*ipFrom) > 0 || strings.Contains(*name, "{") // the daemon has chosen the values
		approve := &musterv1.EditInstancesRequest_Approve{Name: *name, Replaces: *replaces, IpFrom: *ipFrom}
		action := &musterv1.EditInstancesRequest_Approve_{Approve: approve}
		return e.run(ctx, s, refs, &musterv1.EditInstancesRequest{Action: action}, outcome)
	})
}

// MoveCommand returns muster move.
func MoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move NAME|ID... --to CLUSTER",
		Short: "Give machines to another cluster",
		Long: `Drain and delete their Nodes first: a machine whose Node is Ready is refused.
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

// ConfirmCommand returns muster confirm.
func ConfirmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "confirm NAME|ID...",
		Short: "Say that restored records are right, so that their frozen Nodes follow them again",
		Long: `After a restore, the shim freezes each Node that has followed a newer record.
Check the record first: the Node gets its labels, taints and addresses, and muster
undo cannot take a confirmation back.`,
		Example: `  muster confirm r12-n07
  muster confirm --cluster prod --reason 'restored the backup of Monday'`,
	}
	e := newEdit(cmd)
	e.filters.AddFlags(cmd.Flags())

	action := &musterv1.EditInstancesRequest_ConfirmRestored_{ConfirmRestored: new(musterv1.EditInstancesRequest_ConfirmRestored)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "confirmed")
}

// RetireCommand returns muster retire.
func RetireCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retire NAME|ID...",
		Short: "Mark machines as gone, which lets their Nodes be deleted once they are not Ready",
		Example: `  muster retire r12-n07
  muster retire --rack r12 --dry-run`,
	}
	e := newEdit(cmd)
	e.AddForceFlag("retire machines even if that disturbs many that have Nodes")
	e.filters.AddFlags(cmd.Flags())

	action := &musterv1.EditInstancesRequest_Retire_{Retire: new(musterv1.EditInstancesRequest_Retire)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "retired")
}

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

	action := &musterv1.EditInstancesRequest_Reinstate_{Reinstate: new(musterv1.EditInstancesRequest_Reinstate)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "reinstated")
}

// PurgeCommand returns muster purge.
func PurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge NAME|ID...",
		Short: "Permanently erase the records and history of retired or pending machines",
		Long: `A record that still has a Node is refused, because a Node without its record is
never deleted.`,
	}
	e := newEdit(cmd)
	e.AddForceFlag("purge a record even if it has a Node")

	action := &musterv1.EditInstancesRequest_Purge_{Purge: new(musterv1.EditInstancesRequest_Purge)}
	return e.command(&musterv1.EditInstancesRequest{Action: action}, "purged")
}
