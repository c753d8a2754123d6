package token

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// longestWarning leaves time to renew a token even over a holiday.
const longestWarning = 14 * 24 * time.Hour

// NewCollector returns the metrics of the tokens. /metrics needs no token, so they name none.
func NewCollector(l *ledger.Ledger) prometheus.Collector {
	return prometheus.CollectorFunc(func(to chan<- prometheus.Metric) {
		tokens := prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_tokens", Help: "Tokens, by role and by whether they are valid, about to expire, or expired.",
		}, []string{"role", "state"})
		for _, role := range auth.Roles {
			for _, state := range []string{"valid", "expiring", "expired"} {
				tokens.WithLabelValues(role, state).Set(0)
			}
		}
		for _, token := range tableOf(l.Latest()).byHash.Scan {
			for _, role := range auth.Roles {
				if GrantsOf(token).Have(role) {
					tokens.WithLabelValues(role, stateAt(token, time.Now())).Inc()
				}
			}
		}
		tokens.Collect(to)
	})
}

// stateAt calls a token expiring in its last 14 days, but only in the last third of the time since it got its secret.
// Otherwise a token that is renewed every week would always be expiring.
func stateAt(token *musterv1.Token, now time.Time) string {
	if token.ExpireTime == nil {
		return "valid"
	}
	start, end := cmp.Or(token.RotateTime, token.CreateTime).AsTime(), token.ExpireTime.AsTime()
	switch {
	case !now.Before(end):
		return "expired"
	case end.Sub(now) < min(longestWarning, end.Sub(start)/3):
		return "expiring"
	default:
		return "valid"
	}
}
