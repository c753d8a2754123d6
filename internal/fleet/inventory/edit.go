package inventory

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// An Edit is what a request wants done to one record.
type Edit struct {
	Action musterv1.HistoryEntry_Action
	Old    *Record            // nil to create
	Next   *musterv1.Instance // a copy that the edit owns; nil to purge
}

// Creation returns the edit that adds a normalised record. The edit shares the
// record's lists and maps, so replace those whole instead of changing them.
func Creation(normal *musterv1.Instance) Edit {
	next := new(musterv1.Instance)
	wire.Share(next, normal)
	if next.Id == "" {
		next.Id = fmt.Sprintf("i-%016x", rand.Uint64())
	}
	next.ProviderId = cmp.Or(next.ProviderId, nodekeys.ProviderID(next.Id))
	next.State = record.Active
	return Edit{Action: musterv1.HistoryEntry_CREATE, Next: next}
}

// Edit returns an edit whose Next is a copy of the record, for the caller to change.
func (r *Record) Edit(action musterv1.HistoryEntry_Action) Edit {
	return Edit{Action: action, Old: r, Next: proto.CloneOf(r.Instance)}
}

// ChangesRecord reports whether there is anything to store.
func (e Edit) ChangesRecord() bool { return e.Old == nil || !proto.Equal(e.Old.Instance, e.Next) }

// Confine refuses an edit that reaches beyond the caller's cluster, and puts a new record into that cluster.
func (e Edit) Confine(caller auth.Caller) error {
	if e.Old == nil {
		e.Next.Cluster = cmp.Or(e.Next.Cluster, caller.Cluster)
	} else if err := caller.CheckOwns(e.Old.Name, e.Old.Cluster); err != nil {
		return err
	}
	if e.Next == nil {
		return nil
	}
	return caller.CheckDestination(e.Next.Cluster)
}

// Plan checks edits, and returns the last one's record and the ops that store them all.
// No edit may take a unique value that another of them takes or frees: use a Batch for that.
func (ix *Index) Plan(caller auth.Caller, edits ...Edit) (result *musterv1.Instance, all []store.Op, _ error) {
	for _, e := range edits {
		if e.Old != nil && e.Next != nil {
			e.Next = wire.KeepUnknown(e.Next, e.Old.Instance)
		}
		r := e.record(ix.nextSeq())
		ops, err := e.ops(r, caller, time.Now())
		if err != nil {
			return nil, nil, err
		}
		all = append(all, ops...)
		if e.Next == nil || len(ops) == 0 {
			result = e.Old.Instance
			continue
		}
		if err := ix.checkUnique(caller, r); err != nil {
			return nil, nil, err
		}
		result = r.Instance
	}
	return result, all, nil
}

// record returns the edit's result. A new record takes newSeq.
func (e Edit) record(newSeq uint64) *Record {
	if e.Old == nil {
		return &Record{Instance: e.Next, seq: newSeq, changes: 1}
	}
	return &Record{Instance: e.Next, seq: e.Old.seq, changes: e.Old.changes + 1}
}

// ops stamps the edit's record, and returns what stores it and its history entry.
// Nothing else writes a record, so no write can avoid the caller's confinement.
func (e Edit) ops(r *Record, caller auth.Caller, now time.Time) ([]store.Op, error) {
	if err := e.Confine(caller); err != nil {
		return nil, err
	}
	if e.Next == nil {
		return e.Old.erase(), nil
	}
	if !e.ChangesRecord() {
		return nil, nil
	}
	entry := &musterv1.HistoryEntry{Actor: caller.Name, Action: e.Action}
	if e.Old != nil {
		entry.Changes = fields.Diff(e.Old.Instance, e.Next)
	}
	entry.Time = e.stamp(now)
	if caller.Seeding {
		e.Next.UpdateTime = timestamppb.New(nodekeys.SeedTime)
	}
	stored, err := r.encode()
	if err != nil {
		return nil, err
	}
	history, err := r.appendHistory(entry)
	return append(history, stored), err
}

// stamp sets the times and the etag, and returns the time of the change.
func (e Edit) stamp(now time.Time) *timestamppb.Timestamp {
	now = now.Truncate(time.Microsecond)
	if e.Next.Power != nil && e.Next.Power.ObserveTime == nil {
		e.Next.Power.ObserveTime = timestamppb.New(now)
	}
	if e.Action == musterv1.HistoryEntry_POWER {
		return e.Next.Power.ObserveTime
	}
	// Shims recognise a restored backup by an updateTime that went back, so it
	// must rise even if the clock does not.
	if e.Old != nil && !now.After(e.Old.UpdateTime.AsTime()) {
		now = e.Old.UpdateTime.AsTime().Add(time.Microsecond)
	}
	e.Next.UpdateTime = timestamppb.New(now)
	// Random, because a counter would repeat its values after a restore.
	e.Next.Etag = fmt.Sprintf("%016x", rand.Uint64())
	switch e.Action {
	case musterv1.HistoryEntry_CREATE:
		e.Next.CreateTime = e.Next.UpdateTime
	case musterv1.HistoryEntry_RETIRE:
		e.Next.RetireTime = e.Next.UpdateTime
	}
	return e.Next.UpdateTime
}
