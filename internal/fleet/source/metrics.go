package source

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

var (
	lastSuccessDesc = prometheus.NewDesc("muster_source_last_success_timestamp_seconds",
		"When each source's last successful import or sync ended.", []string{"source"}, nil)
	overdueDesc = prometheus.NewDesc("muster_source_overdue",
		"1 for a source that syncs at an interval, and has missed three turns.", []string{"source"}, nil)
)

// NewCollector returns the metrics of the sources.
func NewCollector(l *ledger.Ledger) prometheus.Collector {
	return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		for _, s := range Describe(l.Latest(), auth.Caller{}, time.Now()) {
			if s.LastImportTime == nil {
				continue
			}
			overdue := 0.0
			if s.Overdue {
				overdue = 1
			}
			metrics <- prometheus.MustNewConstMetric(lastSuccessDesc, prometheus.GaugeValue, float64(s.LastImportTime.Seconds), s.Name)
			metrics <- prometheus.MustNewConstMetric(overdueDesc, prometheus.GaugeValue, overdue, s.Name)
		}
	})
}
