package daemon

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/backupfile"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/store/etcd"
)

func migrationBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migration-backup",
		Short: "Save or delete the backup that etcd keeps from before the last migration",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(etcdCommand(&cobra.Command{
		Use:     "save FILE|-",
		Short:   "Write the backup to a file, which the earlier muster can restore",
		Example: "  muster migration-backup save before.backup --etcd https://etcd-1.example.com:2379 --etcd-ca etcd-ca.crt",
		Args:    settings.Arguments(1, 1),
	}, saveMigrationBackup), etcdCommand(&cobra.Command{
		Use:   "delete",
		Short: "Delete the backup from etcd",
		Args:  settings.Arguments(0, 0),
	}, deleteMigrationBackup))
	return cmd
}

// etcdCommand needs no daemon, since after a rollback none starts.
func etcdCommand(cmd *cobra.Command, run func(*cobra.Command, *etcd.Store, []string) error) *cobra.Command {
	return storeCommand(cmd, func(cmd *cobra.Command, storage storageSettings, args []string) error {
		if len(storage.Etcd) == 0 {
			return errors.New("--etcd is missing; a daemon without etcd has this backup as a file in its data directory")
		}
		config, err := storage.etcdConfig()
		if err != nil {
			return err
		}
		st, err := etcd.Open(cmd.Context(), config)
		if err != nil {
			return err
		}
		defer st.Close()
		return run(cmd, st, args)
	})
}

func saveMigrationBackup(cmd *cobra.Command, st *etcd.Store, args []string) error {
	if err := backupfile.CheckReplaceable(args[0]); err != nil {
		return err
	}
	file, err := st.KeptBackup(cmd.Context())
	if err != nil {
		return err
	}
	b, err := backupfile.Verify(file)
	if err != nil {
		return fmt.Errorf("the backup in etcd was not saved: %w", err)
	}
	if err := backupfile.Write(args[0], cmd.OutOrStdout(), file); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Saved %s. The backup holds secrets.\n", backupfile.Contents(b))
	return nil
}

func deleteMigrationBackup(cmd *cobra.Command, st *etcd.Store, _ []string) error {
	if err := st.DeleteKeptBackup(cmd.Context()); err != nil {
		return err
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Deleted the backup. etcd gets the room back when it is next compacted.")
	return nil
}
