package address

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// These need no token, so they name no pool.
var (
	addressesDesc = prometheus.NewDesc("muster_addresses", "Addresses of all address pools, by state.", []string{"state"}, nil)
	conflictsDesc = prometheus.NewDesc("muster_address_conflicts", "Addresses that two clusters have, or a Service and a machine.", nil, nil)
	fullestDesc   = prometheus.NewDesc("muster_address_pool_fullest_ratio", "The share of addresses that are not free, in the fullest pool and family.", nil, nil)
	pausedDesc    = prometheus.NewDesc("muster_address_pools_paused", "Address pools that are paused.", nil, nil)
)

// NewCollector returns the metrics of the address pools.
func NewCollector(l *ledger.Ledger) prometheus.Collector {
	return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		var allocated, reserved, held, conflicts, fullest, paused float64
		for _, p := range (Service{l, time.Now}).Summaries(auth.Caller{}) {
			if p.Paused {
				paused++
			}
			conflicts += float64(p.Status.Conflicts)
			for _, u := range p.Status.Usage {
				allocated += float64(u.Allocated)
				reserved += float64(u.Reserved)
				held += float64(u.Held)
				fullest = max(fullest, 1-u.Free/u.Size)
			}
		}
		gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
			metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		}
		gauge(addressesDesc, allocated, "allocated")
		gauge(addressesDesc, reserved, "reserved")
		gauge(addressesDesc, held, "held")
		gauge(conflictsDesc, conflicts)
		gauge(fullestDesc, fullest)
		gauge(pausedDesc, paused)
	})
}
