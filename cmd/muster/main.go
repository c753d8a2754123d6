// go install PACKAGE@VERSION ignores the godebug lines of go.mod, so they are repeated here.
//go:debug x509negativeserial=1

// Command muster is the inventory daemon, and its command-line client.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	_ "golang.org/x/crypto/x509roots/fallback" // the image has no root certificates, and NetBox may have a public one

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli"
	"github.com/muster-ccm/muster/internal/cli/apply"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/daemon"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the program at once

	cmd, err := rootCommand().ExecuteContextC(ctx)
	if err == nil {
		return
	}
	if !errors.Is(err, apply.ErrDiffers) {
		session.PrintError(os.Stderr, err)
	}
	os.Exit(apply.ExitStatus(cmd, err))
}

func rootCommand() *cobra.Command {
	root := cli.Root()
	daemon.AddCommands(root)
	cli.AddDaemonVersion(root)
	return root
}
