package inventory

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// An edit is what a request wants done to one record.
type edit struct {
	action musterv1.HistoryEntry_Action
	old    *record            // nil to create
	next   *musterv1.Instance // a copy that the edit owns; nil to purge
}

func (e edit) changesRecord() bool { return e.old == nil || !proto.Equal(e.old.Instance, e.next) }

type writeRequest interface{ GetValidateOnly() bool }

// write changes one record. It asks decide for the edit,
// which it checks, stamps, adds to the history and commits.
func (inv *Inventory) write(ctx context.Context, caller auth.Caller, req writeRequest, decide func(*index) (edit, error)) (*musterv1.Instance, error) {
	return inv.writeAll(ctx, caller, req, func(ix *index) ([]edit, error) {
		e, err := decide(ix)
		return []edit{e}, err
	})
}

// writeAll commits edits that do not bear on each other's unique values, and returns the last one's record.
func (inv *Inventory) writeAll(ctx context.Context, caller auth.Caller, req writeRequest, decide func(*index) ([]edit, error)) (*musterv1.Instance, error) {
	var result *musterv1.Instance
	err := inv.ledger.Write(ctx, func(s *ledger.Snapshot) (all []store.Op, _ error) {
		edits, err := decide(indexOf(s))
		for i := 0; err == nil && i < len(edits); i++ {
			var ops []store.Op
			if result, ops, err = edits[i].plan(indexOf(s), caller, time.Now()); !req.GetValidateOnly() {
				all = append(all, ops...)
			}
		}
		return all, err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

type refRequest interface {
	writeRequest
	GetRef() string
}

// change is write for a request about a record that exists.
func (inv *Inventory) change(ctx context.Context, caller auth.Caller, req refRequest, etag string, decide func(*index, *record) (edit, error)) (*musterv1.Instance, error) {
	return inv.write(ctx, caller, req, func(ix *index) (edit, error) {
		old, err := ix.lookup(caller, req.GetRef())
		if err != nil {
			return edit{}, err
		}
		if err := old.checkEtag(etag); err != nil {
			return edit{}, err
		}
		return decide(ix, old)
	})
}

func (r *record) checkEtag(etag string) error {
	if etag != "" && etag != r.Etag {
		return refusal.OfField(refusal.Stale, "etag", "%s has changed since it was read; get it again and repeat the change", r.Name)
	}
	return nil
}

// plan returns the record as the edit leaves it, and the ops that store it.
func (e edit) plan(ix *index, caller auth.Caller, now time.Time) (*musterv1.Instance, []store.Op, error) {
	if e.old != nil && e.next != nil {
		e.next = wire.KeepUnknown(e.next, e.old.Instance)
	}
	r := e.record(ix.nextSeq())
	ops, err := e.ops(r, caller, now)
	switch {
	case err != nil:
		return nil, nil, err
	case e.next == nil || len(ops) == 0:
		return e.old.Instance, ops, nil
	default:
		return r.Instance, ops, ix.checkUnique(caller, r)
	}
}

// record returns the edit's result. A new record takes newSeq.
func (e edit) record(newSeq uint64) *record {
	if e.old == nil {
		return &record{Instance: e.next, seq: newSeq, changes: 1}
	}
	return &record{Instance: e.next, seq: e.old.seq, changes: e.old.changes + 1}
}

// ops stamps the edit's record, and returns what stores it and its history entry.
// Nothing else writes a record, so no write can avoid the caller's confinement.
func (e edit) ops(r *record, caller auth.Caller, now time.Time) ([]store.Op, error) {
	switch err := e.confine(caller); {
	case err != nil:
		return nil, err
	case e.next == nil:
		return e.old.erase(), nil
	case !e.changesRecord():
		return nil, nil
	}
	entry := &musterv1.HistoryEntry{Actor: caller.Name, Action: e.action}
	if e.old != nil {
		entry.Changes = fields.Diff(e.old.Instance, e.next)
	}
	if entry.Time = e.stamp(now); caller.Seeding {
		e.next.UpdateTime = timestamppb.New(nodekeys.SeedTime)
	}
	stored, err := r.encode()
	if err != nil {
		return nil, err
	}
	history, err := r.appendHistory(entry)
	return append(history, stored), err
}

// stamp sets the times and the etag, and returns the time of the change.
func (e edit) stamp(now time.Time) *timestamppb.Timestamp {
	now = now.Truncate(time.Microsecond)
	if e.next.Power != nil && e.next.Power.ObserveTime == nil {
		e.next.Power.ObserveTime = timestamppb.New(now)
	}
	if e.action == musterv1.HistoryEntry_POWER {
		return e.next.Power.ObserveTime
	}
	// Shims recognise a restored backup by an updateTime that went back, so it
	// must rise even if the clock does not.
	if e.old != nil && !now.After(e.old.UpdateTime.AsTime()) {
		now = e.old.UpdateTime.AsTime().Add(time.Microsecond)
	}
	e.next.UpdateTime = timestamppb.New(now)
	// Random, because a counter would repeat its values after a restore.
	e.next.Etag = fmt.Sprintf("%016x", rand.Uint64())
	switch e.action {
	case musterv1.HistoryEntry_CREATE:
		e.next.CreateTime = e.next.UpdateTime
	case musterv1.HistoryEntry_RETIRE:
		e.next.RetireTime = e.next.UpdateTime
	}
	return e.next.UpdateTime
}
