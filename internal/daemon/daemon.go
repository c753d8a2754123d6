// Package daemon has the commands of muster that run a daemon, or that work on its store and data directory
// without one.
package daemon

import "github.com/spf13/cobra"

// AddCommands adds this package's commands to the muster command.
func AddCommands(root *cobra.Command) {
	root.AddCommand(serveCommand(), restoreCommand(), prepareCommand(), versionCommand())
	for _, cmd := range root.Commands() {
		if cmd.Name() == "token" {
			cmd.AddCommand(resetAdminCommand())
		}
	}
}
