package server

import (
	"context"
	"path"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var (
	errStopping = status.Error(codes.Unavailable, "the daemon is stopping; try again, or try another")
	errStalled  = status.Error(codes.Unavailable, "the stream was not being read, and was dropped; start it again")
)

// stream is like unary, for a call that may last. The stream that it hands on ends
// when the daemon stops, when its token is revoked, or when its client stops reading.
func (s *Server) stream(stream grpc.ServerStream, protocol, method string, handle func(grpc.ServerStream) error) (err error) {
	c := s.newCall(protocol, method)
	ctx := stream.Context()
	// The context that admit returns would keep a snapshot in memory for as long as the stream lasts.
	_, c.pass, err = s.admit(ctx, method)
	if err != nil {
		return c.finish(ctx, err)
	}
	open := s.metrics.streams.WithLabelValues(path.Base(method))
	open.Inc()
	defer open.Dec()

	ctx, c.end = context.WithCancelCause(context.WithValue(ctx, callKey{}, c))
	defer c.end(nil)
	defer context.AfterFunc(s.stopping, func() { c.end(errStopping) })()
	if c.pass.token != nil {
		go s.endWithToken(ctx, c.pass, c.end)
	}

	err = s.recovering(func() error { return handle(&guardedStream{stream, c, ctx}) })
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return c.finish(ctx, err)
}

// A guardedStream ends when its client stops reading, and sends nothing once its token is void.
type guardedStream struct {
	grpc.ServerStream
	call *call
	ctx  context.Context
}

func (s *guardedStream) Context() context.Context { return s.ctx }

func (s *guardedStream) SendMsg(m any) error {
	server := s.call.server
	if err := s.call.pass.recheck(server.ledger.Latest()); err != nil {
		s.call.end(err)
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	defer time.AfterFunc(server.timeouts.stall, func() { s.call.end(errStalled) }).Stop()
	return s.ServerStream.SendMsg(m)
}
