package install

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Reinstall has a machine installed at its next network boot, or takes that back.
func (s *Service) Reinstall(ctx context.Context, caller auth.Caller, req *musterv1.ReinstallInstanceRequest) (*musterv1.Instance, error) {
	if req.Cancel {
		return s.cancel(ctx, caller, req)
	}
	snapshot, err := s.ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	checked, err := inventory.IndexOf(snapshot).Target(caller, req.Ref, req.Etag)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(caller.CheckOwns(checked.Name, checked.Cluster), CheckProfile(snapshot, checked)); err != nil {
		return nil, err
	}
	proof := nodes.ProofFor(req.ValidateOnly)
	if !req.Force {
		if err := nodes.AwaitDrained(ctx, s.ledger, s.now, checked.Instance, proof); err != nil {
			return nil, err
		}
	}
	return changelog.Apply(ctx, s.ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Instance, error) {
		r, err := inventory.IndexOf(tx.Snapshot).Target(caller, checked.Id, checked.Etag)
		if err != nil {
			return nil, err
		}
		if !req.Force {
			if err := NewView(tx.Snapshot, caller, s.now()).CheckIsIdle(r, proof); err != nil {
				return nil, err
			}
		}
		Ask(tx, r, req.Force, s.now())
		return r.Instance, nil
	})
}

// QuickCheckReinstall returns the refusal that a reinstall without force would get. It waits for no shim.
func (s *Service) QuickCheckReinstall(caller auth.Caller, ref string) error {
	snapshot := s.ledger.Latest()
	r, err := inventory.IndexOf(snapshot).Target(caller, ref, "")
	if err != nil {
		return err
	}
	mayHaveWork := NewView(snapshot, caller, s.now()).CheckIsIdle(r, nodes.LastReport)
	return cmp.Or(caller.CheckOwns(r.Name, r.Cluster), CheckProfile(snapshot, r), mayHaveWork)
}

// CheckProfile refuses a machine that could not be installed. It fills in templates, so call it outside a transaction.
func CheckProfile(s *ledger.Snapshot, r *inventory.Record) error {
	if !r.Active() {
		return refusal.New(refusal.WrongState, "%s is not active, so it would get no installer; approve or reinstate it first", r.Name)
	}
	if err := profile.CheckInstalls(s, r.Instance); err != nil {
		return refusal.New(refusal.WrongState, "%s cannot be installed: %v", r.Name, err)
	}
	return nil
}

// CheckIsIdle refuses a machine whose disk may hold a Node that has work.
func (v *View) CheckIsIdle(r *inventory.Record, proof nodes.Proof) error {
	if err := v.CheckClusterSurvives(r); err != nil {
		return err
	}
	why := v.nodes.WhyMayBeAnotherNode(r.Instance, func(*musterv1.Node) bool { return false })
	if len(v.nodes.NodesOf(r.Instance)) > 0 || v.nodes.WhyMayHideNode(r.Cluster) != "" {
		why = v.nodes.WhyMayHaveWork(r.Instance, proof)
	}
	if why != "" {
		return refusal.New(refusal.WrongState, "%s may have work on it: %s. To erase it anyway, use force (--force)", r.Name, why)
	}
	return nil
}

// CheckClusterSurvives refuses a machine whose disk may hold the only copy of its cluster's data.
func (v *View) CheckClusterSurvives(r *inventory.Record) error {
	if v.nodes.IsWholeControlPlane(r.Instance) {
		return refusal.New(refusal.WrongState, "%s has its cluster's only control-plane Node, so the cluster would be lost with it. "+
			"To erase it anyway, reinstall it by itself with force (--force)", r.Name)
	}
	return nil
}

// departureCause names a reinstall among the reasons for which a Node is about to go down.
const departureCause = "reinstall"

// Ask begins a new installation of a machine that has passed CheckProfile, and CheckIsIdle unless force is set.
func Ask(tx *changelog.Tx, r *inventory.Record, force bool, now time.Time) {
	v := NewView(tx.Snapshot, tx.Caller, now)
	var changes []*musterv1.FieldChange
	if force {
		changes = append(changes, &musterv1.FieldChange{Field: "force", NewValue: "true"})
	}
	p := v.newRequest(r)
	p.IsReinstall, p.IsForced, p.HasOldSystem = true, force, true
	before := v.progressOf(v.records.EntryOf(r))
	p.Before = before.State
	// What was known of its disk and its work goes stale, so only a machine that is still new may wait for a boot weeks later.
	isNew := before.State == Wanted && before.Deadline.IsZero()
	if !isNew || len(p.OldNodes) > 0 || v.nodes.WhyMayHideNode(r.Cluster) != "" {
		own, _ := profile.Of(tx.Snapshot, r.Instance)
		p.Deadline = now.Add(profile.InstallTimeout(own))
	}
	i := storedOf(tx.Snapshot, r.Id)
	i.progress, i.Refusal = p, ""
	put(tx, r.Id, i)
	nodes.NoteDeparture(tx, r.Instance, departureCause, p.Deadline)
	log(tx, r, "asked for", changes...)
}

func (v *View) newRequest(r *inventory.Record) progress {
	p := progress{State: Wanted, Since: v.now, Era: eraOf(v.snapshot), ID: rand.Text()}
	for _, n := range v.nodes.NodesOf(r.Instance) {
		p.OldNodes = append(p.OldNodes, oldNode{n.Cluster, n.Name, n.GetBootId(), n.Ready, n.Cordoned})
	}
	return p
}

// Withdraw ends a reinstall, because the machine could not be restarted for it. A machine that was waiting for its
// installer anyway, and has no Node, goes on waiting.
func Withdraw(tx *changelog.Tx, id string, now time.Time) {
	i := storedOf(tx.Snapshot, id)
	if i.State != Wanted || !i.IsReinstall || i.Before == Wanted && i.Deadline.IsZero() {
		return
	}
	state := Failed
	if i.Before == Installed {
		state = Installed
	}
	i.progress = i.ended(state, now, "it was not reinstalled: the command that was to boot it from the network failed")
	put(tx, id, i)
	r := NewView(tx.Snapshot, tx.Caller, now).entryOf(id).Record()
	nodes.CancelDeparture(tx, r.Instance, departureCause)
	log(tx, r, "withdrew")
}
