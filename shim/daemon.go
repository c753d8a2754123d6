package shim

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/klog/v2"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// versionMaxAge is how long the daemon's answer about its version is trusted.
const versionMaxAge = time.Second

var errAwaitingUpgrade = status.Error(codes.Unavailable, "waiting for the daemon to be upgraded")

// connect returns a client that sends nothing to a daemon that is older than the shim. Its calls fail as if that daemon
// were down, so each controller waits as in any outage, and goes on once the daemon is upgraded.
func connect(config client.Config) (*client.Client, error) {
	gate := new(versionGate)
	var err error
	gate.daemon, err = client.NewWithOptions(config,
		grpc.WithUnaryInterceptor(gate.unary), grpc.WithStreamInterceptor(gate.stream))
	return gate.daemon, err
}

type versionGate struct {
	daemon    *client.Client
	checkedAt atomic.Pointer[time.Time]
	isOlder   atomic.Bool
}

func (g *versionGate) check(ctx context.Context) error {
	if at := g.checkedAt.Load(); at == nil || time.Since(*at) > versionMaxAge {
		err := g.daemon.CheckDaemon(ctx)
		isOlder := status.Code(err) == codes.Unimplemented
		if err != nil && !isOlder {
			return err
		}
		wasOlder := g.isOlder.Swap(isOlder)
		g.checkedAt.Store(new(time.Now()))
		if isOlder && !wasOlder {
			klog.ErrorS(err, "The shim cannot use this daemon; Nodes and Services stay as they are, and new ones wait")
		}
	}
	if g.isOlder.Load() {
		return errAwaitingUpgrade
	}
	return nil
}

func (g *versionGate) unary(
	ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	if method != musterv1.FleetService_GetVersion_FullMethodName { // the check's own call
		if err := g.check(ctx); err != nil {
			return err
		}
	}
	return call(ctx, method, req, reply, conn, options...)
}

func (g *versionGate) stream(
	ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	if err := g.check(ctx); err != nil {
		return nil, err
	}
	return open(ctx, desc, conn, method, options...)
}
