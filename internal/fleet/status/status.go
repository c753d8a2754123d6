// Package status has the one list of what needs attention. muster status, the console's overview and the metrics
// behind the alerts all show that list, so they cannot disagree.
package status

import (
	"context"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/address"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/pool"
	"github.com/muster-ccm/muster/internal/fleet/source"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Service answers requests about the state of the whole fleet.
type Service struct {
	Ledger *ledger.Ledger
	Now    func() time.Time
	Pools  pool.Service
	Prober *bmc.Prober
}

// Get returns what needs attention, and the counts of ListClusters.
func (s Service) Get(ctx context.Context, caller auth.Caller, _ *musterv1.GetStatusRequest) (*musterv1.GetStatusResponse, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	found := s.survey(snapshot, caller)
	return &musterv1.GetStatusResponse{
		Attention: found.items(), Clusters: found.Clusters, AddressPools: found.AddressPools, Sources: found.Sources,
	}, nil
}

// ListClusters counts the machines and Nodes of each cluster, and sums up the address pools and the sources.
func (s Service) ListClusters(ctx context.Context, caller auth.Caller, _ *musterv1.ListClustersRequest) (*musterv1.ListClustersResponse, error) {
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	return s.count(snapshot, caller), nil
}

func (s Service) count(snapshot *ledger.Snapshot, caller auth.Caller) *musterv1.ListClustersResponse {
	counts := &musterv1.ListClustersResponse{
		Clusters:     nodes.NewView(snapshot, caller, s.Now()).Clusters(),
		AddressPools: address.Service{Ledger: s.Ledger, Now: s.Now}.Summaries(caller),
		Sources:      source.Describe(snapshot, caller, s.Now()),
	}
	for _, each := range counts.Sources {
		each.Fields = nil
	}
	return counts
}
