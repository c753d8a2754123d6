package changes

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A subject is one record or other resource that a change touched.
type subject struct {
	items []*musterv1.ChangeItem
	// These are set when the undo is planned. step is nil if there is nothing to write.
	step   *edit.Step
	result *musterv1.UndoResult
}

// Undo puts back what a change did, as far as nobody has changed it again. If it is interrupted, it can be run again.
func (s Service) Undo(ctx context.Context, caller auth.Caller, req *musterv1.UndoChangeRequest) (*musterv1.UndoChangeResponse, error) {
	e, _, err := s.find(ctx, caller, req.Ref)
	if err != nil {
		return nil, err
	}
	if e.Partial {
		return nil, refusal.New(refusal.WrongState, "some of the change %s has left the log, so it cannot be undone; "+
			"muster history --change %[1]s shows the rest", e.ID)
	}
	caller = changelog.WithID(caller)
	if caller.ChangeID == e.ID {
		return nil, refusal.OfField(refusal.Invalid, changeid.Header, "is the change to undo; give the undo an id of its own")
	}
	caller.Reason = cmp.Or(caller.Reason, "undo "+e.ID)
	subjects, err := s.readSubjects(ctx, caller, e)
	if err != nil {
		return nil, err
	}

	p, err := s.Edits.Run(ctx, caller, edit.Request{
		Options: edit.Options{Force: req.Force, Confirm: req.Confirm, ValidateOnly: req.ValidateOnly},
		Large:   true,
		AddSteps: func(p *edit.Plan) error {
			for _, subject := range subjects {
				undo{p, req.Force}.planSubject(subject)
			}
			return ctx.Err()
		},
	})
	if err != nil {
		return nil, err
	}
	resp := &musterv1.UndoChangeResponse{Impact: p.Impact, Warnings: p.Warnings, Digest: p.Digest, ChangeId: p.ChangeID}
	resp.Impact.Refused = 0 // the plan knows only of those that had a step
	for _, subject := range subjects {
		result := subject.finalResult()
		if len(result.Changes) > 0 || len(result.Left) > 0 {
			resp.Results = append(resp.Results, result)
		}
		if len(result.Changes) == 0 && len(result.Left) > 0 {
			resp.Impact.Refused++
		}
	}
	return resp, nil
}

func (s *subject) finalResult() *musterv1.UndoResult {
	switch {
	case s.step == nil:
	case s.step.Refusal != nil:
		s.result.Left = append(s.result.Left, strings.Split(s.step.Refusal.Error(), "\n")...)
	default:
		next := s.step.Record()
		s.result.Name, s.result.Cluster, s.result.Zone, s.result.Changes = next.Name, next.Cluster, next.Zone, s.step.Changes
	}
	return s.result
}

// readSubjects groups the items that the caller may read.
func (s Service) readSubjects(ctx context.Context, caller auth.Caller, e *changelog.Change) (all []*subject, _ error) {
	type key struct {
		kind, name string
		mention    bool
	}
	known := map[key]*subject{}
	err := e.Items(ctx, s.Ledger, 0, func(logged changelog.Item) bool {
		item := logged.ChangeItem
		if !mayRead(caller, item.Kind, item.Cluster) {
			return true
		}
		k := key{item.Kind, cmp.Or(item.Id, item.Name), inventory.IsMention(item)}
		if known[k] == nil {
			known[k] = new(subject)
			all = append(all, known[k])
		}
		known[k].items = append(known[k].items, item)
		return true
	})
	return all, err
}

// An undo plans on one snapshot.
type undo struct {
	*edit.Plan
	force bool
}

// leaveWhole says why nothing of the subject is put back.
func (s *subject) leaveWhole(why string) { s.result.Left = append(s.result.Left, why) }

