// Package backup has the command that saves a copy of a running daemon.
package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/backupfile"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster backup.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE|DIRECTORY|-",
		Short: "Save a consistent copy of a running daemon's records, history, tokens and CA",
		Long: `The file holds the CA's private key: protect it like the admin token. It is
verified before it is written, and replaces only an earlier backup.`,
		Example: `  muster backup muster.backup
  muster backup /backups --keep-days 30`,
	}
	keepDays := cmd.Flags().Uint("keep-days", 0,
		"save into a directory, and then keep only its 24 newest backups, and one for each of this many `days`")

	// People take a backup before they upgrade, so this must work with an older daemon.
	session.UncheckedCommand(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		if !cmd.Flags().Changed("keep-days") {
			return save(ctx, s, args[0])
		}
		return saveAndRemoveOld(ctx, s, args[0], *keepDays)
	})
	cmd.Flag("output").Hidden = true
	return cmd
}

func saveAndRemoveOld(ctx context.Context, s *session.Session, dir string, keepDays uint) error {
	if _, err := os.ReadDir(dir); err != nil {
		return fmt.Errorf("--keep-days needs a directory: %w", err)
	}
	name := time.Now().UTC().Format(nameLayout)
	if err := save(ctx, s, filepath.Join(dir, name)); err != nil {
		return err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, old := range backupsToRemove(files, name, keepDays) {
		if err := os.Remove(filepath.Join(dir, old)); err != nil {
			return err
		}
		fmt.Fprintf(s.Notes, "Removed %s.\n", old)
	}
	return nil
}

func save(ctx context.Context, s *session.Session, path string) error {
	if err := backupfile.CheckReplaceable(path); err != nil {
		return err
	}
	if path == "-" {
		if err := s.MakePrivate(); err != nil {
			return err
		}
	}
	file, err := downloadBackup(ctx, s)
	if err != nil {
		return err
	}
	b, err := backupfile.Verify(file)
	if err != nil {
		return fmt.Errorf("the daemon's backup was not saved: %w", err)
	}
	if err := backupfile.Write(path, s.Exact, file); err != nil {
		return err
	}
	fmt.Fprintf(s.Notes, "Saved %s. The backup holds secrets.\n", backupfile.Contents(b))
	return nil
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
