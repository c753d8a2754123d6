package rest

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// Metrics serves the public metrics. A request with the header Authorization must pass the rule, and also gets its
// caller's own. If a bad token got the public ones, alerts would lose their labels and nobody would know why.
func Metrics(g *gate.Gate, rule gate.Rule, timeout time.Duration,
	public prometheus.Gatherer, of func(auth.Caller) []prometheus.Collector,
) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own := prometheus.NewRegistry()
		if authorization := r.Header.Values("Authorization"); len(authorization) > 0 {
			ctx, cancel := context.WithTimeout(r.Context(), timeout)
			defer cancel()
			req := gate.Request{Protocol: "rest", Method: "Metrics", Rule: rule, Authorization: authorization}
			err := g.Unary(ctx, req, func(ctx context.Context) error {
				own.MustRegister(of(gate.CallOf(ctx).Caller)...)
				return nil
			})
			if err != nil {
				writeError(w, err)
				return
			}
		}
		promhttp.HandlerFor(prometheus.Gatherers{public, own}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	})
}
