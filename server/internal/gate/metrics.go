package gate

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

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
