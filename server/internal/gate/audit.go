package gate

import (
	"context"
	"hash/crc32"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/access/token"
)

type httpRequestKey struct{}

// WithOrigin lets the gate see where the calls of an HTTP request come from. gRPC's contexts say that already.
func WithOrigin(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), httpRequestKey{}, r))
}

// addressOf returns the client's IP. Each trusted proxy is believed about the hop before it, and nobody else is.
func (g *Gate) addressOf(ctx context.Context) string {
	var remote string
	var forwarded []string
	if r, isHTTP := ctx.Value(httpRequestKey{}).(*http.Request); isHTTP {
		remote, forwarded = r.RemoteAddr, r.Header["X-Forwarded-For"]
	} else if p, isGRPC := peer.FromContext(ctx); isGRPC {
		remote, forwarded = p.Addr.String(), metadata.ValueFromIncomingContext(ctx, "x-forwarded-for")
	}
	ip := parseIP(remote)
	if !ip.IsValid() {
		return ""
	}
	for _, hop := range slices.Backward(strings.Split(strings.Join(forwarded, ","), ",")) {
		isTrusted := slices.ContainsFunc(g.TrustedProxies, func(proxies netip.Prefix) bool { return proxies.Contains(ip) })
		if !isTrusted || !parseIP(hop).IsValid() {
			break
		}
		ip = parseIP(hop)
	}
	return ip.String()
}

// parseIP takes an IP with or without a port. It drops a zone, which could be any text.
func parseIP(text string) netip.Addr {
	text = strings.TrimSpace(text)
	withPort, err := netip.ParseAddrPort(text)
	ip := withPort.Addr()
	if err != nil {
		ip, _ = netip.ParseAddr(text)
	}
	return ip.WithZone("").Unmap()
}

// identify completes the caller for the audit trail, whether or not it has been let in.
func (c *Call) identify(ctx context.Context) {
	c.Caller.Address = c.gate.addressOf(ctx)
	if c.Secret == (token.Hash{}) {
		return
	}
	if c.Caller.Name == "" {
		c.Caller.Name = token.NameOf(c.gate.Ledger.Latest(), c.Secret)
	}
	switch {
	case c.Caller.Credential != "" || c.Caller.Name == "": // an unknown secret may be somebody's password
	case strings.Contains(c.Caller.Name, ":"): // only a person's name has one
		c.Caller.Credential = session.Credential(c.Secret)
	default:
		c.Caller.Credential = c.Secret.Credential()
	}
}

// A floodLimit bounds the lines that callers without a working credential can add to the log. Strangers share one
// allowance, and names share the others, so that no stranger can hide the use of a revoked token.
type floodLimit struct {
	mu         sync.Mutex
	allowances [32]allowance
}

type allowance struct {
	limiter  *rate.Limiter
	unlogged int
}

// allow also returns how many lines it has denied since the last one that it allowed.
func (f *floodLimit) allow(name string) (unlogged int, isAllowed bool) {
	const perSecond, atOnce = 1, 100
	f.mu.Lock()
	defer f.mu.Unlock()
	a := &f.allowances[0]
	if name != "" {
		a = &f.allowances[1+crc32.ChecksumIEEE([]byte(name))%uint32(len(f.allowances)-1)]
	}
	if a.limiter == nil {
		a.limiter = rate.NewLimiter(perSecond, atOnce)
	}
	if !a.limiter.Allow() {
		a.unlogged++
		return 0, false
	}
	unlogged, a.unlogged = a.unlogged, 0
	return unlogged, true
}
