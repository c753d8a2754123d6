package status

import (
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These need no token, so they name no machine, cluster or pool.
var (
	attentionDesc = prometheus.NewDesc("muster_attention",
		"What needs attention: the counts of GET /v1/status, added up by kind.", []string{"kind"}, nil)
	machinesDesc = prometheus.NewDesc("muster_machines",
		"Active machines, by the state of their Node and whether they are in maintenance.", []string{"node", "maintenance"}, nil)
	installsDesc = prometheus.NewDesc("muster_installations",
		"Active machines, by the state of their installation.", []string{"state"}, nil)
	clustersDesc = prometheus.NewDesc("muster_clusters",
		"Clusters that have reported or have active machines, by whether they are silent now.", []string{"silent"}, nil)
	nodesWithoutMachineDesc = prometheus.NewDesc("muster_nodes_without_machine", "Reported Nodes that match no record.", nil, nil)
)

// Metrics are those of the list, and of the machines and clusters. They may repeat their last counts: a survey visits
// every record, and anyone may ask for it. So all callers share one, which gets at most a hundredth of one core's time.
type Metrics struct {
	Service Service

	mu            sync.Mutex
	last          *survey
	surveyAgainAt time.Time
}

func (m *Metrics) survey() *survey {
	m.mu.Lock()
	defer m.mu.Unlock()
	if began := time.Now(); !began.Before(m.surveyAgainAt) {
		m.last = m.Service.survey(m.Service.Ledger.Latest(), auth.Caller{})
		m.surveyAgainAt = began.Add(100 * time.Since(began))
	}
	return m.last
}

// Totals returns the metrics that need no token.
func (m *Metrics) Totals() prometheus.Collector {
	return prometheus.CollectorFunc(func(metrics chan<- prometheus.Metric) { m.survey().collect(metrics) })
}

func (s *survey) collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int32, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for _, k := range kinds {
		var total int32
		for _, item := range s.byKind[k] {
			total += item.Count
		}
		gauge(attentionDesc, total, k.name)
	}
	gauge(nodesWithoutMachineDesc, nodes.Sum(s.Clusters).NodesWithoutMachine)

	clusters, machines := map[bool]int32{}, map[machine]int32{}
	for _, silent := range s.silence {
		clusters[silent]++
	}
	installs := map[musterv1.Install_State]int32{}
	for m, count := range s.machines {
		installs[m.install] += count
		machines[machine{active: m.active, inMaintenance: m.inMaintenance, node: m.node}] += count
	}
	for state := install.Wanted; state <= install.Failed; state++ {
		gauge(installsDesc, installs[state], strings.ToLower(state.String()))
	}
	for _, yes := range []bool{false, true} {
		gauge(clustersDesc, clusters[yes], strconv.FormatBool(yes))
		for _, node := range nodes.Statuses {
			gauge(machinesDesc, machines[machine{active: true, inMaintenance: yes, node: node}], string(node), strconv.FormatBool(yes))
		}
	}
}
