package source

import (
	"context"
	"io"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/write"
	"github.com/muster-ccm/muster/internal/importer"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ApproveFile is muster approve --file: an import in which each row finds a pending machine.
func ApproveFile(ctx context.Context, s *session.Session, path string, stdin io.Reader, columns importer.Options, o *write.Options) error {
	file, err := readMachines(ctx, s, path, stdin, columns)
	if err != nil {
		return err
	}
	return runImport(ctx, s, &musterv1.ImportInstancesRequest{Rows: file.Rows, Approve: true}, o)
}
