package machine

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/source"
	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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
	b := NewBatch(cmd, BatchOptions{FirstRelease: true})
	b.Filters.AddFlags(cmd.Flags())

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		switch {
		case cmd.Flags().Changed("file") && (len(refs) > 0 || len(b.Filters) > 0 || *name+*replaces != ""):
			return errors.New("--file names the machines, so it goes with no names or filters, nor with --name or --replaces")
		case cmd.Flags().Changed("file"):
			return source.ApproveFile(ctx, s, cmd, *file, columns, b.Question)
		case len(columns.Map)+len(columns.Set) > 0:
			return errors.New("--map and --set need --file")
		}
		if (cmd.Flags().Changed("name") || cmd.Flags().Changed("replaces")) && (len(refs) != 1 || *name+*replaces == "") {
			return errors.New("--name and --replaces take a value, and go with one machine")
		}
		if len(b.Filters) > 0 {
			b.Filters["state"] = cmp.Or(b.Filters["state"], "pending")
		}
		return b.Run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
			in, err := s.ApproveInstance(ctx, &musterv1.ApproveInstanceRequest{
				Ref: old.Id, Name: *name, Replaces: *replaces, Etag: old.Etag, ValidateOnly: dryRun,
			})
			if *replaces != "" {
				return in, "has the hardware of " + old.Name, err
			}
			return in, outcomeOf(old, in, "approved"), err
		})
	})
}
