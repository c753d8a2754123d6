// Package client connects Go programs to a muster daemon.
package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/health" // for healthCheckConfig
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Client has the API's methods, and is safe for concurrent use. Their errors
// carry gRPC statuses. A read that fails with Unavailable has been tried three
// times, unless it is a stream. A write is sent once, and may have happened.
type Client struct {
	musterv1.InventoryServiceClient
	musterv1.TokenServiceClient
	musterv1.BackupServiceClient
	musterv1.BootProfileServiceClient
	musterv1.FleetServiceClient
	musterv1.ChangeServiceClient
	musterv1.CredentialServiceClient
	musterv1.PowerServiceClient
	musterv1.MachinePoolServiceClient
	musterv1.ScalingServiceClient
	musterv1.AddressServiceClient
	musterv1.AllocationServiceClient
	musterv1.DiscoveryServiceClient
	musterv1.SubnetServiceClient
	musterv1.BootDataServiceClient
	musterv1.ConsoleServiceClient
	musterv1.EditServiceClient
	musterv1.StatusServiceClient
	musterv1.InstallServiceClient
	musterv1.DrainServiceClient
	musterv1.RollServiceClient
	musterv1.ApplyServiceClient
	musterv1.SessionServiceClient
	conn *grpc.ClientConn
}

// New checks the settings and their files. It connects when first used, and
// again whenever the connection is lost.
func New(config Config) (*Client, error) { return NewWithOptions(config) }

// NewWithOptions is New with more options for gRPC, such as interceptors.
func NewWithOptions(config Config, extra ...grpc.DialOption) (*Client, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	options, err := config.credentialOptions()
	if err != nil {
		return nil, err
	}
	failover, err := serviceConfig()
	if err != nil {
		return nil, err
	}

	var state resolver.State
	for _, server := range config.Servers {
		host, port, _ := splitServer(server)
		address := resolver.Address{Addr: net.JoinHostPort(host, port), ServerName: cmp.Or(config.ServerName, host)}
		if config.CAHash != "" {
			address.ServerName = cmp.Or(config.ServerName, OwnName)
		}
		state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{address}})
	}
	servers := manual.NewBuilderWithScheme("muster")
	servers.InitialState(state)

	options = append(options, extra...)
	conn, err := grpc.NewClient("muster:///", append(options,
		grpc.WithResolvers(servers),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(wire.ClientCodec)),
		grpc.WithDefaultServiceConfig(failover),
		// gRPC's default back-off grows to two minutes. A new Node would wait that long after an outage.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second,
			},
			MinConnectTimeout: 5 * time.Second,
		}),
		// Without pings, a watch on a daemon that lost power would look like one with no changes.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
	)...)
	if err != nil {
		return nil, err
	}
	return &Client{
		musterv1.NewInventoryServiceClient(conn), musterv1.NewTokenServiceClient(conn),
		musterv1.NewBackupServiceClient(conn), musterv1.NewBootProfileServiceClient(conn),
		musterv1.NewFleetServiceClient(conn), musterv1.NewChangeServiceClient(conn),
		musterv1.NewCredentialServiceClient(conn), musterv1.NewPowerServiceClient(conn),
		musterv1.NewMachinePoolServiceClient(conn), musterv1.NewScalingServiceClient(conn),
		musterv1.NewAddressServiceClient(conn), musterv1.NewAllocationServiceClient(conn), musterv1.NewDiscoveryServiceClient(conn),
		musterv1.NewSubnetServiceClient(conn), musterv1.NewBootDataServiceClient(conn), musterv1.NewConsoleServiceClient(conn),
		musterv1.NewEditServiceClient(conn), musterv1.NewStatusServiceClient(conn), musterv1.NewInstallServiceClient(conn),
		musterv1.NewDrainServiceClient(conn), musterv1.NewRollServiceClient(conn), musterv1.NewApplyServiceClient(conn),
		musterv1.NewSessionServiceClient(conn), conn,
	}, nil
}

func (c Config) credentialOptions() ([]grpc.DialOption, error) {
	if c.Plaintext {
		return []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, nil
	}
	tlsConfig, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(reloadingTLS{credentials.NewTLS(tlsConfig), c})}
	if c.Token == "" && c.TokenFile == "" {
		return options, nil
	}
	token, err := newBearer(c)
	return append(options, grpc.WithPerRPCCredentials(token)), err
}

// Close ends the connection, and any calls on it.
func (c *Client) Close() error { return c.conn.Close() }

// A Page is one answer of a call that lists.
type Page interface {
	proto.Message
	GetNextPageToken() string
}

// A ListCall is a method of a Client that answers in pages, such as ListSubnets.
type ListCall[Req, P any] = func(context.Context, Req, ...grpc.CallOption) (P, error)

// Pages yields each page of a list. An error ends the sequence.
func Pages[Req proto.Message, P Page](ctx context.Context, list ListCall[Req, P], req Req) iter.Seq2[P, error] {
	return func(yield func(P, error) bool) {
		next := req.ProtoReflect().New()
		proto.Merge(next.Interface(), req)
		for {
			page, err := list(ctx, next.Interface().(Req))
			if !yield(page, err) || page.GetNextPageToken() == "" {
				return
			}
			next.Set(next.Descriptor().Fields().ByName("page_token"), protoreflect.ValueOf(page.GetNextPageToken()))
		}
	}
}

// Instances yields every record that the request's filters match, page after
// page. An error ends the sequence.
func (c *Client) Instances(ctx context.Context, req *musterv1.ListInstancesRequest) iter.Seq2[*musterv1.Instance, error] {
	return func(yield func(*musterv1.Instance, error) bool) {
		for page, err := range Pages(ctx, c.ListInstances, req) {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, instance := range page.Instances {
				if !yield(instance, nil) {
					return
				}
			}
		}
	}
}

// Import sends an import of any size as a stream of messages that the daemon accepts.
func (c *Client) Import(ctx context.Context, req *musterv1.ImportInstancesRequest) (*musterv1.ImportInstancesResponse, error) {
	return sendInParts(ctx, c.ImportInstances, req)
}

// ApplyAll does the same for an apply.
func (c *Client) ApplyAll(ctx context.Context, req *musterv1.ApplyRequest) (*musterv1.ApplyResponse, error) {
	return sendInParts(ctx, c.Apply, req)
}

func sendInParts[Req, Resp any, M interface {
	*Req
	proto.Message
}](ctx context.Context, open func(context.Context, ...grpc.CallOption) (grpc.ClientStreamingClient[Req, Resp], error), req M) (*Resp, error) {
	parts, err := wire.Split(req)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	stream, err := open(ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return nil, err
	}
	for _, part := range parts {
		err := stream.Send(part)
		if errors.Is(err, io.EOF) {
			break // the daemon has refused the request, and CloseAndRecv returns why
		} else if err != nil {
			return nil, err
		}
	}
	return stream.CloseAndRecv()
}

// CheckDaemon fails with the code Unimplemented if the daemon is older than this program, and so might obey only a
// part of a request. Any other error is that of the call.
func (c *Client) CheckDaemon(ctx context.Context) error {
	answer, err := c.GetVersion(ctx, new(musterv1.GetVersionRequest))
	switch status.Code(err) {
	case codes.OK, codes.Unimplemented, codes.PermissionDenied: // a daemon of this level answers every token
		if answer.GetApiLevel() < wire.APILevel {
			return status.Error(codes.Unimplemented, "the daemon is older than this program; upgrade the daemon first")
		}
	}
	return err
}
