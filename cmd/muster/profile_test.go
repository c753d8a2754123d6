package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A profileProxy passes calls on to a real daemon. It can act just before each write, and asks for pages of two.
type profileProxy struct {
	musterv1.UnimplementedBootProfileServiceServer
	musterv1.UnimplementedFleetServiceServer
	daemon    testDaemon
	beforePut func()
}

func (p profileProxy) GetVersion(ctx context.Context, req *musterv1.GetVersionRequest) (*musterv1.GetVersionResponse, error) {
	return p.daemon.GetVersion(ctx, req)
}

func (p profileProxy) GetBootProfile(ctx context.Context, req *musterv1.GetBootProfileRequest) (*musterv1.BootProfile, error) {
	return p.daemon.GetBootProfile(ctx, req)
}

func (p profileProxy) PutBootProfile(ctx context.Context, req *musterv1.PutBootProfileRequest) (*musterv1.BootProfile, error) {
	p.beforePut()
	return p.daemon.PutBootProfile(ctx, req)
}

func (p profileProxy) ListBootProfiles(ctx context.Context, req *musterv1.ListBootProfilesRequest) (*musterv1.ListBootProfilesResponse, error) {
	req.PageSize = 2
	return p.daemon.ListBootProfiles(ctx, req)
}

// throughProxy returns the same daemon, for commands that reach it through a profileProxy.
func (d testDaemon) throughProxy(beforePut func()) testDaemon {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(d.t, err)
	server := grpc.NewServer()
	musterv1.RegisterBootProfileServiceServer(server, profileProxy{daemon: d, beforePut: beforePut})
	musterv1.RegisterFleetServiceServer(server, profileProxy{daemon: d})
	healthpb.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	d.t.Cleanup(server.Stop)
	d.address = listener.Addr().String()
	return d
}

// putProfile may be called from any goroutine.
func (d testDaemon) putProfile(p *musterv1.BootProfile) {
	_, err := d.PutBootProfile(d.t.Context(), &musterv1.PutBootProfileRequest{Ref: p.Name, Profile: p})
	if err != nil {
		d.t.Error(err)
	}
}

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestTwoSetsOfAProfileAtOnceLoseNeitherFile(t *testing.T) {
	d := startDaemon(t)
	d.putProfile(&musterv1.BootProfile{Name: "worker", NetworkConfig: "old"})

	// Neither command writes until both have read.
	var puts atomic.Int32
	bothHaveRead := make(chan struct{})
	proxied := d.throughProxy(func() {
		if puts.Add(1) == 2 {
			close(bothHaveRead)
		}
		<-bothHaveRead
	})
	var commands sync.WaitGroup
	for _, name := range []string{"user-data", "vendor-data"} {
		file := fileWith(t, "new "+name)
		commands.Go(func() {
			if _, err := proxied.run("", "profile", "set", "worker", "--"+name, file); err != nil {
				t.Error(err)
			}
		})
	}
	commands.Wait()

	got, err := d.GetBootProfile(t.Context(), &musterv1.GetBootProfileRequest{Ref: "worker"})
	must(t, err)
	if got.UserData != "new user-data" || got.VendorData != "new vendor-data" || got.NetworkConfig != "old" {
		t.Errorf("the profile is %v", got)
	}
}

func TestSetGivesUpOnAProfileThatKeepsChanging(t *testing.T) {
	d := startDaemon(t)
	d.putProfile(&musterv1.BootProfile{Name: "worker"})
	var puts atomic.Int32
	proxied := d.throughProxy(func() {
		d.putProfile(&musterv1.BootProfile{Name: "worker", VendorData: fmt.Sprint(puts.Add(1))})
	})
	_, err := proxied.run("", "profile", "set", "worker", "--user-data", fileWith(t, "new"))
	if !strings.Contains(fmt.Sprint(err), "has changed since it was read") {
		t.Errorf("after %d attempts: %v", puts.Load(), err)
	}
}

func TestAListOfProfilesHasEveryPage(t *testing.T) {
	d := startDaemon(t)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		d.putProfile(&musterv1.BootProfile{Name: name})
	}
	paged := d.throughProxy(nil)
	for _, format := range []string{"table", "json", "yaml"} {
		got, want := paged.muster("", "profile", "list", "-o", format), d.muster("", "profile", "list", "-o", format)
		if got != want {
			t.Errorf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}
