package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func approveCommand() *cobra.Command {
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
	addMapAndSetFlags(cmd.Flags(), &columns)
	b := newBatch(cmd, batchOptions{firstRelease: true})
	b.filters.addFlags(cmd.Flags())

	return clientCommand(cmd, func(ctx context.Context, s *session, refs []string) error {
		switch {
		case cmd.Flags().Changed("file") && (len(refs) > 0 || len(b.filters) > 0 || *name+*replaces != ""):
			return errors.New("--file names the machines, so it goes with no names or filters, nor with --name or --replaces")
		case cmd.Flags().Changed("file"):
			return s.approveFile(ctx, cmd, *file, columns, b.question)
		case len(columns.Map)+len(columns.Set) > 0:
			return errors.New("--map and --set need --file")
		}
		if (cmd.Flags().Changed("name") || cmd.Flags().Changed("replaces")) && (len(refs) != 1 || *name+*replaces == "") {
			return errors.New("--name and --replaces take a value, and go with one machine")
		}
		if len(b.filters) > 0 {
			b.filters["state"] = cmp.Or(b.filters["state"], "pending")
		}
		return b.run(ctx, s, refs, func(old *musterv1.Instance, dryRun bool) (*musterv1.Instance, string, error) {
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

func (s *session) approveFile(ctx context.Context, cmd *cobra.Command, path string, columns importer.Options, q question) error {
	if s.isOldDaemon(ctx) {
		return s.tooOldError()
	}
	file, err := s.readMachines(ctx, path, cmd.InOrStdin(), columns)
	if err != nil {
		return err
	}
	dryRun, _ := cmd.Flags().GetBool("dry-run")
	return s.runImport(ctx, &musterv1.ImportInstancesRequest{Rows: file.Rows, Approve: true, AlwaysReport: true, ValidateOnly: dryRun}, q)
}
