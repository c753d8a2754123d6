package server

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"runtime/debug"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/token"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var (
	errStopping = status.Error(codes.Unavailable, "the daemon is stopping; try again, or try another")
	errStalled  = status.Error(codes.Unavailable, "the stream was not being read, and was dropped; start it again")
)

// interceptors is the chain that every call passes, whatever its protocol:
// admit, handle, turn the error into a status, count and log.
type interceptors struct {
	*Server
	protocol string
}

func (in interceptors) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (resp any, err error) {
	began := time.Now()
	ctx, p, err := in.admit(ctx, info.FullMethod)
	if rule := rules[info.FullMethod]; err == nil && rule.audited && !rule.opaque {
		err = checkWrite(req.(proto.Message))
	}
	if err == nil {
		err = in.recovering(func() (err error) {
			resp, err = handle(ctx, req)
			return err
		})
	}
	return resp, in.finish(ctx, p, info.FullMethod, began, req, resp, err)
}

func (in interceptors) stream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	began := time.Now()
	// The gate's context would pin a snapshot for as long as the stream lasts.
	_, p, err := in.admit(stream.Context(), info.FullMethod)
	ctx := context.WithValue(stream.Context(), passKey{}, p)
	if err != nil {
		return in.finish(ctx, p, info.FullMethod, began, nil, nil, err)
	}
	open := in.metrics.streams.WithLabelValues(path.Base(info.FullMethod))
	open.Inc()
	defer open.Dec()

	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(in.stopping, func() { end(errStopping) })()
	if p.token != nil {
		go in.endWithToken(ctx, p, end)
	}

	// Only returning from here frees a handler that is blocked on its client, so
	// the handler runs in another goroutine.
	done := make(chan error, 1)
	go func() {
		done <- in.recovering(func() error {
			return handle(service, &guardedStream{stream, in.Server, p, ctx, end})
		})
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return in.finish(ctx, p, info.FullMethod, began, nil, nil, err)
}

// A guardedStream ends when its client stops reading, and sends nothing once its token is void.
type guardedStream struct {
	grpc.ServerStream
	server *Server
	pass   pass
	ctx    context.Context
	end    context.CancelCauseFunc
}

func (s *guardedStream) Context() context.Context { return s.ctx }

func (s *guardedStream) SendMsg(m any) error {
	if err := s.pass.recheck(s.server.ledger.Latest()); err != nil {
		s.end(err)
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	defer time.AfterFunc(s.server.timeouts.stall, func() { s.end(errStalled) }).Stop()
	return s.ServerStream.SendMsg(m)
}

func (in interceptors) recovering(handle func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			in.log.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	return handle()
}

// finish counts and logs a call, and returns its error as a status.
func (in interceptors) finish(ctx context.Context, p pass, method string, began time.Time, req, resp any, err error) error {
	st, took, name := toStatus(err), time.Since(began), path.Base(method)
	in.metrics.requests.WithLabelValues(in.protocol, name, st.Code().String()).Inc()
	if req != nil {
		in.metrics.duration.WithLabelValues(name).Observe(took.Seconds())
	}

	level := slog.LevelDebug
	switch code := st.Code(); {
	case code == codes.Internal || code == codes.ResourceExhausted:
		level = slog.LevelError
	case code == codes.Unavailable && in.stopping.Err() == nil:
		level = slog.LevelWarn
	case rules[method].audited:
		level = slog.LevelInfo
	}
	if !in.log.Enabled(ctx, level) {
		return st.Err()
	}

	attrs := []any{"method", name, "protocol", in.protocol, "caller", p.caller.Name, "code", st.Code().String(), "took", took}
	if instance, ok := resp.(interface {
		GetId() string
		GetName() string
	}); ok && err == nil {
		attrs = append(attrs, "instance", instance.GetName(), "id", instance.GetId())
	} else if r, ok := req.(interface{ GetRef() string }); ok {
		attrs = append(attrs, "ref", token.Redact(fmt.Sprintf("%.253s", r.GetRef())))
	}
	if t, _ := resp.(*musterv1.Token); t != nil {
		attrs = append(attrs, "token", t.Name, "role", t.Role, "cluster", t.Cluster)
	}
	if r, ok := req.(interface{ GetValidateOnly() bool }); ok && r.GetValidateOnly() {
		attrs = append(attrs, "validateOnly", true)
	}
	if err != nil {
		attrs = append(attrs, "error", st.Message())
	}
	in.log.Log(ctx, level, "request", attrs...)
	return st.Err()
}
