package address

import (
	"context"
	"slices"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/address/stored"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Pause stops a pool from handing out addresses.
func (s Service) Pause(ctx context.Context, caller auth.Caller, req *musterv1.PauseAddressPoolRequest) (*musterv1.AddressPool, error) {
	return s.pause(ctx, caller, req.Ref, req.ValidateOnly, true)
}

// Resume ends a pause.
func (s Service) Resume(ctx context.Context, caller auth.Caller, req *musterv1.ResumeAddressPoolRequest) (*musterv1.AddressPool, error) {
	return s.pause(ctx, caller, req.Ref, req.ValidateOnly, false)
}

func (s Service) pause(ctx context.Context, caller auth.Caller, name string, validateOnly, paused bool) (*musterv1.AddressPool, error) {
	p, err := changelog.Apply(ctx, s.Ledger, caller, validateOnly, func(tx *changelog.Tx) (*pool, error) {
		definition, err := Table.Find(tx.Snapshot, caller, name)
		if err != nil {
			return nil, err
		}
		if caller.Cluster != "" && !slices.Equal(definition.Clusters, []string{caller.Cluster}) {
			return nil, refusal.New(refusal.Forbidden, "other clusters share the address pool %s, and the token %s is confined to %s; "+
				"use a token that is not confined", name, caller.Name, caller.Cluster)
		}
		p := newPool(tx.Snapshot, definition)
		return p, setPaused(tx, p, paused)
	})
	return s.describePool(caller, p, err)
}

func setPaused(tx *changelog.Tx, p *pool, paused bool) error {
	if p.state.GetPaused() == paused {
		return nil
	}
	action := "resumed"
	if paused {
		action = "paused"
	}
	p.state = &stored.AddressPool{Paused: paused}
	op, err := poolStates.Put(p.Name, p.state)
	tx.Write(op)
	tx.Log(&musterv1.ChangeItem{Kind: Table.Noun, Action: action, Name: p.Name})
	return err
}

// PauseAll returns the ops that pause every pool of a snapshot. A restore
// needs them, because the backup lacks the addresses that were handed out after it.
func PauseAll(s *ledger.Snapshot) (ops []store.Op, _ error) {
	for name := range Table.All(s) {
		op, err := poolStates.Put(name, &stored.AddressPool{Paused: true, Restored: true})
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}
