// Package gate is what every request passes, whatever its protocol: gRPC, REST or plain HTTP.
// It checks the token and its role, recovers from a panic, and counts and logs the request.
package gate

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/state/changelog"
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
	// TakesPass also lets in a machine that has the credential of an EnrollConfig, with the role enroll.
	TakesPass bool
	// Audited requests change something, or give out secrets. They are logged, and checked by CheckWrite.
	Audited bool
	// Opaque requests are not checked by CheckWrite, because their content may rightly hold a token.
	Opaque bool
	// Unasked requests are the console's own questions about what to offer. Their refusal is not logged.
	Unasked bool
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
		c.Caller = token.CallerOf(&musterv1.Token{Name: token.DevActor, Role: auth.Admin})
		return ctx, c.readChange(ctx)
	}

	scheme, secret, _ := strings.Cut(strings.TrimSpace(strings.Join(c.request.Authorization, " ")), " ")
	secret = strings.TrimSpace(secret)
	hasSecret := secret != "" && !strings.Contains(secret, " ") && strings.EqualFold(scheme, "Bearer")
	if !hasSecret && c.request.Session == "" {
		return ctx, refusal.New(refusal.Unauthenticated,
			`a token is required; send one header "Authorization: Bearer SECRET", give the client a token or tokenFile, or run muster login`)
	}
	// This reads the head of the store, so a token that any replica has revoked is refused.
	ctx, snapshot, err := c.gate.Ledger.Begin(ctx)
	if err != nil {
		return ctx, err
	}
	if signed.IsCredential(secret) && c.request.Session == "" {
		return ctx, c.authorizePass(ctx, snapshot, secret)
	}
	if oidc.IsJWT(secret) {
		c.jwt = secret
		return ctx, c.authorizeIdentity(ctx, snapshot)
	}
	c.Secret = token.HashOf(secret)
	if c.request.Session != "" {
		if c.Secret, err = session.Check(snapshot, c.request.Session, c.began); err != nil {
			return ctx, err
		}
	}
	if session.IsSecret(secret) || c.request.Session != "" && session.IsPerson(snapshot, c.Secret) {
		return ctx, c.authorizeIdentity(ctx, snapshot)
	}
	c.Token, err = token.Check(snapshot, c.Secret)
	if err != nil {
		return ctx, err
	}
	c.gate.Usage.Record(snapshot, c.Token.Name, c.Secret)
	return ctx, c.admit(ctx, token.CallerOf(c.Token))
}

// admit confines a caller to the clusters in which its grants allow this call, or refuses it.
func (c *Call) admit(ctx context.Context, caller auth.Caller) error {
	rule := c.request.Rule
	var isAllowed bool
	c.Caller, isAllowed = caller.As(rule.Roles...)
	if !isAllowed {
		c.Caller, c.mayOnlyPreview = caller.As(rule.PreviewRoles...)
	}
	if !isAllowed && !c.mayOnlyPreview {
		return caller.RoleError(c.request.Method, rule.Roles)
	}
	return c.readChange(ctx)
}

func (c *Call) authorizePass(ctx context.Context, snapshot *ledger.Snapshot, credential string) error {
	pass, err := install.ReadPass(snapshot, credential, c.began)
	if err != nil {
		return err
	}
	c.Pass, c.Token, c.Secret, c.Caller = pass, pass.Token, pass.Secret, pass.Caller()
	if !c.request.Rule.TakesPass {
		return refusal.New(refusal.Forbidden, "this credential only enrols one machine, and %s needs a token", c.request.Method)
	}
	return c.readChange(ctx)
}

// readChange gives the caller of an audited request its change's id and reason.
func (c *Call) readChange(ctx context.Context) error {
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
	if len(c.request.Header(changeid.Header)) == 0 { // the id is new
		return nil
	}
	return changelog.CheckID(ctx, c.gate.Ledger, c.Caller, c.began)
}

// IsLoopback reports whether a host is this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// CheckNotForged protects a daemon without tokens from web pages in the developer's browser.
// A page's requests carry the page's Origin, or with DNS rebinding its Host.
func (g *Gate) CheckNotForged(r *http.Request) error {
	if !g.Dev {
		return nil
	}
	if !IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return status.Error(codes.PermissionDenied, "Host: a --dev daemon answers only to localhost and loopback addresses")
	}
	if origin := r.Header.Get("Origin"); origin != "" && origin != "http://"+r.Host {
		return status.Error(codes.PermissionDenied, "Origin: a --dev daemon answers no web page; leave the header out")
	}
	return nil
}

// Metrics count the requests. Anyone may read them, so no label holds a value from a record.
type Metrics struct {
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	streams  *prometheus.GaugeVec
}

// NewMetrics registers the metrics.
func NewMetrics(registry prometheus.Registerer) Metrics {
	auto := promauto.With(registry)
	return Metrics{
		requests: auto.NewCounterVec(prometheus.CounterOpts{
			Name: "muster_requests_total", Help: "Finished calls, by protocol, RPC and status code.",
		}, []string{"protocol", "method", "code"}),
		duration: auto.NewHistogramVec(prometheus.HistogramOpts{
			Name: "muster_request_duration_seconds", Help: "How long calls took, other than streams.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
		}, []string{"method"}),
		streams: auto.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_open_streams", Help: "Streams now open, such as watches, by RPC.",
		}, []string{"method"}),
	}
}
