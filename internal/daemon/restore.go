package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/cli/backupfile"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE|-",
		Short: "Verify a backup, and load it into an empty store of either kind",
		Long: `Verify a backup, and load it into an empty store of either kind.

Run it before a daemon first starts on that store, with the daemon's --data-dir,
--etcd or --config. If it is interrupted, run it again.`,
		Example: `  muster restore muster.backup --data-dir /var/lib/muster
  muster restore muster.backup --etcd https://etcd-1.example.com:2379 --etcd-ca etcd-ca.crt`,
		Args: settings.Arguments(1, 1),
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
		b, err := backupfile.Read(input)
		if err != nil {
			return fmt.Errorf("%s: %w", args[0], err)
		}
		if *dryRun {
			fmt.Fprintf(cmd.ErrOrStderr(), "The backup is sound, and holds %s.\n", backupfile.Contents(b))
			return nil
		}

		machinePauses, err := pool.PauseAll(b.Snapshot)
		if err != nil {
			return err
		}
		addressPauses, err := address.PauseAll(b.Snapshot)
		if err != nil {
			return err
		}
		suspensions, err := token.SuspendAll(b.Snapshot)
		if err != nil {
			return err
		}
		logged, err := changelog.OpsOf(b.Snapshot, auth.Caller{Name: token.RestoreActor},
			&musterv1.ChangeItem{Kind: "backup", Action: "restored", Name: strings.ToValidUTF8(filepath.Base(args[0]), "?")})
		if err != nil {
			return err
		}
		dir, st, err := storage.open(cmd.Context())
		if err != nil {
			return err
		}
		defer st.Close()
		err = b.Restore(cmd.Context(), st, slices.Concat(machinePauses, addressPauses, suspensions, logged, install.EndAll(b.Snapshot))...)
		switch {
		case errors.Is(err, backup.ErrNotEmpty) && len(storage.Etcd) > 0:
			return fmt.Errorf("%w, and was left as it is; give another --etcd-prefix", err)
		case errors.Is(err, backup.ErrNotEmpty):
			return fmt.Errorf("%w, and was left as it is; move %s aside, or give another --data-dir",
				err, dir.path(databaseFile))
		case err != nil:
			return fmt.Errorf("%w; run the restore again", err)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Restored %s, with the history, tokens and CA.\n", backupfile.Contents(b))
		if len(suspensions) > 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), "Every token but the daemon's own admin token and the shims' is suspended, "+
				"because it may have been revoked after the backup. Check them with muster token list, and then run muster token resume.")
		}
		if len(machinePauses) > 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), "Every machine pool is paused, because the backup may lack a recent change, "+
				"such as a maintenance. Check each one with muster pool get, and then run muster pool resume.")
		}
		if len(addressPauses) > 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), "Every address pool is paused, because the backup lacks the addresses that were handed out "+
				"after it. Once every cluster's shim is connected again, run muster address-pool resume.")
		}
		if !dir.has(settings.AdminTokenFile) {
			fmt.Fprintf(cmd.ErrOrStderr(), "A backup has no token's secret. For the CLI on this machine, %s.\n",
				settings.NoAdminTokenAdvice)
		}
		return nil
	})
}
