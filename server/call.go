package server

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/access/token"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A call is one request of any protocol, on its way through the gate.
type call struct {
	server           *Server
	protocol, method string
	began            time.Time
	pass             pass
	// end stops a stream with an error. It is nil for other calls.
	end context.CancelCauseFunc

	mu    sync.Mutex // a stream's handler may still run when its call is logged
	attrs []any
}

type callKey struct{}

// callOf panics if the request has not been through the gate.
func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

func (s *Server) newCall(protocol, method string) *call {
	return &call{server: s, protocol: protocol, method: method, began: time.Now()}
}

// unary admits a call that has one answer, has it handled, and counts and logs it. Its error is a status.
func (s *Server) unary(ctx context.Context, protocol, method string, handle func(context.Context) error) (err error) {
	c := s.newCall(protocol, method)
	ctx, c.pass, err = s.admit(ctx, method)
	if err == nil {
		err = s.recovering(func() error { return handle(context.WithValue(ctx, callKey{}, c)) })
	}
	s.metrics.duration.WithLabelValues(path.Base(method)).Observe(time.Since(c.began).Seconds())
	return c.finish(ctx, err)
}

// invoke checks the decoded request of an admitted call, runs its RPC, and notes what the log says of both.
func invoke(ctx context.Context, req any, rpc func(context.Context, any) (any, error)) (resp any, err error) {
	c := callOf(ctx)
	if rule := rules[c.method]; rule.audited && !rule.opaque {
		err = checkWrite(req.(proto.Message))
	}
	if err == nil {
		resp, err = rpc(ctx, req)
	}
	if c.server.log.Enabled(ctx, c.logLevel(toStatus(err).Code())) {
		c.describe(req, resp, err)
	}
	return resp, err
}

func (c *call) describe(req, resp any, err error) {
	type record interface {
		GetId() string
		GetName() string
	}
	if instance, ok := resp.(record); ok && err == nil {
		c.log("instance", instance.GetName(), "id", instance.GetId())
	} else if r, ok := req.(interface{ GetRef() string }); ok {
		c.log("ref", token.Redact(fmt.Sprintf("%.253s", r.GetRef())))
	}
	if t, _ := resp.(*musterv1.Token); t != nil {
		c.log("token", t.Name, "role", t.Role, "cluster", t.Cluster)
	}
	if r, ok := req.(interface{ GetValidateOnly() bool }); ok && r.GetValidateOnly() {
		c.log("validateOnly", true)
	}
}

// log adds keys and values to the line that is logged when the call ends.
func (c *call) log(attrs ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attrs = append(c.attrs, attrs...)
}

func (s *Server) recovering(handle func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	return handle()
}

func (c *call) logLevel(code codes.Code) slog.Level {
	switch {
	case code == codes.Internal || code == codes.ResourceExhausted:
		return slog.LevelError
	case code == codes.Unavailable && c.server.stopping.Err() == nil:
		return slog.LevelWarn
	case rules[c.method].audited:
		return slog.LevelInfo
	default:
		return slog.LevelDebug
	}
}

// finish counts and logs a call, and returns its error as a status.
func (c *call) finish(ctx context.Context, err error) error {
	st, name := toStatus(err), path.Base(c.method)
	c.server.metrics.requests.WithLabelValues(c.protocol, name, st.Code().String()).Inc()

	level := c.logLevel(st.Code())
	if !c.server.log.Enabled(ctx, level) {
		return st.Err()
	}
	attrs := []any{"method", name, "protocol", c.protocol, "caller", c.pass.caller.Name, "code", st.Code().String(), "took", time.Since(c.began)}
	c.mu.Lock()
	attrs = append(attrs, c.attrs...)
	c.mu.Unlock()
	if err != nil {
		attrs = append(attrs, "error", st.Message())
	}
	c.server.log.Log(ctx, level, "request", attrs...)
	return st.Err()
}
