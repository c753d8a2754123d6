package pool

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These need no token, so they name no pool.
var (
	membersDesc = prometheus.NewDesc("muster_pool_members", "Members of machine pools, by state.", []string{"state"}, nil)
	offTimeDesc = prometheus.NewDesc("muster_pool_off_seconds", "How long today's members have been spares, added up.", nil, nil)
	pausedDesc  = prometheus.NewDesc("muster_pools_paused", "Machine pools that are paused, or have stopped after failed starts.", nil, nil)
)

// NewCollector returns the metrics of the machine pools.
func NewCollector(l *ledger.Ledger) prometheus.Collector {
	return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) {
		snapshot, now := l.Latest(), time.Now()
		counts := map[musterv1.PoolStatus_State]float64{}
		var offSeconds, paused float64
		for name, pool := range Table.All(snapshot) {
			if row := poolStates.Get(snapshot, name); row.GetPaused() || row.GetFailures() >= maxFailures {
				paused++
			}
			for _, r := range recordsOf(snapshot, pool) {
				m := newMember(r, memberStates.Get(snapshot, r.Id))
				counts[m.state()]++
				offSeconds += m.offTime(now).Seconds()
			}
		}
		for _, state := range []musterv1.PoolStatus_State{spare, starting, serving, stopping, failed} {
			metrics <- prometheus.MustNewConstMetric(membersDesc, prometheus.GaugeValue, counts[state], strings.ToLower(state.String()))
		}
		metrics <- prometheus.MustNewConstMetric(offTimeDesc, prometheus.GaugeValue, offSeconds)
		metrics <- prometheus.MustNewConstMetric(pausedDesc, prometheus.GaugeValue, paused)
	})
}
