package daemon

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

func resetAdminCommand() *cobra.Command {
	return storeCommand(&cobra.Command{
		Use:   "reset-admin",
		Short: "Replace a lost admin token, by writing to the store itself",
		Long: `Replace a lost admin token, by writing to the store itself.

Give the daemon's --data-dir, --etcd or --config. On bbolt, stop the daemon first.
The token called admin stops working, and the new one is written to admin.token.`,
		Args: settings.Arguments(0, 0),
	}, func(cmd *cobra.Command, storage storageSettings, _ []string) error {
		errNoStore := errors.New("that store is empty; give the daemon's own --data-dir, --etcd or --config")
		if storage.DataDir != "" && len(storage.Etcd) == 0 && !dataDir(storage.DataDir).has(databaseFile) {
			return errNoStore
		}
		dir, st, err := storage.open(cmd.Context())
		if err != nil {
			return err
		}
		defer st.Close()
		l, err := ledger.Open(cmd.Context(), st, slog.New(slog.DiscardHandler), tables.All...)
		if err != nil {
			return err
		}
		defer l.Close()
		if l.Latest().Head.Revision == 0 {
			return errNoStore
		}
		secret, err := token.Tokens{Ledger: l}.ResetAdmin(cmd.Context(), auth.Caller{Name: token.ResetActor})
		if err == nil {
			err = dir.saveAdminToken(secret)
		}
		if err == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "The new admin token is in %s.\n", dir.path(settings.AdminTokenFile))
		}
		return err
	})
}
