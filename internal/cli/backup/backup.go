// Package backup has the command that saves a copy of a running daemon.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/backupfile"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/atomicfile"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster backup.
func Command() *cobra.Command {
	// People take a backup before they upgrade, so this must work with an older daemon.
	cmd := session.UncheckedCommand(&cobra.Command{
		Use:   "backup FILE|-",
		Short: "Save a consistent copy of a running daemon's records, history, tokens and CA",
		Long: `The file holds the CA's private key: protect it like the admin token. It is
verified before it is written, and replaces only an earlier backup.`,
	}, func(ctx context.Context, s *session.Session, args []string) error {
		path := args[0]
		if err := backupfile.CheckReplaceable(path); err != nil {
			return err
		}
		file, err := downloadBackup(ctx, s)
		if err != nil {
			return err
		}
		b, err := backupfile.Verify(file)
		if err != nil {
			return fmt.Errorf("the daemon's backup was not saved: %w", err)
		}
		if path == "-" {
			_, err = s.Exact.Write(file)
		} else {
			err = atomicfile.Write(path, file, 0o600)
		}
		if err == nil {
			fmt.Fprintf(s.Notes, "Saved %s. The backup holds secrets.\n", backupfile.Contents(b))
		}
		return err
	})
	cmd.Flag("output").Hidden = true
	return cmd
}

func downloadBackup(ctx context.Context, s *session.Session) (file []byte, err error) {
	stream, err := s.StreamBackup(ctx, &musterv1.StreamBackupRequest{MaxFormat: backupfile.MaxFormat})
	for err == nil {
		var part *musterv1.StreamBackupResponse
		part, err = stream.Recv()
		file = append(file, part.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		return file, nil
	}
	return nil, err
}
