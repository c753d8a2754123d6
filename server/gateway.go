package server

import (
	"context"
	"math"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/wire"
)

// methods are the RPCs that are no stream, by full name.
type methods map[string]func(ctx context.Context, decode func(any) error, chain grpc.UnaryServerInterceptor) (any, error)

// A registrar is a gRPC server that notes its methods. The two servers have the same, so either may.
type registrar struct {
	*grpc.Server
	methods methods
}

func (r registrar) RegisterService(desc *grpc.ServiceDesc, service any) {
	r.Server.RegisterService(desc, service)
	for _, method := range desc.Methods {
		r.methods["/"+desc.ServiceName+"/"+method.MethodName] = func(ctx context.Context, decode func(any) error, chain grpc.UnaryServerInterceptor) (any, error) {
			return method.Handler(service, ctx, decode, chain)
		}
	}
}

// dialGateway returns what REST calls. Streams go through the pipe, to a server of their own.
func (s *Server) dialGateway(pipe *bufconn.Listener) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///gateway",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pipe.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),            // the pipe never leaves the process
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)), // an import's report
		grpc.WithUnaryInterceptor(s.callDirectly),
		grpc.WithStreamInterceptor(streamWithQuery),
	)
}

// callDirectly runs a REST call's RPC, with its interceptors, and spares it the pipe, which would cost more than the RPC.
func (s *Server) callDirectly(ctx context.Context, method string, req, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
	if err := applyQuery(ctx, req); err != nil {
		return err
	}
	headers, _ := metadata.FromOutgoingContext(ctx)
	ctx, cancel := context.WithTimeout(metadata.NewIncomingContext(ctx, headers), s.timeouts.request)
	defer cancel()
	resp, err := s.methods[method](ctx, func(into any) error { wire.Share(into.(proto.Message), req.(proto.Message)); return nil }, interceptors{s, "rest"}.unary)
	if err == nil {
		wire.Share(reply.(proto.Message), resp.(proto.Message))
	}
	return err
}
