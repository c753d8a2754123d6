package changes

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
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
		reports := nodes.NewView(tx.Snapshot, caller, s.Now())
		if err := reports.CheckMove(old.Instance, cluster); err != nil && !req.Force {
			return nil, err
		}
		e.Next.ProviderId = reports.ProviderIDAfterMove(old.Instance, cluster)
		return inventory.Plan(tx, e)
	})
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
