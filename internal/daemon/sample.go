package daemon

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/sample"
	"github.com/muster-ccm/muster/server"
	"github.com/muster-ccm/muster/store/bolt"
)

// serveSample runs a daemon with the made-up fleet until ctx ends. It reads no settings, so that it cannot reach a real store.
func serveSample(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "muster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	credentials := filepath.Join(dir, "bmc.yaml")
	if err := os.WriteFile(credentials, []byte(sample.BMCCredentials), 0o600); err != nil {
		return err
	}
	bmcs, err := sample.StartBMCs()
	if err != nil {
		return err
	}
	defer bmcs.Close()
	st, err := bolt.Open(filepath.Join(dir, databaseFile))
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
	fleet, err := sample.Fill(ctx, c, bmcs.Add)
	if err != nil {
		return err
	}
	if err := fleet.Reinstall(ctx, daemon.BootAddr().String()); err != nil {
		return err
	}
	if _, err := fleet.Roll(ctx); err != nil {
		return err
	}
	fmt.Fprintf(out, "A daemon with 400 made-up machines is running, without TLS or tokens.\n\n"+
		"  The console:  http://%s/ui/\n  The CLI:      muster status --plaintext --servers %s\n\nPress Ctrl-C to stop and clean up.\n",
		daemon.HTTPAddr(), daemon.GRPCAddr())
	fleet.KeepReporting(ctx)
	return nil
}
