package install

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// cancel ends whatever has asked for a machine's installation. The machine then counts as installed, unless an installer
// may have erased its disk.
func (s *Service) cancel(ctx context.Context, caller auth.Caller, req *musterv1.ReinstallInstanceRequest) (*musterv1.Instance, error) {
	return changelog.Apply(ctx, s.ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Instance, error) {
		v := NewView(tx.Snapshot, caller, s.now())
		r, err := v.records.Target(caller, req.Ref, req.Etag)
		if err != nil {
			return nil, err
		}
		if err := caller.CheckOwns(r.Name, r.Cluster); err != nil {
			return nil, err
		}
		if !r.Active() {
			return nil, refusal.New(refusal.WrongState, "%s is not active, so it gets no installer; there is nothing to cancel", r.Name)
		}
		v.cancel(tx, r)
		return r.Instance, nil
	})
}

func (v *View) cancel(tx *changelog.Tx, r *inventory.Record) {
	i := storedOf(v.snapshot, r.Id)
	switch p := v.progressOf(v.records.EntryOf(r)); {
	case p.State == Installed:
		return
	case p.State == Installing && !p.IsEveryBoot:
		i.progress = p.ended(Failed, v.now, "it was cancelled after it had got its installer, so its disk may be erased")
		i.HasOldSystem = p.HasOldSystem
	case p.State == Wanted && p.IsReinstall:
		i.progress = p.ended(Installed, v.now, "it was not reinstalled: the request was cancelled")
		nodes.CancelDeparture(tx, r.Instance, departureCause)
	default:
		i.progress = p.ended(Installed, v.now, "")
	}
	put(tx, r.Id, i)
	log(tx, r, "cancelled")
}
