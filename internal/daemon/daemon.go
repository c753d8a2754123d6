// Package daemon has the commands of muster that run a daemon, or that work on its store and data directory
// without one.
package daemon

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/version"
	"github.com/muster-ccm/muster/store"
)

// AddCommands adds this package's commands to the muster command.
func AddCommands(root *cobra.Command) {
	root.AddCommand(serveCommand(), restoreCommand(), migrationBackupCommand(), prepareCommand(), versionCommand())
	for _, cmd := range root.Commands() {
		if cmd.Name() == "token" {
			cmd.AddCommand(resetAdminCommand())
		}
	}
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Args:  settings.Arguments(0, 0),
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintf(cmd.OutOrStdout(), "muster %s (store format %d, %s, %s/%s)\n",
				version.String(), store.Format, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
