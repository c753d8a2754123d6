package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/text/bounded"
)

// backupLimit is far above any real store, since a backup that cannot be restored is lost.
var backupLimit = bounded.Limit{Bytes: 64 << 30, Cure: "use another backup"}

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE|-",
		Short: "Verify a backup, and load it into an empty store of either kind",
		Long: `Verify a backup, and load it into an empty store of either kind.

Run it before a daemon first starts on that store, with the daemon's --data-dir,
--etcd or --config. If it is interrupted, run it again.`,
		Example: `  muster restore muster.backup --data-dir /var/lib/muster
  muster restore muster.backup --etcd https://etcd-1.example.com:2379 --etcd-ca etcd-ca.crt`,
		Args: arguments(1, 1),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only verify the file")

	return storeCommand(cmd, func(cmd *cobra.Command, storage storageSettings, args []string) error {
		input := cmd.InOrStdin()
		if args[0] != "-" {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			input = file
		}
		b, err := readBackup(input)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if *dryRun {
			fmt.Fprintf(cmd.ErrOrStderr(), "The backup is sound, and holds %s.\n", contents(b))
			return nil
		}

		dir, st, err := storage.open(cmd.Context())
		if err != nil {
			return err
		}
		defer st.Close()
		switch err := b.Restore(cmd.Context(), st); {
		case errors.Is(err, backup.ErrNotEmpty) && len(storage.Etcd) > 0:
			return fmt.Errorf("%w, and was left as it is; give another --etcd-prefix", err)
		case errors.Is(err, backup.ErrNotEmpty):
			return fmt.Errorf("%w, and was left as it is; move %s aside, or give another --data-dir", err, dir.path(databaseFile))
		case err != nil:
			return fmt.Errorf("%w; run the restore again", err)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Restored %s, with the history, tokens and CA.\n", contents(b))
		if !dir.has(adminTokenFile) {
			fmt.Fprintf(cmd.ErrOrStderr(), "A backup has no token's secret. For the CLI on this machine, %s.\n", noAdminTokenCure)
		}
		return nil
	})
}

// readBackup reads no more than the first bytes of what is no backup.
func readBackup(input io.Reader) (*backup.Backup, error) {
	file, err := io.ReadAll(io.LimitReader(input, int64(len(backup.Magic))))
	if err == nil && string(file) == backup.Magic {
		file, err = backupLimit.ReadRest(file, input)
	}
	if err != nil {
		return nil, err
	}
	return backup.Read(file)
}