func (u undo) planSubject(s *subject) {
	last := s.items[len(s.items)-1]
	s.step, s.result = nil, &musterv1.UndoResult{Kind: last.Kind, Name: last.Name, Id: last.Id, Cluster: last.Cluster}
	if last.Kind == install.Kind {
		s.leaveWhole("an undo neither takes back an installation, nor brings back what was on a disk")
		return
	}
	if last.Kind != inventory.Kind {
		s.leaveWhole("an undo puts back only machines' records")
		return
	}
	if inventory.IsMention(last) {
		s.leaveWhole("an undo never switches power, nor changes a machine's state in its pool")
		return
	}
	did := func(action string) bool {
		return slices.ContainsFunc(s.items, func(item *musterv1.ChangeItem) bool { return item.Action == action })
	}
	old := u.Records.First(record.ByID.Of(record.Fold(last.Id)), inventory.VisibleTo(u.Caller))
	if old != nil {
		s.result.Name, s.result.Cluster, s.result.Zone = old.Name, old.Cluster, old.Zone
	}
	switch {
	case did(inventory.Created):
		if old != nil && old.Active() {
			s.leaveWhole("the change created it, and an undo never retires or purges; use muster retire " + old.Name)
		} else if old != nil && old.Live() {
			s.leaveWhole("the change created it, and an undo never retires or purges; use muster purge " + old.Name)
		}
	case did(inventory.Purged):
		s.leaveWhole("the change purged it; the change's item has the whole record, with which to register it again")
	case old == nil || !proto.Equal(old.CreateTime, last.Before.GetCreateTime()):
		s.leaveWhole("it has been purged since, or is now in a cluster that you do not see")
	case s.items[0].Before.GetState() == musterv1.Instance_PENDING && old.Active():
		s.leaveWhole("it has been approved, and an undo never takes a machine out of service; use muster retire " + old.Name)
	default:
		if err := u.planRecord(s, old); err != nil {
			s.leaveWhole(err.Error())
		}
	}
}

// planRecord lets a record go back to its own name although a retired record, such as its predecessor, has that name too.
func (u undo) planRecord(s *subject, old *inventory.Record) error {
	reverted, left := revert(old.Instance, s.items)
	if err := u.checkCluster(s, old, reverted.Cluster); err != nil {
		return err
	}
	s.result.Left = left
	// Pods may have come back since, and whoever asked for the drain, such as a roll, is no longer there to end it.
	if edit.WidensDrain(old.Instance, reverted) {
		reverted.Maintenance = reverted.Maintenance.CloneVT()
		reverted.Maintenance.Drain = old.Maintenance.GetDrain().CloneVT()
		s.result.Left = append(left, "maintenance.drain: an undo never evicts pods; use muster maintenance start --drain "+old.Name)
	}

	next, err := record.NormalizeOver(reverted, reverted)
	if err != nil {
		return err
	}
	e := inventory.Edit{Action: musterv1.HistoryEntry_UPDATE, Old: old, Next: next}
	if !e.ChangesRecord() {
		return nil
	}
	if old.State != next.State {
		e.Action = musterv1.HistoryEntry_REINSTATE
	}
	s.step = u.AddStep(e)
	if before := s.items[0].Before; before.GetSource() == old.Source {
		s.step.FromSource = before.GetSourceFields().GetGiven()
	}
	return nil
}

// checkCluster refuses to give a record the values that it had in one cluster while it stays in another.
// Its addresses, zone and taints from there could break its Node here.
func (u undo) checkCluster(s *subject, old *inventory.Record, revertedCluster string) error {
	before, after := cmp.Or(s.items[0].FormerCluster, s.items[0].Cluster), s.items[len(s.items)-1].Cluster
	hasMoved := old.Cluster != "" && old.Cluster != before && old.Cluster != after && before+after != ""
	if hasMoved && revertedCluster == old.Cluster && !u.force {
		return fmt.Errorf("it has moved to the cluster %s since; to put its fields back anyway, use --force", old.Cluster)
	}
	return nil
}
