package changes

import (
	"context"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Move gives a machine to another cluster.
func (s Service) Move(ctx context.Context, caller auth.Caller, req *musterv1.MoveInstanceRequest) (*musterv1.Instance, error) {
	var c record.Checker
	cluster := record.Fold(c.Word("cluster", req.Cluster))
	if cluster == "" {
		c.Add("cluster", "is required; name the cluster to move the machine to")
	}
	if err := c.Err(refusal.Invalid); err != nil {
		return nil, err
	}
	return changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Instance, error) {
		old, err := inventory.IndexOf(tx.Snapshot).Target(caller, req)
		if err != nil {
			return nil, err
		}
		e := old.Edit(musterv1.HistoryEntry_UPDATE)
		e.Next.Cluster = cluster
		if err := e.Confine(caller); err != nil {
			return nil, err
		}
		if old.Retired() {
			return nil, refusal.New(refusal.WrongState, "%s is retired; reinstate it first", old.Describe())
		}
		reported := nodes.NewView(tx.Snapshot, caller, s.Now()).NodesOf(old.Instance)
		if err := checkNoReadyNodeIsLeft(reported, cluster); err != nil && !req.Force {
			return nil, err
		}
		if leavesProviderID(old.Instance, reported, cluster) {
			e.Next.ProviderId = nodekeys.ProviderID(old.Id)
		}
		return inventory.Plan(tx, e)
	})
}

// checkNoReadyNodeIsLeft refuses to take a machine away from a Node that is in use. It believes the last
// report even of a silent cluster, because a shim that is down says nothing about the cluster's pods.
func checkNoReadyNodeIsLeft(reported []*musterv1.Node, destination string) error {
	for _, n := range reported {
		if n.Ready && destination != "" && n.Cluster != destination {
			return refusal.New(refusal.WrongState, "its Node %s in the cluster %s was Ready when last reported; "+
				"drain and delete that Node first, or use --force", n.Name, refusal.Quote(n.Cluster))
		}
	}
	return nil
}

// leavesProviderID reports whether a record has a providerID from a cluster that it is leaving.
// One of muster's own scheme is valid in every cluster.
func leavesProviderID(in *musterv1.Instance, reported []*musterv1.Node, destination string) bool {
	if _, ours := nodekeys.ParseProviderID(in.ProviderId); ours {
		return false
	}
	if in.Cluster != "" {
		return in.Cluster != destination
	}
	// The record does not say which cluster has used it. If that may be the destination, its Node needs the providerID.
	inDestination := func(n *musterv1.Node) bool { return n.Cluster == destination || n.Cluster == "" }
	return len(reported) > 0 && !slices.ContainsFunc(reported, inDestination)
}

// Confirm gives a record a new etag and updateTime. A Node that was frozen, because a restore
// had made its record older than the Node, then follows the record again.
func (s Service) Confirm(ctx context.Context, caller auth.Caller, req *musterv1.ConfirmInstanceRequest) (*musterv1.Instance, error) {
	return inventory.New(s.Ledger).Change(ctx, caller, req, func(_ *inventory.Index, old *inventory.Record) ([]inventory.Edit, error) {
		if old.Retired() {
			return nil, refusal.New(refusal.WrongState, "%s is retired, so confirming it could delete its Node; "+
				"reinstate it if the machine is in service, or else delete the Node yourself", old.Describe())
		}
		return []inventory.Edit{old.Edit(musterv1.HistoryEntry_CONFIRM)}, nil
	})
}
