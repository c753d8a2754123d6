// Package metrics declares the metrics of all the shim's controllers. People alert on them, so their names must not change.
package metrics

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// The metrics. Register lists each of them.
var (
	Nodes = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_ccm_nodes", Help: "Nodes, by what muster does with them.",
	}, []string{"outcome"})
	DeletionsHeld = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_ccm_deletions_held", Help: "Retired Nodes that are not Ready and are kept anyway, by reason.",
	}, []string{"reason"})
	Deletions = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_deletions_total", Help: "Nodes whose machine was reported as gone.",
	})
	NodeWrites = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_node_writes_total", Help: "Patches made to Nodes. It does not rise while nothing changes.",
	})
	CertsApproved = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_serving_certs_approved_total", Help: "Kubelet serving certificates approved.",
	})
	OutOfService = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_out_of_service_total", Help: "Nodes given the out-of-service taint.",
	})
	InventoryConnected = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "muster_ccm_inventory_connected", Help: "1 while the watch on the daemon is up.",
	})
	services = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_ccm_services", Help: "Services of type LoadBalancer, by what muster does with them.",
	}, []string{"outcome"})
	ServiceWrites = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_service_writes_total", Help: "Patches made to Services. It does not rise while nothing changes.",
	})
	AddressPoolSize = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_ccm_address_pool_size", Help: "Addresses of each pool that is open to the cluster.",
	}, []string{"pool", "family"})
	AddressPoolUsed = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_ccm_address_pool_used", Help: "Those of them that are not free, whichever cluster has them.",
	}, []string{"pool", "family"})
)

var serviceOutcomes = map[musterv1.Assignment_Outcome]string{
	musterv1.Assignment_ASSIGNED: "Assigned", musterv1.Assignment_WAITING: "Waiting",
	musterv1.Assignment_CONFLICT: "Conflict", musterv1.Assignment_FOREIGN: "Foreign",
}

// CountService changes the number of Services that have an outcome. One that has none yet is not counted.
func CountService(outcome musterv1.Assignment_Outcome, change float64) {
	if label, known := serviceOutcomes[outcome]; known {
		services.WithLabelValues(label).Add(change)
	}
}

// Register is called only on the leader, so that a standby does not appear to have lost the daemon.
var Register = sync.OnceFunc(func() {
	legacyregistry.MustRegister(Nodes, DeletionsHeld, Deletions, NodeWrites, CertsApproved, OutOfService, InventoryConnected,
		services, ServiceWrites, AddressPoolSize, AddressPoolUsed)
	for outcome := range serviceOutcomes {
		CountService(outcome, 0)
	}
	for _, outcome := range nodeplan.Outcomes {
		Nodes.WithLabelValues(string(outcome))
	}
	for _, hold := range nodeplan.Holds {
		DeletionsHeld.WithLabelValues(string(hold))
	}
})
