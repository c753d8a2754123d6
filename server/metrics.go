package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
)

// Anyone may read the metrics, so no label holds a value from a record.
type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	streams  *prometheus.GaugeVec
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(registry)

	for state := range inventory.Count(s.ledger.Latest()) {
		auto.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "muster_instances", Help: "Records, by state.", ConstLabels: prometheus.Labels{"state": state.String()},
		}, func() float64 { return float64(inventory.Count(s.ledger.Latest())[state]) })
	}
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "muster_store_revision", Help: "The number of commits in the store, as far as this daemon has read.",
	}, func() float64 { return float64(s.ledger.Latest().Head.Revision) })

	return &metrics{
		registry: registry,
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
