package nodes

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// A collector counts the fleet for /metrics. That page needs no token, so it names no machine or cluster.
type collector struct {
	ledger *ledger.Ledger

	mu                                      sync.Mutex
	countAgainAt                            time.Time
	machines, clusters, nodesWithoutMachine *prometheus.GaugeVec
}

// NewCollector returns the metrics of machines' Nodes, and of the clusters that report them.
func NewCollector(l *ledger.Ledger) prometheus.Collector {
	return &collector{
		ledger: l,
		machines: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_machines", Help: "Active machines, by the state of their Node and whether they are in maintenance.",
		}, []string{"node", "maintenance"}),
		clusters: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_clusters", Help: "Clusters whose shims have reported, by whether they are silent now.",
		}, []string{"silent"}),
		nodesWithoutMachine: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "muster_nodes_without_machine", Help: "Reported Nodes that match no record.",
		}, nil),
	}
}

func (c *collector) gauges() []*prometheus.GaugeVec {
	return []*prometheus.GaugeVec{c.machines, c.clusters, c.nodesWithoutMachine}
}

func (c *collector) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range c.gauges() {
		gauge.Describe(to)
	}
}

// Collect may repeat its last counts. Counting visits every record, and anyone may
// ask for it, so it gets at most a hundredth of one core's time.
func (c *collector) Collect(to chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if began := time.Now(); !began.Before(c.countAgainAt) {
		c.count(NewView(c.ledger.Latest(), auth.Caller{}, began))
		c.countAgainAt = began.Add(100 * time.Since(began))
	}
	for _, gauge := range c.gauges() {
		gauge.Collect(to)
	}
}

func (c *collector) count(v *View) {
	type class struct {
		status      Status
		maintenance bool
	}
	machines, clusters, withoutMachine := map[class]float64{}, v.countClusters(), 0.0
	for r := range v.records.All() {
		if r.Active() {
			status, _ := v.StatusOf(r.Instance)
			machines[class{status, r.Maintenance != nil}]++
		}
	}
	for _, n := range v.reports.nodes.Scan {
		if v.lacksMachine(n) {
			withoutMachine++
		}
	}

	c.nodesWithoutMachine.WithLabelValues().Set(withoutMachine)
	for _, yes := range []bool{false, true} {
		c.clusters.WithLabelValues(strconv.FormatBool(yes)).Set(float64(clusters[yes]))
		for _, status := range Statuses {
			c.machines.WithLabelValues(string(status), strconv.FormatBool(yes)).Set(machines[class{status, yes}])
		}
	}
}
