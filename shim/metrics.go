package shim

import (
	"sync"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/muster-ccm/muster/internal/nodeplan"
)

var (
	nodesByOutcome = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_ccm_nodes", Help: "Nodes, by how they stand with muster.",
	}, []string{"outcome"})
	deletionsHeld = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "muster_ccm_deletions_held", Help: "Retired Nodes that are not Ready and are kept all the same, by reason.",
	}, []string{"reason"})
	deletionsAllowed = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_deletions_total", Help: "Nodes whose machine was reported as gone.",
	})
	nodeWrites = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_node_writes_total", Help: "Patches made to Nodes. It stands still while nothing changes.",
	})
	certsApproved = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_serving_certs_approved_total", Help: "Kubelet serving certificates approved.",
	})
	takenOutOfService = metrics.NewCounter(&metrics.CounterOpts{
		Name: "muster_ccm_out_of_service_total", Help: "Nodes given the out-of-service taint.",
	})
	inventoryConnected = metrics.NewGauge(&metrics.GaugeOpts{
		Name: "muster_ccm_inventory_connected", Help: "1 while the watch on the daemon is up.",
	})
)

// registerMetrics is for the leader alone, so that a standby does not seem disconnected.
var registerMetrics = sync.OnceFunc(func() {
	legacyregistry.MustRegister(nodesByOutcome, deletionsHeld, deletionsAllowed, nodeWrites, certsApproved, takenOutOfService, inventoryConnected)
	for _, outcome := range nodeplan.Outcomes {
		nodesByOutcome.WithLabelValues(string(outcome))
	}
	for _, hold := range nodeplan.Holds {
		deletionsHeld.WithLabelValues(string(hold))
	}
})
