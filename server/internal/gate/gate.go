// Package gate is what every request passes, whatever its protocol: gRPC, REST or plain HTTP.
// It checks the token and its role, recovers from a panic, and counts and logs the request.
package gate

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Rule says how the gate treats one kind of request. The zero Rule lets nobody in.
type Rule struct {
	// Public requests need no token. They must tell nothing about the inventory.
	Public bool
	// Roles may make the request.
	Roles []string
	// PreviewRoles may make it only with validateOnly.
	PreviewRoles []string
	// Audited requests change something, or give out secrets. They are logged, and checked by CheckWrite.
	Audited bool
	// Opaque requests are not checked by CheckWrite, because their content may rightly hold a token.
	Opaque bool
}

// A Request is what the gate must know to let a call in.
type Request struct {
	Protocol, Method string // for the log and the metrics
	Rule             Rule
	// Authorization has the values of that header.
	Authorization []string
	// Session is the console's cookie, which counts instead. No other protocol sets it, so a cookie never opens the API.
	Session string
	// Header and SetHeader read a header of the request, and set one of the response. They are nil for a request
	// that never writes.
	Header    func(name string) []string
	SetHeader func(name, value string)
	// LogAttrs are keys and values to log, even if the call is refused.
	LogAttrs []any
	// LogHTTPStatus adds the HTTP status of a failure to the log.
	LogHTTPStatus bool
}

// A Gate is safe for concurrent use.
type Gate struct {
	Ledger  *ledger.Ledger
	Log     *slog.Logger
	Metrics Metrics
	// Usage is told of each token that is used.
	Usage *token.Usage
	// Dev lets everyone in without a token.
	Dev bool
	// Stopping ends when the daemon begins to stop.
	Stopping context.Context
	// StallTimeout is how long a client may leave a stream unread.
	StallTimeout time.Duration
}

// Unary lets in a call that has one answer, and has it handled. Its error is a gRPC status.
func (g *Gate) Unary(ctx context.Context, req Request, handle func(context.Context) error) error {
	c := &Call{gate: g, request: req, began: time.Now()}
	ctx, err := c.authorize(ctx)
	if err == nil {
		err = g.Recovering(func() error { return handle(context.WithValue(ctx, callKey{}, c)) })
	}
	g.Metrics.duration.WithLabelValues(req.Method).Observe(time.Since(c.began).Seconds())
	return c.finish(ctx, err)
}

// authorize decides whether a call may go on, and returns the context to handle it in.
// It sets the Caller even if it refuses a known token, so that the log names it.
func (c *Call) authorize(ctx context.Context) (context.Context, error) {
	rule := c.request.Rule
	switch {
	case rule.Public:
		return ctx, nil
	case len(rule.Roles) == 0:
		return ctx, refusal.New(refusal.Forbidden, "%s has no access rule", c.request.Method)
	case c.gate.Dev:
		c.Caller = token.CallerOf(&musterv1.Token{Name: token.DevActor, Role: token.Admin})
		return ctx, c.readChange()
	}

	scheme, secret, _ := strings.Cut(strings.TrimSpace(strings.Join(c.request.Authorization, " ")), " ")
	secret = strings.TrimSpace(secret)
	hasSecret := secret != "" && !strings.Contains(secret, " ") && strings.EqualFold(scheme, "Bearer")
	if !hasSecret && c.request.Session == "" {
		return ctx, refusal.New(refusal.Unauthenticated,
			`a token is required; send one header "Authorization: Bearer SECRET", or give the client a token or tokenFile`)
	}
	// This reads the head of the store, so a token that any replica has revoked is refused.
	ctx, snapshot, err := c.gate.Ledger.Begin(ctx)
	if err != nil {
		return ctx, err
	}
	c.Secret = token.HashOf(secret)
	if c.request.Session != "" {
		if c.Secret, err = session.Check(snapshot, c.request.Session, c.began); err != nil {
			return ctx, err
		}
	}
	c.Token, err = token.Check(snapshot, c.Secret)
	if err != nil {
		return ctx, err
	}
	c.gate.Usage.Record(snapshot, c.Token.Name, c.Secret)
	c.Caller = token.CallerOf(c.Token)
	if !slices.Contains(rule.Roles, c.Token.Role) && !slices.Contains(rule.PreviewRoles, c.Token.Role) {
		return ctx, c.roleError()
	}
	return ctx, c.readChange()
}

func (c *Call) roleError() error {
	return refusal.New(refusal.Forbidden, "the token %s has the role %s, and %s needs one of: %s",
		c.Caller.Name, c.Caller.Role, c.request.Method, strings.Join(c.request.Rule.Roles, ", "))
}

// readChange gives the caller of an audited request its change's id and reason.
func (c *Call) readChange() error {
	if !c.request.Rule.Audited || c.request.Header == nil {
		return nil
	}
	id, reason, err := changeid.Read(c.request.Header)
	if err != nil {
		return err
	}
	if token.HasSecret(id) || token.HasSecret(reason) {
		return refusal.New(refusal.Invalid, "the change's id or reason holds a token's secret; remove it, and revoke that token")
	}
	c.Caller.ChangeID, c.Caller.Reason = id, reason
	c.request.SetHeader(changeid.Header, id)
	c.Log("change", id)
	if reason != "" {
		c.Log("reason", reason)
	}
	return nil
}
