// Command muster is the inventory daemon, and its command-line client.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/text/terminal"
	"github.com/muster-ccm/muster/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills

	if err := rootCommand().ExecuteContext(ctx); err != nil {
		for line := range strings.Lines(token.Redact(err.Error()) + "\n") {
			fmt.Fprint(terminal.Writer(os.Stderr), "error: ", line)
		}
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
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
	root.PersistentFlags().AddFlagSet(fileFlags())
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
		serveCommand(), addCommand(), getCommand(), listCommand(), setCommand(),
		retireCommand(), reinstateCommand(), purgeCommand(), powerCommand(),
		historyCommand(), watchCommand(), explainCommand(),
		importCommand(), exportCommand(), enrollCommand(), approveCommand(), profileCommand(),
		tokenCommand(), backupCommand(), restoreCommand(), versionCommand(), prepareCommand(),
	)
	return root
}

// arguments accepts between least and most arguments; a negative most is no limit.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}
