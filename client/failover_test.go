package client

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// connectToFailingDaemon returns a client of a daemon that says it is ready, but fails every call, and the count of those calls.
func connectToFailingDaemon(t *testing.T) (*Client, *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	calls := new(atomic.Int32)
	daemon := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		// A daemon reads the request before it answers. An earlier answer can make the client's send fail instead.
		if err := stream.RecvMsg(new(emptypb.Empty)); err != nil {
			return err
		}
		calls.Add(1)
		return status.Error(codes.Unavailable, "the daemon is stopping")
	}))
	grpc_health_v1.RegisterHealthServer(daemon, health.NewServer())
	go func() { _ = daemon.Serve(listener) }() // it returns when the daemon is stopped
	t.Cleanup(daemon.Stop)

	c, err := New(Config{Servers: []string{listener.Addr().String()}, Plaintext: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c, calls
}

// The client goes by the routes and this test by the names, so a new method on which they disagree fails here.
func TestEveryReadIsRepeatedAndNoWriteIs(t *testing.T) {
	c, calls := connectToFailingDaemon(t)
	isRead := regexp.MustCompile(`^(Get|List|Resolve|Check|Render)[A-Z]`)
	var repeated []string
	for _, method := range apiMethods() {
		name := string(method.Name())
		calls.Store(0)
		err := c.conn.Invoke(t.Context(), fmt.Sprintf("/%s/%s", method.Parent().FullName(), name), new(emptypb.Empty), new(emptypb.Empty))
		if status.Code(err) != codes.Unavailable {
			t.Fatalf("%s: got %v, want Unavailable", name, err)
		}
		want := int32(1)
		if isRead.MatchString(name) {
			want = 3
			repeated = append(repeated, name)
		}
		if got := calls.Load(); got != want {
			t.Errorf("%s was sent %d times, want %d", name, got, want)
		}
	}
	for _, name := range []string{"GetInstance", "ListTokens", "GetBootProfile"} {
		if !slices.Contains(repeated, name) {
			t.Errorf("%s is not among the API's reads, %v", name, repeated)
		}
	}
}

// apiMethods returns every method of every service of the API.
func apiMethods() (methods []protoreflect.MethodDescriptor) {
	api := musterv1.File_muster_v1_inventory_proto.Package()
	protoregistry.GlobalFiles.RangeFilesByPackage(api, func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			ofService := file.Services().Get(i).Methods()
			for j := range ofService.Len() {
				methods = append(methods, ofService.Get(j))
			}
		}
		return true
	})
	return methods
}
