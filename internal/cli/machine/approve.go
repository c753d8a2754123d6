package machine

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/source"
	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ApproveCommand returns muster approve.
func ApproveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve NAME|ID...",
		Short: "Put machines that have enrolled into service",
		Long: `Put machines that have enrolled into service.

With --file, each row of a spreadsheet finds a pending machine by its serial or MAC,
and gives it a name, addresses and any other field. A file with errors changes nothing.`,
		Example: `  muster approve ubuntu-3f9a1c0b --name r12-n07
  muster approve r12-n07-7d2e4a61 --replaces r12-n07
  muster approve --zone fra-a
  muster approve -f rack12.csv --set rack=r12`,
	}
	name := cmd.Flags().String("name", "", "a new name for the machine")
	replaces := cmd.Flags().String("replaces", "", "give its hardware to this existing `record` instead, such as after a repair")
	file := cmd.Flags().StringP("file", "f", "", "a spreadsheet `file` with a row for each machine, or - for standard input")
	columns := importer.Options{ForApproval: true}
	source.AddMapAndSetFlags(cmd.Flags(), &columns)
	e := newEdit(cmd)
	e.filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		switch given := cmd.Flags().Changed; {
		case given("file") && (len(refs) > 0 || len(e.filters) > 0 || *name+*replaces != ""):
			return errors.New("--file names the machines, so it goes with no names or filters, nor with --name or --replaces")
		case given("file"):
			return source.ApproveFile(ctx, s, *file, cmd.InOrStdin(), columns, e.Options)
		case len(columns.Map)+len(columns.Set) > 0:
			return errors.New("--map and --set need --file")
		case (given("name") || given("replaces")) && (len(refs) != 1 || *name+*replaces == ""):
			return errors.New("--name and --replaces take a value, and go with one machine")
		}
		outcome := "approved"
		if *replaces != "" {
			outcome = "has the hardware of " + refs[0]
		}
		action := &musterv1.EditInstancesRequest_Approve_{Approve: &musterv1.EditInstancesRequest_Approve{Name: *name, Replaces: *replaces}}
		return e.run(ctx, s, refs, &musterv1.EditInstancesRequest{Action: action}, outcome)
	})
}
