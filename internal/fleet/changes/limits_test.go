package changes_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// trim counts the log, and lets time pass.
func trim(f *fleettest.Fleet, limit changelog.Limit, later time.Duration) {
	trimmer := changelog.Trimmer{Ledger: f.Ledger, Retention: changelog.DefaultRetention, Outlives: inventory.InHistory, Limit: limit}
	for _, elapsed := range []time.Duration{0, time.Hour, later} {
		fleettest.Must(f.T, trimmer.Trim(f.T.Context(), elapsed))
	}
}

func historyOf(f *fleettest.Fleet, name string) *musterv1.ListInstanceHistoryResponse {
	history, err := f.Inventory.History(f.T.Context(), fleettest.Tester, &musterv1.ListInstanceHistoryRequest{Ref: name})
	fleettest.Must(f.T, err)
	return history
}

func TestLargeImportsOfOneTokenEraseNobodyElsesChanges(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','cluster':'prod'}`)
	f.OK(f.PatchAs(auth.Caller{Name: "alice", ChangeID: "mine"}, "a", "{'zone':'z'}"))
	for i := range 10 {
		editor := auth.Caller{Name: "editor", Clusters: auth.Only("lab"), ChangeID: fmt.Sprint("import-", i)}
		_, err := f.Import(editor, fleettest.Instances(300, func(int) string { return fmt.Sprintf("'rack':'r%d'", i) }))
		fleettest.Must(t, err)
	}
	// The latest import does not count. One more fits, and the end of another.
	trim(f, changelog.Limit{Each: 50_000, All: 1 << 20}, 0)

	listsChanges(f, fleettest.Tester, "{'cluster':'prod'}", "updated a (zone)", "created a")
	listsChanges(f, fleettest.Tester, "{'actor':'editor'}",
		"updated 300 machines (rack)", "updated 300 machines (rack)", "updated 44 machines (rack); the rest has left the log")
	_, err := f.Changes.Undo(t.Context(), fleettest.Tester, &musterv1.UndoChangeRequest{Ref: "import-7"})
	fleettest.Refused(t, err, refusal.WrongState, "cannot be undone")
	undone, err := f.Changes.Undo(t.Context(), fleettest.Tester, &musterv1.UndoChangeRequest{Ref: "mine"})
	if err != nil || undone.Impact.Machines != 1 {
		t.Errorf("the undo gives %v, %v", undone, err)
	}
}

func TestTheLatestLargeChangeCanBeUndoneAlthoughItIsOverItsTokensLimit(t *testing.T) {
	f := fleettest.Open(t)
	limit := changelog.Limit{Each: 10_000, All: 1 << 20}
	for _, rack := range []string{"r1", "r2"} {
		_, err := f.Import(auth.Caller{Name: "editor", ChangeID: rack}, fleettest.Instances(300, func(int) string { return "'rack':'" + rack + "'" }))
		fleettest.Must(t, err)
	}
	f.OK(f.PatchAs(auth.Caller{Name: "editor"}, "n1", "{'zone':'z'}"))
	trim(f, limit, 0)
	undo := &musterv1.UndoChangeRequest{Ref: "r2", ValidateOnly: true}
	if undone, err := f.Changes.Undo(t.Context(), fleettest.Tester, undo); err != nil || undone.Impact.Machines != 300 {
		t.Errorf("the undo gives %v, %v", undone.GetImpact(), err)
	}

	for i := range 10 {
		f.OK(f.PatchAs(auth.Caller{Name: "editor"}, "n1", fmt.Sprintf("{'zone':'z%d'}", i)))
	}
	trim(f, limit, 0)
	if _, err := f.Changes.Undo(t.Context(), fleettest.Tester, undo); err == nil {
		t.Error("the change is still whole, although its token has written much since")
	}
}

