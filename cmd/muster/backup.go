package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/backup"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

func backupCommand() *cobra.Command {
	cmd := clientCommand(&cobra.Command{
		Use:   "backup FILE|-",
		Short: "Save a consistent copy of a running daemon's records, history, tokens and CA",
		Long: `Save a consistent copy of a running daemon's records, history, tokens and CA.

The file holds the CA's private key: keep it as you would the admin token. It is
verified before it is written, and replaces only an earlier backup.`,
		Args: arguments(1, 1),
	}, func(ctx context.Context, s *session, args []string) error {
		path := args[0]
		if err := checkReplaceable(path); err != nil {
			return err
		}
		file, err := s.download(ctx)
		if err != nil {
			return err
		}
		b, err := backup.Read(file)
		if err != nil {
			return fmt.Errorf("the daemon's backup was not saved: %w", err)
		}
		if path == "-" {
			_, err = s.exact.Write(file)
		} else {
			err = writeFile(path, file, 0o600)
		}
		if err == nil {
			fmt.Fprintf(s.notes, "Saved %s. The backup holds secrets.\n", contents(b))
		}
		return err
	})
	cmd.Flag("output").Hidden = true
	return cmd
}

// checkReplaceable keeps a slip of the hand from replacing a database or a device.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	switch {
	case path == "-" || errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file; name one, or - for standard output", path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if start, _ := io.ReadAll(io.LimitReader(file, int64(len(backup.Magic)))); string(start) != backup.Magic {
		return fmt.Errorf("%s exists, and is not a backup; choose another name", path)
	}
	return nil
}

func (s *session) download(ctx context.Context) (file []byte, err error) {
	stream, err := s.StreamBackup(ctx, &musterv1.StreamBackupRequest{MaxFormat: store.Format})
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

func contents(b *backup.Backup) string {
	total := 0
	for _, count := range inventory.Count(b.Snapshot) {
		total += count
	}
	if total == 1 {
		return "1 record"
	}
	return fmt.Sprint(total, " records")
}
