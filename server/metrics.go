package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/source"
	"github.com/muster-ccm/muster/internal/state/backup"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// newRegistry has the metrics of the process, the store and the fleet.
func newRegistry(l *ledger.Ledger) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(token.NewCollector(l), pool.NewCollector(l), address.NewCollector(l), source.NewCollector(l))
	auto := promauto.With(registry)

	for state := range inventory.Count(l.Latest()) {
		auto.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "muster_instances", Help: "Records, by state.", ConstLabels: prometheus.Labels{"state": state.String()},
		}, func() float64 { return float64(inventory.Count(l.Latest())[state]) })
	}
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "muster_store_revision", Help: "The number of commits in the store, as far as this daemon has read.",
	}, func() float64 { return float64(l.Latest().Head.Revision) })
	auto.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "muster_last_backup_timestamp_seconds", Help: "When any replica last sent a backup, or 0 if none has.",
	}, func() float64 { return float64(backup.LastUnixTime(l.Latest())) })
	return registry
}
