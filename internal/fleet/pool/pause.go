package pool

import (
	"context"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Pause stops a pool from switching machines and from deleting their Nodes.
func (s Service) Pause(ctx context.Context, caller auth.Caller, req *musterv1.PauseMachinePoolRequest) (*musterv1.MachinePool, error) {
	return update(ctx, s, caller, req.Ref, req.ValidateOnly, func(g *group) (*musterv1.MachinePool, error) {
		if !g.row.GetPaused() {
			g.edit().Paused = true
			g.logAction("paused")
		}
		return g.describe(), nil
	})
}

// Resume ends a pause, and forgets the starts that have failed.
func (s Service) Resume(ctx context.Context, caller auth.Caller, req *musterv1.ResumeMachinePoolRequest) (*musterv1.MachinePool, error) {
	return update(ctx, s, caller, req.Ref, req.ValidateOnly, func(g *group) (*musterv1.MachinePool, error) {
		if g.row.GetPaused() || g.row.GetFailures() > 0 {
			g.edit().Paused = false
			g.edit().Failures = 0
			g.logAction("resumed")
		}
		return g.describe(), nil
	})
}

func (g *group) logAction(action string) {
	g.toLog = append(g.toLog, &musterv1.ChangeItem{Kind: Table.Noun, Action: action, Name: g.pool.Name, Cluster: g.pool.Cluster})
}

// PauseAll returns the ops that pause every pool of a snapshot. A restore
// needs them, because the backup may lack a maintenance or a pause.
func PauseAll(s *ledger.Snapshot) (ops []store.Op, _ error) {
	for name := range Table.All(s) {
		row := poolStates.Get(s, name)
		state := editable[*stored.Pool]{row, row}
		state.edit().Paused = true
		op, err := poolStates.Put(name, state.row)
		if err != nil {
			return nil, err
		}
		ops = append(ops, op)
	}
	return ops, nil
}
