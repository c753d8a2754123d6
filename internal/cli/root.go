// Package cli has the commands of muster that call a daemon, with a file for each.
//
// They reach the daemon only through package client. The commands that run a daemon or open its store are in
// package daemon.
package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/text/terminal"
	"github.com/muster-ccm/muster/internal/version"
)

// Root returns the muster command, with the client commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "The machine inventory behind a Kubernetes cloud provider for your own hardware",
		Example: `  muster serve &
  muster add r12-n07 --ip 192.0.2.7 --zone fra-a
  muster list`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().AddFlagSet(settings.FileFlags())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "server" {
			name = "servers"
		}
		return pflag.NormalizedName(name)
	})
	root.AddCommand(
		statusCommand(), consoleCommand(), nodesCommand(), sourcesCommand(), forgetClusterCommand(),
		addCommand(), getCommand(), describeCommand(), listCommand(), setCommand(),
		retireCommand(), reinstateCommand(), purgeCommand(), powerCommand(),
		maintenanceCommand(), moveCommand(), confirmCommand(), undoCommand(),
		historyCommand(), watchCommand(), explainCommand(),
		importCommand(), syncCommand(), exportCommand(), enrollCommand(), approveCommand(), profileCommand(), subnets.command(),
		poolCommand(), addressPoolCommand(), addressCommand(), tokenCommand(), caCommand(), backupCommand(),
	)
	// It is the one command that writes and has no --dry-run.
	if create, _, err := root.Find([]string{"token", "create"}); err == nil {
		addReasonFlag(create.Flags())
	}
	return root
}

// commandGroup returns a command, such as token, that only holds other commands.
func commandGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	return group
}

// PrintError prints a command's error, without any secret or control character that it quotes.
func PrintError(w io.Writer, err error) {
	for line := range strings.Lines(token.Redact(err.Error()) + "\n") {
		fmt.Fprint(terminal.Writer(w), "error: ", line)
	}
	if noted, ok := errors.AsType[errorWithNotes](err); ok {
		printer{notes: terminal.Writer(w)}.note(noted.notes...)
	}
}
