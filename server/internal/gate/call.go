package gate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Call is one request that is on its way through the gate.
type Call struct {
	Caller auth.Caller
	// Token is nil if none was needed.
	Token *musterv1.Token
	// Secret is the hash of the secret that the call was made with: a token's, or a person's session's.
	Secret token.Hash
	// Pass is set if a machine calls with one. Token and Secret then come from its boot token.
	Pass *install.Pass
	// End stops a stream with an error. It is nil for other calls.
	End context.CancelCauseFunc

	gate    *Gate
	request Request
	began   time.Time
	// jwt is set if a pipeline calls.
	jwt string
	// mayOnlyPreview is set if only the rule's PreviewRoles have let the call in.
	mayOnlyPreview bool

	mu    sync.Mutex // a stream's handler may still be running when its call is logged
	attrs []any
}

type callKey struct{}

// CallOf returns the call that a handler is serving. It panics if the request has not passed the gate.
func CallOf(ctx context.Context) *Call { return ctx.Value(callKey{}).(*Call) }

// Log adds keys and values to the line that is logged when the call ends.
func (c *Call) Log(attrs ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attrs = append(c.attrs, attrs...)
}

// LogSubject adds to the log what an RPC was about.
func (c *Call) LogSubject(ctx context.Context, req, resp any, err error) {
	if !c.gate.Log.Enabled(ctx, c.logLevel(Status(err))) {
		return
	}
	type record interface {
		GetId() string
		GetName() string
	}
	if edit, _ := resp.(*musterv1.EditInstancesResponse); edit != nil {
		c.Log("changed", edit.Impact.Machines, "refused", edit.Impact.Refused)
		if len(edit.Results) == 1 {
			resp = edit.Results[0]
		}
	}
	if r, ok := resp.(record); ok && err == nil {
		c.Log("instance", r.GetName(), "id", r.GetId())
	} else if r, ok := req.(interface{ GetRef() string }); ok {
		c.Log("ref", token.Redact(fmt.Sprintf("%.253s", r.GetRef())))
	}
	if t, _ := resp.(*musterv1.Token); t != nil {
		c.Log("token", t.Name, "grants", token.GrantsOf(t).String())
	}
	if r, ok := resp.(interface{ GetEndedTokens() []string }); ok && len(r.GetEndedTokens()) > 0 {
		c.Log("endedTokens", len(r.GetEndedTokens()))
	}
	if a, _ := resp.(*musterv1.Authority); a != nil {
		c.Log("authority", a.Name)
	}
	if r, ok := req.(interface{ GetValidateOnly() bool }); ok && r.GetValidateOnly() {
		c.Log("validateOnly", true)
	}
}

// CatchPanic runs a handler, and turns its panic into an error.
func (g *Gate) CatchPanic(handle func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			g.Log.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("the handler panicked: %v", cause)
		}
	}()
	return handle()
}

func (c *Call) logLevel(st *status.Status) slog.Level {
	switch {
	case st.Code() == codes.Internal || isStoreFull(st):
		return slog.LevelError
	case st.Code() == codes.Unavailable && c.gate.Stopping.Err() == nil:
		return slog.LevelWarn
	case c.request.Rule.IsProbe:
		return slog.LevelDebug
	case c.request.Rule.Audited || st.Code() == codes.Unauthenticated || st.Code() == codes.PermissionDenied:
		return slog.LevelInfo
	default:
		return slog.LevelDebug
	}
}

// explainConfinement adds to a refusal that only some of the caller's grants count for this call. Without that, a machine that
// the caller can list would seem not to exist.
func (c *Call) explainConfinement(err error) error {
	r, isRefusal := errors.AsType[*refusal.Error](err)
	widest, _ := c.Caller.Grants.Reach(auth.Roles...)
	if !isRefusal || r.Kind != refusal.NotFound || len(widest) == len(c.Caller.Clusters) {
		return err
	}
	explained := *r
	explained.Message += fmt.Sprintf(" (%s may do this only in the cluster %s)", c.Caller.Describe(), c.Caller.Clusters)
	return &explained
}

// finish counts and logs a call, and returns its error as a status.
func (c *Call) finish(ctx context.Context, err error) error {
	st, req := Status(c.explainConfinement(err)), c.request
	c.gate.Metrics.requests.WithLabelValues(req.Protocol, req.Method, st.Code().String()).Inc()

	level := c.logLevel(st)
	if err != nil && len(c.Caller.Grants) == 0 && level > slog.LevelDebug {
		unlogged, isAllowed := c.gate.flood.allow(c.Caller.Name)
		if !isAllowed {
			level = slog.LevelDebug
		} else if unlogged > 0 {
			c.Log("unlogged", unlogged)
		}
	}
	if !c.gate.Log.Enabled(ctx, level) {
		return st.Err()
	}
	attrs := []any{
		"method", req.Method, "protocol", req.Protocol, "caller", c.Caller.Name,
		"code", st.Code().String(), "took", time.Since(c.began), "address", c.Caller.Address,
	}
	if c.Caller.Credential != "" {
		attrs = append(attrs, "credential", c.Caller.Credential)
	}
	c.mu.Lock()
	attrs = slices.Concat(attrs, req.LogAttrs, c.attrs)
	c.mu.Unlock()
	if err != nil && req.LogHTTPStatus {
		attrs = append(attrs, "status", HTTPCode(st))
	}
	if err != nil {
		attrs = append(attrs, "error", st.Message())
	}
	c.gate.Log.Log(ctx, level, "request", attrs...)
	return st.Err()
}
