package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

// A service is the description of some RPCs, and what handles them.
type service struct {
	*grpc.ServiceDesc
	handler any
}

func (s *Server) newGRPCServer(services []service, options ...grpc.ServerOption) *grpc.Server {
	unaryMethods := map[string]bool{}
	options = append(options, grpc.UnaryInterceptor(s.interceptUnary), grpc.StreamInterceptor(s.interceptStream))
	server := grpc.NewServer(append(options, s.timeouts.grpcLimits(unaryMethods)...)...)
	for _, service := range services {
		server.RegisterService(service.ServiceDesc, service.handler)
	}
	healthpb.RegisterHealthServer(server, healthService{server: s})
	reflection.Register(server)
	for name, info := range server.GetServiceInfo() {
		for _, method := range info.Methods {
			unaryMethods["/"+name+"/"+method.Name] = !method.IsClientStream && !method.IsServerStream
		}
	}
	return server
}

func (s *Server) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, rpc grpc.UnaryHandler) (resp any, err error) {
	err = s.unary(ctx, "grpc", info.FullMethod, func(ctx context.Context) (err error) {
		resp, err = invoke(ctx, req, rpc)
		return err
	})
	return resp, err
}

func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, rpc grpc.StreamHandler) error {
	return s.stream(stream, "grpc", info.FullMethod, func(stream grpc.ServerStream) error {
		// A handler that is blocked on its client is freed only when the interceptor
		// returns, so the handler runs in another goroutine.
		done := make(chan error, 1)
		go func() {
			done <- s.recovering(func() error { return rpc(service, stream) })
		}()
		select {
		case err := <-done:
			return err
		case <-stream.Context().Done():
			return context.Cause(stream.Context())
		}
	})
}