func TestNoLimitTakesAnEntryOutOfARecordsHistory(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a'}`)
	for i := range 50 {
		f.OK(f.Patch("a", fmt.Sprintf("{'zone':'z%d'}", i)))
	}
	before := historyOf(f, "a")
	trim(f, changelog.Limit{Each: 1000, All: 1000}, 0)
	if after := historyOf(f, "a"); len(after.Entries) != 51 || !proto.Equal(before, after) {
		t.Errorf("the history had %d entries, and has %d", len(before.Entries), len(after.Entries))
	}
}

func TestAFlappingBMCPushesOutNoPowerCommand(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a'}`)
	shim := auth.Caller{Name: "shim", Automatic: true}
	write := func(plan func(*changelog.Tx, *inventory.Record) error) {
		_, err := changelog.Apply(t.Context(), f.Ledger, shim, false, func(tx *changelog.Tx) (any, error) {
			r, err := inventory.IndexOf(tx.Snapshot).Lookup(shim, "a")
			if err != nil {
				return nil, err
			}
			return nil, plan(tx, r)
		})
		fleettest.Must(t, err)
	}
	write(func(tx *changelog.Tx, r *inventory.Record) error {
		tx.Log(r.Mention("shut down"))
		return nil
	})
	for i := range 300 {
		write(func(tx *changelog.Tx, r *inventory.Record) error {
			_, err := inventory.WritePower(tx, r, &musterv1.Power{State: []musterv1.Power_State{musterv1.Power_ON, musterv1.Power_OFF}[i%2]})
			return err
		})
	}
	trim(f, changelog.Limit{Each: 40_000, All: 1 << 20}, 0)

	list, err := f.Changes.List(t.Context(), fleettest.Tester, &musterv1.ListChangesRequest{Actor: "shim"})
	fleettest.Must(t, err)
	if n := len(list.Changes); n > 100 || list.Changes[n-1].Summary != "shut down a" {
		t.Errorf("the oldest of %d changes is %v", n, list.Changes[n-1])
	}
	manual, err := f.Changes.List(t.Context(), fleettest.Tester, &musterv1.ListChangesRequest{WithoutAutomatic: true})
	if err != nil || len(manual.Changes) != 1 || int(manual.AutomaticCount) != len(list.Changes) {
		t.Errorf("without the automatic changes, the log has %v (%v)", manual, err)
	}
	if entries := historyOf(f, "a").Entries; len(entries) != 100 || entries[99].Action != musterv1.HistoryEntry_CREATE {
		t.Errorf("the history is %v", entries)
	}
}

func TestADateThatIsFarAheadHidesNoChange(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a'}`)
	f.Later = 2 * changelog.DefaultRetention
	trim(f, changelog.Limit{}, 3*time.Second)
	listsChanges(f, fleettest.Tester, "{}", "created a")
}

func TestAHistoryOutlivesTheLogAndNotItsRecord(t *testing.T) {
	f := fleettest.Open(t)
	_, err := f.Import(fleettest.Tester, "'instances':[{'name':'a'},{'name':'b'},{'name':'c'}]")
	fleettest.Must(t, err)
	f.OK(f.PatchAs(auth.Caller{Name: "alice", Reason: "why"}, "b", "{'zone':'z','labels':{'k':'v'}}"))
	before := historyOf(f, "b")
	for _, name := range []string{"a", "c", "b"} {
		if after := historyOf(f, "b"); len(after.Entries) != 2 || !proto.Equal(before, after) {
			t.Fatalf("the history was %v, and is %v", before, after)
		}
		f.OK(f.Retire(name))
		f.OK(f.Purge(name))
		trim(f, changelog.Limit{}, 2*changelog.DefaultRetention)
		listsChanges(f, fleettest.Tester, "{}")
	}
	fleettest.Must(t, f.Ledger.Scan(t.Context(), store.Everything, func(op store.Op) error {
		if op.Bucket != "log-state" {
			t.Errorf("%q is left in %s", op.Key, op.Bucket)
		}
		return nil
	}))
}
