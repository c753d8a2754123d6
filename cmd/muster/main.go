// Command muster is the inventory daemon, and its command-line client.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	_ "golang.org/x/crypto/x509roots/fallback" // the image has no root certificates, and NetBox may have a public one

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/daemon"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the program at once

	if err := rootCommand().ExecuteContext(ctx); err != nil {
		session.PrintError(os.Stderr, err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := cli.Root()
	daemon.AddCommands(root)
	cli.AddDaemonVersion(root)
	return root
}
