package client_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server"
	"github.com/muster-ccm/muster/store/bolt"
)

// This registers two machines, lists those of one zone, and asks for one that does not exist.
func Example() {
	ctx := context.Background()
	address, stop := startDevDaemon(ctx)
	defer stop()

	// For a real daemon, give CAFile and TokenFile in place of Plaintext.
	c, err := client.New(client.Config{Servers: []string{address}, Plaintext: true})
	check(err)
	defer c.Close()

	for _, machine := range []*musterv1.Instance{{Name: "r12-n06", Zone: "fra-a"}, {Name: "r14-n01", Zone: "fra-b"}} {
		_, err := c.CreateInstance(ctx, &musterv1.CreateInstanceRequest{Instance: machine})
		check(err)
	}
	for machine, err := range c.Instances(ctx, &musterv1.ListInstancesRequest{Zone: "fra-a"}) {
		check(err)
		fmt.Println(machine.Name, machine.State)
	}
	_, err = c.GetInstance(ctx, &musterv1.GetInstanceRequest{Ref: "r99-n99"})
	fmt.Println(status.Code(err))

	// Output:
	// r12-n06 ACTIVE
	// NotFound
}

// startDevDaemon does what muster serve --dev does: it serves an empty inventory on loopback, without TLS or tokens.
func startDevDaemon(ctx context.Context) (address string, stop func()) {
	dir, err := os.MkdirTemp("", "muster-example-")
	check(err)
	store, err := bolt.Open(filepath.Join(dir, "muster.db"))
	check(err)
	daemon, err := server.Start(ctx, server.Config{
		Store: store, Dev: true, GRPCListen: "127.0.0.1:0", HTTPListen: "127.0.0.1:0", Log: slog.New(slog.DiscardHandler),
	})
	check(err)
	return daemon.GRPCAddr().String(), func() {
		daemon.Shutdown(ctx)
		check(store.Close())
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
