// Package cli has the root command of muster. Below it is a package for each noun, with a file for each job.
//
// The commands reach the daemon only through package client. Those that run a daemon or open its store are in
// package daemon.
package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-ccm/muster/internal/cli/address"
	"github.com/muster-ccm/muster/internal/cli/addresspool"
	"github.com/muster-ccm/muster/internal/cli/apply"
	"github.com/muster-ccm/muster/internal/cli/backup"
	"github.com/muster-ccm/muster/internal/cli/ca"
	"github.com/muster-ccm/muster/internal/cli/change"
	"github.com/muster-ccm/muster/internal/cli/cluster"
	"github.com/muster-ccm/muster/internal/cli/console"
	"github.com/muster-ccm/muster/internal/cli/explain"
	"github.com/muster-ccm/muster/internal/cli/export"
	"github.com/muster-ccm/muster/internal/cli/login"
	"github.com/muster-ccm/muster/internal/cli/machine"
	"github.com/muster-ccm/muster/internal/cli/node"
	"github.com/muster-ccm/muster/internal/cli/pool"
	"github.com/muster-ccm/muster/internal/cli/power"
	"github.com/muster-ccm/muster/internal/cli/profile"
	"github.com/muster-ccm/muster/internal/cli/reinstall"
	"github.com/muster-ccm/muster/internal/cli/roll"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/cli/source"
	"github.com/muster-ccm/muster/internal/cli/subnet"
	"github.com/muster-ccm/muster/internal/cli/token"
	"github.com/muster-ccm/muster/internal/cli/wait"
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
	session.AllowLeadingFlags(root)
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
		machine.AddCommand(), machine.GetCommand(), machine.DescribeCommand(), machine.ListCommand(), machine.WatchCommand(),
		machine.SetCommand(), machine.MoveCommand(), machine.MaintenanceCommand(), machine.ConfirmCommand(),
		machine.RetireCommand(), machine.ReinstateCommand(), machine.PurgeCommand(),
		machine.EnrollCommand(), machine.ApproveCommand(), power.Command(), power.FenceCommand(), reinstall.Command(), wait.Command(),
		roll.Command(), cluster.StatusCommand(), cluster.ForgetCommand(), node.Command(), explain.Command(),
		change.HistoryCommand(), change.UndoCommand(), change.AccessCommand(),
		source.ImportCommand(), source.SyncCommand(), source.ListCommand(), export.Command(), apply.Command(), apply.DiffCommand(),
		profile.Command(), subnet.Command(), pool.Command(), addresspool.Command(), address.Command(),
		token.Command(), ca.Command(), backup.Command(), console.Command(),
		login.Command(), login.LogoutCommand(), login.WhoAmICommand(), login.SessionCommand(),
	)
	return root
}
