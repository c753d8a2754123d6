package status

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ByName returns the metrics that name the clusters and pools that a caller sees.
//
// Those by cluster add up to the totals that anyone may read. What the caller does not see is counted without a name,
// together with what has no cluster. So an alert can use them instead of the totals, and misses nothing.
func (m *Metrics) ByName(caller auth.Caller) []prometheus.Collector {
	s := m.survey()
	addressPools := address.Service{Ledger: m.Service.Ledger, Now: m.Service.Now}.Summaries(caller)
	machines, installs := s.machinesByCluster(caller)
	return []prometheus.Collector{
		s.attentionByCluster(caller, addressPools), machines, installs, s.membersByPool(caller), addressesByPool(addressPools),
	}
}

func newGauges(name, help string, labels ...string) *prometheus.GaugeVec {
	return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

// attentionByCluster has a series for a cluster or pool only while that has the problem, since there are many kinds.
func (s *survey) attentionByCluster(caller auth.Caller, addressPools []*musterv1.AddressPool) prometheus.Collector {
	attention := newGauges("muster_cluster_attention", "muster_attention, by cluster and pool.", "kind", "cluster", "pool")
	seesAddressPool := map[string]bool{}
	for _, p := range addressPools {
		seesAddressPool[p.Name] = true
	}
	for _, k := range kinds {
		unnamed := attention.WithLabelValues(k.name, "", "")
		for _, item := range s.byKind[k] {
			series, pool := unnamed, s.poolOf[item]
			if caller.Owns(item.Cluster) || item.Cluster == "" && seesAddressPool[pool] {
				series = attention.WithLabelValues(k.name, item.Cluster, pool)
			}
			series.Add(float64(item.Count))
		}
	}
	return attention
}

func (s *survey) machinesByCluster(caller auth.Caller) (machines, installs *prometheus.GaugeVec) {
	machines = newGauges("muster_cluster_machines", "muster_machines, by cluster.", "cluster", "node", "maintenance")
	installs = newGauges("muster_cluster_installations", "muster_installations, by cluster.", "cluster", "state")
	clusters := map[string]bool{"": true}
	for m, count := range s.machines {
		if !m.active {
			continue
		}
		if !caller.Owns(m.cluster) {
			m.cluster = ""
		}
		clusters[m.cluster] = true
		machines.WithLabelValues(m.cluster, string(m.node), strconv.FormatBool(m.inMaintenance)).Add(float64(count))
		installs.WithLabelValues(m.cluster, strings.ToLower(m.install.String())).Add(float64(count))
	}
	for cluster := range clusters { // the other series are 0
		for _, node := range nodes.Statuses {
			machines.WithLabelValues(cluster, string(node), "false")
			machines.WithLabelValues(cluster, string(node), "true")
		}
		for state := install.Wanted; state <= install.Failed; state++ {
			installs.WithLabelValues(cluster, strings.ToLower(state.String()))
		}
	}
	return machines, installs
}

func (s *survey) membersByPool(caller auth.Caller) prometheus.Collector {
	members := newGauges("muster_machine_pool_members", "Members of each machine pool, by state.", "cluster", "pool", "state")
	for _, p := range s.machinePools {
		if !caller.Owns(p.Cluster) {
			continue
		}
		for state, count := range map[string]int32{
			"spare": p.Status.Spare, "starting": p.Status.Starting, "serving": p.Status.Serving,
			"stopping": p.Status.Stopping, "failed": p.Status.Failed,
		} {
			members.WithLabelValues(p.Cluster, p.Name, state).Set(float64(count))
		}
	}
	return members
}

func addressesByPool(pools []*musterv1.AddressPool) prometheus.Collector {
	addresses := newGauges("muster_address_pool_addresses", "Addresses of each address pool, by state.", "pool", "family", "state")
	for _, p := range pools {
		for _, u := range p.Status.Usage {
			for state, count := range map[string]float64{
				"free": u.Free, "allocated": float64(u.Allocated), "reserved": float64(u.Reserved),
				"held": float64(u.Held), "machine": float64(u.Machines),
			} {
				addresses.WithLabelValues(p.Name, fmt.Sprintf("IPv%d", u.Family), state).Set(count)
			}
		}
	}
	return addresses
}
