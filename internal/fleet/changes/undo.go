package changes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// undoAttempts is how often an undo is planned while other writes keep changing its records.
const undoAttempts = 5

// A subject is one record or other resource that a change touched.
type subject struct {
	items []*musterv1.ChangeItem
	// These are set when the undo is planned. edit is nil if there is nothing to write.
	edit   *inventory.Edit
	result *musterv1.UndoResult
}

// Undo puts back what a change did, as far as nobody has changed it again. Like an import, it is planned
// on a snapshot while other writes go on, and it may take several commits. If it is interrupted, it can be run again.
func (s Service) Undo(ctx context.Context, caller auth.Caller, req *musterv1.UndoChangeRequest) (*musterv1.UndoChangeResponse, error) {
	e, _, err := s.find(ctx, caller, req.Ref)
	if err != nil {
		return nil, err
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

	for attempt, toDo := 1, subjects; len(toDo) > 0; attempt++ {
		if attempt > undoAttempts {
			return nil, refusal.New(refusal.Stale,
				"other changes keep getting in the way of the undo, part of which may have been made; run it again to complete it")
		}
		batch, err := s.newUndo(s.Ledger.Latest(), caller, req.Force).plan(ctx, toDo)
		if err == nil {
			err = batch.CheckFits(s.Ledger.Limits())
		}
		if err != nil {
			return nil, err
		}
		if req.ValidateOnly {
			break
		}
		unwritten, err := inventory.New(s.Ledger).Commit(ctx, caller, batch)
		if err != nil && !errors.Is(err, inventory.ErrOvertaken) {
			return nil, err
		}
		toDo = subjectsIn(unwritten, toDo)
	}

	resp := new(musterv1.UndoChangeResponse)
	for _, subject := range subjects {
		if len(subject.result.Changes) > 0 || len(subject.result.Left) > 0 {
			resp.Results = append(resp.Results, subject.result)
		}
	}
	return resp, nil
}

// readSubjects groups the items that the caller may read.
func (s Service) readSubjects(ctx context.Context, caller auth.Caller, e *changelog.Entry) (all []*subject, _ error) {
	type key struct {
		kind, name string
		mention    bool
	}
	known := map[key]*subject{}
	err := e.Items(ctx, s.Ledger, 0, func(_ changelog.Position, item *musterv1.ChangeItem) bool {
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

func subjectsIn(batch inventory.Batch, among []*subject) (found []*subject) {
	records := map[*inventory.Record]bool{}
	for _, e := range slices.Concat(batch...) {
		records[e.Old] = true
	}
	for _, s := range among {
		if s.edit != nil && records[s.edit.Old] {
			found = append(found, s)
		}
	}
	return found
}

// An undo plans on one snapshot.
type undo struct {
	records *inventory.Index
	nodes   *nodes.View
	caller  auth.Caller
	force   bool
}

func (s Service) newUndo(snapshot *ledger.Snapshot, caller auth.Caller, force bool) undo {
	return undo{inventory.IndexOf(snapshot), nodes.NewView(snapshot, caller, s.Now()), caller, force}
}

// plan sets each subject's edit and result, and returns the edits in an order in which they can be made.
func (u undo) plan(ctx context.Context, subjects []*subject) (inventory.Batch, error) {
	var edits []*inventory.Edit
	for _, s := range subjects {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		u.planSubject(s)
		if s.edit != nil {
			edits = append(edits, s.edit)
		}
	}
	conflicts, err := u.records.Conflicts(ctx, edits)
	if err != nil {
		return nil, err
	}
	edits = nil
	for _, s := range subjects {
		for _, c := range conflicts[s.edit] {
			s.leaveWhole(c.Path + ": " + c.Explain(u.caller))
		}
		if s.edit != nil {
			next := s.edit.Next
			s.result.Name, s.result.Cluster, s.result.Zone = next.Name, next.Cluster, next.Zone
			s.result.Changes = fields.Diff(s.edit.Old.Instance, next)
			edits = append(edits, s.edit)
		}
	}
	return u.records.NewBatch(edits), nil
}

// leaveWhole drops the subject's edit.
func (s *subject) leaveWhole(why string) {
	s.edit = nil
	s.result.Left = append(s.result.Left, why)
}

func (u undo) planSubject(s *subject) {
	last := s.items[len(s.items)-1]
	s.edit, s.result = nil, &musterv1.UndoResult{Kind: last.Kind, Name: last.Name, Id: last.Id, Cluster: last.Cluster}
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
	old := u.records.First(record.ByID.Of(record.Fold(last.Id)), inventory.VisibleTo(u.caller))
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
		s.leaveWhole("it has been purged since, or is now in a cluster that this token does not see")
	case s.items[0].Before.GetState() == musterv1.Instance_PENDING && old.Active():
		s.leaveWhole("it has been approved, and an undo never takes a machine out of service; use muster retire " + old.Name)
	default:
		if err := u.planRecord(s, old); err != nil {
			s.leaveWhole(err.Error())
		}
	}
}

// planRecord makes the checks that the caller's own update, move or reinstatement would get. One is left out:
// a record may go back to its own name although a retired record, such as its predecessor, has that name too.
func (u undo) planRecord(s *subject, old *inventory.Record) error {
	reverted, left := revert(old.Instance, s.items)
	if err := u.checkCluster(s, old, reverted.Cluster); err != nil {
		return err
	}
	s.result.Left = left

	next, err := record.NormalizeOver(reverted, reverted)
	if err != nil {
		return err
	}
	e := inventory.Edit{Action: musterv1.HistoryEntry_UPDATE, Old: old, Next: wire.KeepUnknown(next, old.Instance)}
	if !e.ChangesRecord() {
		return nil
	}
	if old.State != next.State {
		e.Action = musterv1.HistoryEntry_REINSTATE
	}
	if err := e.Confine(u.caller); err != nil {
		return err
	}
	s.edit = &e
	return nil
}

// checkCluster refuses to give a record the values that it had in one cluster while it stays in another.
// Its addresses, zone and taints from there could break its Node here.
func (u undo) checkCluster(s *subject, old *inventory.Record, revertedCluster string) error {
	before, after := cmp.Or(s.items[0].FormerCluster, s.items[0].Cluster), s.items[len(s.items)-1].Cluster
	switch {
	case revertedCluster != old.Cluster:
		if err := u.caller.CheckDestination(revertedCluster); err != nil || u.force {
			return err
		}
		return u.nodes.CheckMove(old.Instance, revertedCluster)
	case !u.force && old.Cluster != "" && old.Cluster != before && old.Cluster != after && before+after != "":
		return fmt.Errorf("it has moved to the cluster %s since; to put its fields back anyway, use --force", old.Cluster)
	default:
		return nil
	}
}
