package source

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func ApproveFile(ctx context.Context, s *session.Session, cmd *cobra.Command, path string, columns importer.Options, q session.Question) error {
	if s.IsOldDaemon(ctx) {
		return s.TooOldError()
	}
	file, err := readMachines(ctx, s, path, cmd.InOrStdin(), columns)
	if err != nil {
		return err
	}
	dryRun, _ := cmd.Flags().GetBool("dry-run")
	return runImport(ctx, s, &musterv1.ImportInstancesRequest{Rows: file.Rows, Approve: true, AlwaysReport: true, ValidateOnly: dryRun}, q)
}
