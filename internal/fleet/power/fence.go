package power

import (
	"context"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const maxFenceReason = 256

// Fence takes a person's word that a machine is dead, where no BMC can say so. A BMC that says it is on outweighs that
// word: such a machine may still write to its volumes, and cutting its power settles the matter.
func (s *Service) Fence(ctx context.Context, caller auth.Caller, req *musterv1.FenceInstanceRequest) (*musterv1.Instance, error) {
	if req.Withdraw {
		return s.withdrawFence(ctx, caller, req)
	}
	reason := strings.TrimSpace(req.Reason)
	if reason == "" || len(reason) > maxFenceReason {
		return nil, refusal.OfField(refusal.Invalid, "reason",
			"must say, in at most %d bytes, how you know that the machine is dead", maxFenceReason)
	}
	snapshot, err := s.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	checked, seen, err := findNodeToFence(snapshot, caller, req.Ref, req.Etag)
	if err != nil {
		return nil, err
	}
	answer, err := s.Check(ctx, caller, &musterv1.CheckPowerRequest{Ref: checked.Id, SystemUuid: seen.SystemUuid, Wait: true})
	if err != nil {
		return nil, err
	}
	if err := checkMayBeDead(checked.Name, answer.Power); err != nil {
		return nil, err
	}
	return changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Instance, error) {
		r, n, err := findNodeToFence(tx.Snapshot, caller, checked.Id, checked.Etag)
		if err != nil {
			return nil, err
		}
		if !n.NotReadyTime.AsTime().Equal(seen.NotReadyTime.AsTime()) {
			return nil, refusal.New(refusal.Stale, "the Node of %s has just changed its state; check the machine again", r.Name)
		}
		nodes.Fence(tx, n, reason)
		item := r.Mention("fenced")
		item.Changes = append(item.Changes, &musterv1.FieldChange{Field: "fence", NewValue: reason})
		tx.Log(item)
		return r.Instance, nil
	})
}

func checkMayBeDead(name string, power *musterv1.Power) error {
	if fields.IsOnByBMC(power) {
		return refusal.New(refusal.WrongState, "%[1]s cannot be fenced: its BMC says that it is on, so it may still write to "+
			"its volumes. Cut its power instead: run muster maintenance start %[1]s, and then muster power %[1]s --off", name)
	}
	return nil
}

func findNodeToFence(s *ledger.Snapshot, caller auth.Caller, ref, etag string) (*inventory.Record, *musterv1.Node, error) {
	r, err := findOwn(s, caller, ref, etag)
	if err != nil {
		return nil, nil, err
	}
	n, err := nodes.NewView(s, caller, time.Now()).NodeToFence(r.Instance)
	if err != nil {
		return nil, nil, refusal.New(refusal.WrongState, "%s cannot be fenced: %v", r.Name, err)
	}
	return r, n, nil
}

func (s *Service) withdrawFence(ctx context.Context, caller auth.Caller, req *musterv1.FenceInstanceRequest) (*musterv1.Instance, error) {
	return changelog.Apply(ctx, s.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Instance, error) {
		r, err := findOwn(tx.Snapshot, caller, req.Ref, req.Etag)
		if err != nil {
			return nil, err
		}
		reports := nodes.NewView(tx.Snapshot, caller, tx.Time)
		for _, n := range reports.NodesOf(r.Instance) {
			if reports.FenceOf(n) == nil {
				continue
			}
			if n.GetOutOfService() {
				return nil, refusal.New(refusal.WrongState, "the Node of %s has the out-of-service taint already, so its pods may run "+
					"elsewhere; keep the machine off until they do. The fence ends when the Node is Ready again", r.Name)
			}
			nodes.Unfence(tx, n)
			tx.Log(r.Mention("withdrew the fence of"))
		}
		return r.Instance, nil
	})
}

// findOwn returns a record whose machine the caller may act on.
func findOwn(s *ledger.Snapshot, caller auth.Caller, ref, etag string) (*inventory.Record, error) {
	r, err := inventory.IndexOf(s).Target(caller, ref, etag)
	if err != nil {
		return nil, err
	}
	return r, caller.CheckOwns(r.Name, r.Cluster)
}
