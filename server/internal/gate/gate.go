// Package gate is what every request passes, whatever its protocol: gRPC, REST or plain HTTP.
// It checks the token and its role, recovers from a panic, and counts and logs the request.
package gate

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// A Rule says how the gate treats one kind of request. The zero Rule lets nobody in.
type Rule struct {
	// Public requests need no token. They must tell nothing about the inventory.
	Public bool
	// Roles may make the request.
	Roles []string
	// PreviewRoles may make it only with validateOnly.
	PreviewRoles []string
	// TakesPass also lets in a machine that has the credential of an EnrollConfig, with the role enroll.
	TakesPass bool
	// Audited requests change something, or give out secrets. They are logged, and checked by CheckWrite.
	Audited bool
	// MayHoldSecrets spares a request the checks of CheckWrite, because its content may rightly hold a token.
	MayHoldSecrets bool
	// IsProbe is for the console's own questions about what to offer. Their refusal is not logged.
	IsProbe bool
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
	// OIDC says who else may call.
	OIDC *oidc.File
	// Dev lets everyone in without a token.
	Dev bool
	// Stopping ends when the daemon begins to stop.
	Stopping context.Context
	// StallTimeout is how long a client may leave a stream unread.
	StallTimeout time.Duration
	// TrustedProxies are believed when they say whom they forward for.
	TrustedProxies []netip.Prefix

	flood floodLimit
}

// Unary lets in a call that has one answer, and has it handled. Its error is a gRPC status.
func (g *Gate) Unary(ctx context.Context, req Request, handle func(context.Context) error) error {
	c := &Call{gate: g, request: req, began: time.Now()}
	ctx, err := c.authorize(ctx)
	c.identify(ctx)
	if err == nil {
		err = g.CatchPanic(func() error { return handle(context.WithValue(ctx, callKey{}, c)) })
	}
	g.Metrics.duration.WithLabelValues(req.Method).Observe(time.Since(c.began).Seconds())
	return c.finish(ctx, err)
}
