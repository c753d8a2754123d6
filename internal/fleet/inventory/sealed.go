package inventory

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// A Sealed is an edit that is final: stamped and encoded. It keeps no record decoded, so a large change takes little
// memory while it is committed. It never changes.
type Sealed struct {
	action     musterv1.HistoryEntry_Action
	old        *Entry // nil to create
	installEra uint32
	body       []byte // nil to purge
	// time is that of the change. It is zero for a purge, and if only what the record remembers of its source changes.
	time time.Time
	// opened spares a change of one record the decoding. It is nil in a larger one.
	opened *Edit
}

// Seal stamps and encodes an edit that was planned on this index. isAlone says that it is the whole change.
func (ix *Index) Seal(e Edit, isAlone bool, caller auth.Caller, now time.Time) (_ *Sealed, err error) {
	s := &Sealed{action: e.Action, installEra: e.InstallEra}
	if isAlone {
		s.opened = &e
	}
	if e.Old != nil {
		s.old = ix.EntryOf(e.Old)
	}
	if e.Next == nil {
		return s, nil
	}
	if e.ChangesRecord() {
		at := e.stamp(now)
		if m := e.Next.Maintenance; m != nil && m.StartTime == nil {
			e.Next.Maintenance = &musterv1.Maintenance{Reason: m.Reason, Drain: m.Drain, StartTime: at, Actor: caller.Name}
		}
		if caller.Seeding {
			e.Next.UpdateTime = timestamppb.New(nodekeys.SeedTime)
		}
		s.time = at.AsTime()
	}
	s.body, err = e.record(0).encodeBody()
	return s, err
}

// Open returns the edit, with its stamps.
func (s *Sealed) Open() Edit {
	if s.opened != nil {
		return *s.opened
	}
	e := Edit{Action: s.action, Old: s.old.Record(), InstallEra: s.installEra}
	if s.body != nil {
		r, _ := decodeBody(s.body) // Seal has encoded it
		e.Next, e.Given = r.Instance, cmp.Or(r.Given, new(musterv1.SourceFields))
	}
	return e
}

// write stores the record with its item in the change log. e is the opened edit. A new record takes newSeq.
func (s *Sealed) write(tx *changelog.Tx, e Edit, newSeq uint64) {
	r := e.record(newSeq)
	stored := store.Op{Bucket: instancesBucket, Key: seqKey(r.seq)}
	switch {
	case e.Next == nil:
		tx.LogRecord(e.changeItem(nil), musterv1.HistoryEntry_ACTION_UNSPECIFIED, nil)
		tx.Write(store.Op{Bucket: Installations, Key: e.Old.Id})
	case !s.time.IsZero():
		var changes []*musterv1.FieldChange
		if e.Old != nil {
			changes = fields.Diff(e.Old.Instance, e.Next)
		}
		r.history = r.history.with(tx.LogRecord(e.changeItem(changes), e.Action, timestamppb.New(s.time)), e.Action)
	}
	if e.Next != nil {
		stored.Value = slices.Concat(appendHeader(nil, r.history, r.InstallEra), s.body)
	}
	if e.EndsInstallation() {
		tx.Write(store.Op{Bucket: Installations, Key: e.Old.Id})
	}
	if e.leavesPool() {
		tx.Write(store.Op{Bucket: MemberStates, Key: e.Old.Id})
	}
	e.writeFormerBoard(tx)
	tx.Write(stored)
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
