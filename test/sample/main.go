// Command sample shows the console with a made-up fleet. It needs no Kubernetes. Run it with make console.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/testing/samplefleet"
	"github.com/muster-ccm/muster/server"
	"github.com/muster-ccm/muster/store/bolt"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// owner lets the simulated BMCs run until the program ends.
type owner struct{}

func (owner) Errorf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (owner) Cleanup(func())                    {}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	credentials := filepath.Join(dir, "bmc.yaml")
	if err := os.WriteFile(credentials, []byte(samplefleet.BMCCredentials), 0o600); err != nil {
		return err
	}
	st, err := bolt.Open(filepath.Join(dir, "muster.db"))
	if err != nil {
		return err
	}
	defer st.Close()
	daemon, err := server.Start(ctx, server.Config{
		Store: st, Dev: true, GRPCListen: ":0", HTTPListen: ":0", BootListen: "127.0.0.1:0",
		BMCCredentials: credentials, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer daemon.Shutdown(ctx)

	c, err := client.New(client.Config{Servers: []string{daemon.GRPCAddr().String()}, Plaintext: true})
	if err != nil {
		return err
	}
	defer c.Close()
	fleet, err := samplefleet.Fill(ctx, c, owner{})
	if err != nil {
		return err
	}
	if err := fleet.Reinstall(ctx, daemon.BootAddr().String()); err != nil {
		return err
	}
	if _, err := fleet.Roll(ctx); err != nil {
		return err
	}
	fmt.Printf("A daemon with 400 made-up machines is running, without TLS or tokens.\n\n"+
		"  The console:  http://%s/ui/\n  The CLI:      go run ./cmd/muster status --plaintext --servers %s\n\nPress Ctrl-C to stop and clean up.\n",
		daemon.HTTPAddr(), daemon.GRPCAddr())
	fleet.KeepReporting(ctx)
	return nil
}
