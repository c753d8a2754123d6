package rpc

import (
	"context"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/tap"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// NewServer serves the methods, and also gRPC's own health and reflection services, which are public.
// A call that is not a stream ends after the timeout.
func NewServer(g *gate.Gate, methods []Method, health healthpb.HealthServer, timeout time.Duration, options ...grpc.ServerOption) *grpc.Server {
	rules, isUnary := map[string]gate.Rule{}, map[string]bool{}
	request := func(ctx context.Context, fullName string) gate.Request {
		return gate.Request{
			Protocol: "grpc", Method: path.Base(fullName), Rule: rules[fullName],
			Authorization: metadata.ValueFromIncomingContext(ctx, "authorization"),
			Header:        func(name string) []string { return metadata.ValueFromIncomingContext(ctx, strings.ToLower(name)) },
			SetHeader: func(name, value string) {
				_ = grpc.SetHeader(ctx, metadata.Pairs(name, value)) // it fails only if the client has gone
			},
		}
	}
	server := grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(MaxRequestBytes),
		grpc.ForceServerCodecV2(wire.ServerCodec),
		// An interceptor would be too late for this: it runs only once the request has come, which may be never.
		grpc.InTapHandle(func(ctx context.Context, info *tap.Info) (context.Context, error) {
			if !isUnary[info.FullMethodName] {
				return ctx, nil
			}
			limited, cancel := context.WithTimeout(ctx, timeout)
			context.AfterFunc(ctx, cancel)
			return limited, nil
		}),
		grpc.UnaryInterceptor(func(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (resp any, err error) {
			err = g.Unary(ctx, request(ctx, info.FullMethod), func(ctx context.Context) (err error) {
				resp, err = handle(ctx, req)
				return err
			})
			return resp, err
		}),
		grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			req := request(stream.Context(), info.FullMethod)
			return g.Stream(stream.Context(), req, stream.SendMsg, func(ctx context.Context, send gate.Send) error {
				return untilStreamEnds(ctx, g, func() error { return handle(service, gatedStream{stream, ctx, send}) })
			})
		}),
	)...)

	healthpb.RegisterHealthServer(server, health)
	reflection.Register(server)
	for _, service := range describe(methods, rules) {
		server.RegisterService(service, nil)
	}
	for service, info := range server.GetServiceInfo() {
		for _, method := range info.Methods {
			fullName := "/" + service + "/" + method.Name
			isUnary[fullName] = !method.IsClientStream && !method.IsServerStream
			if strings.HasPrefix(service, "grpc.") {
				rules[fullName] = gate.Rule{Public: true}
			}
		}
	}
	return server
}

// A gatedStream has the context and the Send that the gate gives to a handler.
type gatedStream struct {
	grpc.ServerStream
	ctx  context.Context
	send gate.Send
}

func (s gatedStream) Context() context.Context { return s.ctx }
func (s gatedStream) SendMsg(m any) error      { return s.send(m) }

// describe groups the methods by service, and adds their rules.
func describe(methods []Method, rules map[string]gate.Rule) map[string]*grpc.ServiceDesc {
	services := map[string]*grpc.ServiceDesc{}
	for _, m := range methods {
		serviceName, name := string(m.Descriptor.Parent().FullName()), string(m.Descriptor.Name())
		if services[serviceName] == nil {
			services[serviceName] = &grpc.ServiceDesc{ServiceName: serviceName, Metadata: m.Descriptor.ParentFile().Path()}
		}
		service, info := services[serviceName], &grpc.UnaryServerInfo{FullMethod: "/" + serviceName + "/" + name}
		rules[info.FullMethod] = m.Rule
		if m.Unary == nil {
			service.Streams = append(service.Streams, grpc.StreamDesc{
				StreamName: name, ServerStreams: m.Descriptor.IsStreamingServer(), ClientStreams: m.Descriptor.IsStreamingClient(),
				Handler: func(_ any, s grpc.ServerStream) error { return m.Stream(s.Context(), s.RecvMsg, s.SendMsg) },
			})
			continue
		}
		service.Methods = append(service.Methods, grpc.MethodDesc{
			MethodName: name,
			Handler: func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
				req := m.NewRequest()
				if err := decode(req); err != nil {
					return nil, err
				}
				return intercept(ctx, req, info, func(ctx context.Context, _ any) (any, error) { return m.Unary(ctx, req) })
			},
		})
	}
	return services
}

// untilStreamEnds runs a handler in another goroutine. One that is blocked
// on its client is freed only when the interceptor returns.
func untilStreamEnds(ctx context.Context, g *gate.Gate, handle func() error) error {
	done := make(chan error, 1)
	go func() { done <- g.CatchPanic(handle) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
