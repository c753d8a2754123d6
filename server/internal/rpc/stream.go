package rpc

import (
	"context"

	"google.golang.org/grpc"
)

// A LocalStream lets the handler of a streaming RPC serve a request that did not come over gRPC.
type LocalStream struct {
	grpc.ServerStream // nil, since no handler sets headers or trailers
	Ctx               context.Context
	Receive, Send     func(any) error
}

// Context implements grpc.ServerStream.
func (s *LocalStream) Context() context.Context { return s.Ctx }

// RecvMsg implements grpc.ServerStream.
func (s *LocalStream) RecvMsg(m any) error { return s.Receive(m) }

// SendMsg implements grpc.ServerStream.
func (s *LocalStream) SendMsg(m any) error { return s.Send(m) }
