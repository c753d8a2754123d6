package inventory

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An Edit is what a request wants done to one record.
type Edit struct {
	Action musterv1.HistoryEntry_Action
	Old    *Record                // nil to create
	Next   *musterv1.Instance     // a copy that the edit owns; nil to purge
	Given  *musterv1.SourceFields // what the record is to remember of its source; nil keeps that as it is

	// IsNew is set if the record is made for a machine that has never been a Node. IsInstalled is set if it is made from a Node.
	IsNew, IsInstalled bool
	// InstallEra is the one that the record is to have.
	InstallEra uint32
}

// Creation returns the edit that adds a normalised record. The edit owns that record from then on.
func Creation(next *musterv1.Instance) Edit {
	if next.Id == "" {
		next.Id = fmt.Sprintf("i-%016x", rand.Uint64())
	}
	isNew := next.ProviderId == ""
	next.ProviderId = cmp.Or(next.ProviderId, nodekeys.ProviderID(next.Id))
	next.State = record.Active
	return Edit{Action: musterv1.HistoryEntry_CREATE, Next: next, IsNew: isNew}
}

// IsGeneratedID reports whether an id has the form of those that Creation makes.
func IsGeneratedID(id string) bool {
	digits, found := strings.CutPrefix(id, "i-")
	return found && len(digits) == 16
}

// Edit returns an edit whose Next is a copy of the record, for the caller to change.
func (r *Record) Edit(action musterv1.HistoryEntry_Action) Edit {
	return Edit{Action: action, Old: r, Next: r.CloneVT(), InstallEra: r.InstallEra}
}

// Retirement returns the edit that retires a record.
func Retirement(old *Record) Edit {
	e := old.Edit(musterv1.HistoryEntry_RETIRE)
	e.Next.State = record.Retired
	return e
}

// ChangesRecord reports whether the edit makes a new version of the record. A confirmation does, for its etag and updateTime.
func (e Edit) ChangesRecord() bool {
	return e.Old == nil || e.Next == nil || e.Action == musterv1.HistoryEntry_CONFIRM || !e.Old.EqualVT(e.Next)
}

// Reinstates reports whether the edit brings a retired record back.
func (e Edit) Reinstates() bool {
	return e.Old != nil && e.Old.Retired() && e.Next.GetState() == record.Active
}

// EndsInstallation reports whether a request to install the machine no longer stands. It was about the old board, or is
// from before the machine's retirement, and nobody knows what has been put on its disk since.
func (e Edit) EndsInstallation() bool {
	return e.Action == musterv1.HistoryEntry_REPLACE_BOARD || e.Reinstates()
}

// Confine refuses an edit that reaches beyond the caller's cluster or role, and puts a new record into that cluster.
func (e Edit) Confine(caller auth.Caller) error {
	if e.Old == nil {
		e.Next.Cluster = cmp.Or(e.Next.Cluster, caller.Clusters.Single())
	} else if err := caller.CheckOwns(e.Old.Name, e.Old.Cluster); err != nil {
		return err
	}
	if e.Next == nil {
		return nil
	}
	return cmp.Or(caller.CheckDestination(e.Next.Cluster), e.checkMayChangePool(caller))
}

// HasEffect reports whether there is anything to store.
func (e Edit) HasEffect() bool {
	return e.ChangesRecord() || e.InstallEra != e.Old.InstallEra || e.Given != nil && !e.Given.EqualVT(cmp.Or(e.Old.Given, new(musterv1.SourceFields)))
}

// WritePower stores a machine's power state, and returns its record. A power state is an observation, so this is the one
// write that does not pass the guard in package edit.
func WritePower(tx *changelog.Tx, old *Record, power *musterv1.Power) (*musterv1.Instance, error) {
	e := old.Edit(musterv1.HistoryEntry_POWER)
	e.Next.Power = power
	if err := e.Confine(tx.Caller); err != nil || !e.ChangesRecord() {
		return old.Instance, err
	}
	sealed, err := IndexOf(tx.Snapshot).Seal(e, true, tx.Caller, time.Now())
	if err == nil {
		sealed.write(tx, e, old.seq)
	}
	return e.Next, err
}

// record returns the edit's result. A new record takes newSeq.
func (e Edit) record(newSeq uint64) *Record {
	if e.Old == nil {
		return &Record{Instance: e.Next, Given: e.Given, InstallEra: e.InstallEra, seq: newSeq}
	}
	return &Record{Instance: e.Next, Given: cmp.Or(e.Given, e.Old.Given), InstallEra: e.InstallEra, seq: e.Old.seq, history: e.Old.history}
}
