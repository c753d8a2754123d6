package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/server"
	"github.com/muster-ccm/muster/store/bolt"
)

// A testDaemon is a real daemon in the test's own process, with a client for it.
type testDaemon struct {
	*client.Client
	t       *testing.T
	address string
	// url is the base of the REST API and the console.
	url string
	// bootURL is the base of the boot listener.
	bootURL string
	// resume starts the daemon again after stop, at the same gRPC address.
	stop, resume func()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startDaemon(t *testing.T) testDaemon {
	st, err := bolt.Open(filepath.Join(t.TempDir(), "muster.db"))
	must(t, err)
	t.Cleanup(func() { st.Close() })

	config := server.Config{
		Store: st, Dev: true, GRPCListen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0", BootListen: "127.0.0.1:0",
		Log: slog.New(slog.DiscardHandler),
	}
	var daemon *server.Server
	start := func() {
		daemon, err = server.Start(t.Context(), config)
		must(t, err)
	}
	stop := func() { daemon.Shutdown(t.Context()) }
	start()
	t.Cleanup(stop)

	address := daemon.GRPCAddr().String()
	config.GRPCListen = address
	c, err := client.New(client.Config{Servers: []string{address}, Plaintext: true})
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return testDaemon{c, t, address, "http://" + daemon.HTTPAddr().String(), "http://" + daemon.BootAddr().String(), stop, start}
}

func (d testDaemon) execute(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args []string) error {
	root := rootCommand()
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetArgs(slices.Concat(args, []string{"--plaintext", "--servers", d.address}))
	return root.ExecuteContext(ctx)
}

// run runs a command, and returns its standard output.
func (d testDaemon) run(stdin string, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	if err := d.execute(d.t.Context(), strings.NewReader(stdin), &stdout, &stderr, args); err != nil {
		return "", fmt.Errorf("muster %s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return stdout.String(), nil
}

// muster runs a command that must succeed.
func (d testDaemon) muster(stdin string, args ...string) string {
	d.t.Helper()
	stdout, err := d.run(stdin, args...)
	must(d.t, err)
	return stdout
}
