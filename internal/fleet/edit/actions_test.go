package edit_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestMoveGuardsAReadyNodeAndDropsTheOldProviderID(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','id':'1','cluster':'old','providerId':'k3s://a'}`, `{'name':'any','id':'2','providerId':'k3s://any'}`,
		`{'name':'gone','cluster':'old','state':'RETIRED'}`)
	f.Report(`{'cluster':'old','nodes':[{'name':'a','instanceId':'1','outcome':'MANAGED','ready':true},
		{'name':'any','instanceId':'2','outcome':'MANAGED','ready':true}]}`)
	f.Later = time.Hour // silence is no reason to believe that the Node has gone
	revision := f.Revision()
	for text, want := range map[string]struct {
		kind  refusal.Kind
		words string
	}{
		"{'ref':'a','cluster':'new'}":                           {refusal.WrongState, "was Ready"},
		"{'ref':'any','cluster':'new'}":                         {refusal.WrongState, "was Ready"},
		"{'ref':'gone','cluster':'new'}":                        {refusal.WrongState, "is retired"},
		"{'ref':'a'}":                                           {refusal.Invalid, "is required"},
		"{'ref':'a','cluster':'new','force':true,'etag':'old'}": {refusal.Stale, "has changed"},
	} {
		_, err := f.Move(fleettest.Tester, text)
		fleettest.Refused(t, err, want.kind, want.words)
	}
	_, err := f.Move(auth.Caller{Clusters: auth.Only("old")}, "{'ref':'a','cluster':'new','force':true}")
	fleettest.Refused(t, err, refusal.Forbidden, "keeps records in")
	f.OK(f.Move(fleettest.Tester, "{'ref':'a','cluster':'OLD'}"))
	f.OK(f.Move(fleettest.Tester, "{'ref':'a','cluster':'new','force':true,'validateOnly':true}"))
	if f.Revision() != revision {
		t.Fatal("something was written")
	}

	f.Has(f.OK(f.Move(fleettest.Tester, "{'ref':'any','cluster':'old'}")), `{'name':'any','id':'2','cluster':'old','providerId':'k3s://any','state':'ACTIVE'}`)
	f.Report(`{'cluster':'old','deleted':['a']}`)
	f.Has(f.OK(f.Move(fleettest.Tester, "{'ref':'a','cluster':'new'}")), `{'name':'a','id':'1','cluster':'new','providerId':'muster://1','state':'ACTIVE'}`)
}

func TestConfirmMovesOnlyTheEtagAndUpdateTime(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','zone':'z','maintenance':{'reason':'disk'}}`, `{'name':'gone','state':'RETIRED'}`)
	before := f.OK(f.Get("a"))
	after := proto.CloneOf(f.OK(f.Edits.Confirm(t.Context(), fleettest.Tester, &musterv1.ConfirmInstanceRequest{Ref: "a"})))
	if after.Etag == before.Etag || !after.UpdateTime.AsTime().After(before.UpdateTime.AsTime()) {
		t.Errorf("%v became %v", before, after)
	}
	if after.Etag, after.UpdateTime = before.Etag, before.UpdateTime; !proto.Equal(before, after) {
		t.Errorf("%v became %v", before, after)
	}
	_, err := f.Edits.Confirm(t.Context(), fleettest.Tester, &musterv1.ConfirmInstanceRequest{Ref: "gone"})
	fleettest.Refused(t, err, refusal.WrongState, "is retired")
}

func TestMaintenanceKeepsItsStartUntilAPatchEndsIt(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','notes':'n','rackUnit':3}`)
	f.OK(f.Patch("a", "{}", "maintenance.reason"))
	f.Lists("{'maintenance':true}", "")
	started := f.OK(f.Patch("a", "{'maintenance':{}}")).Maintenance
	if started.GetActor() != "tester" || started.GetStartTime() == nil {
		t.Fatalf("got %v", started)
	}
	f.OK(f.PatchAs(auth.Caller{Name: "other"}, "a", "{'maintenance':{'reason':'disk','actor':'forged'}}"))
	got := f.OK(f.Put("a", "{'zone':'z'}"))
	want := &musterv1.Maintenance{Reason: "disk", Actor: "tester", StartTime: started.StartTime}
	if !proto.Equal(got.Maintenance, want) || got.Notes != "n" || got.RackUnit != 3 {
		t.Errorf("after a PUT that omits the new fields: %v", got)
	}
	if got := f.OK(f.Patch("a", "{}", "maintenance", "notes", "rackUnit")); got.Maintenance != nil || got.Notes != "" || got.RackUnit != 0 {
		t.Errorf("after a PATCH that clears them: %v", got)
	}
}

// Whatever decides on an edit, it is stored through the same check.
func TestNoEditGetsRoundConfinement(t *testing.T) {
	f := fleettest.Open(t, `{'name':'anyone'}`, `{'name':'theirs','cluster':'b'}`)
	ix := inventory.IndexOf(f.Ledger.Latest())
	anyone, theirs := ix.First(record.ByName.Of("anyone"), inventory.All), ix.First(record.ByName.Of("theirs"), inventory.All)
	for _, e := range []inventory.Edit{
		{Old: anyone},
		{Old: anyone, Next: f.Instance(`{'name':'anyone','cluster':'prod'}`)},
		{Old: theirs, Next: f.Instance(`{'name':'theirs','cluster':'b','zone':'z'}`)},
		inventory.Creation(f.Instance(`{'name':'new','cluster':'b'}`)),
	} {
		err := f.Write(auth.Caller{Name: "hook", Clusters: auth.Only("prod")}, e)
		fleettest.Refused(t, err, refusal.Forbidden, "ask for a grant that is not confined")
	}
}

func TestRetireReinstateAndPurge(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n','addresses':[{'address':'192.0.2.1'}]}`)
	_, err := f.Purge("n")
	fleettest.Refused(t, err, refusal.WrongState, "retire it first")

	gone := f.OK(f.Retire("n"))
	if again := f.OK(f.Retire("n")); gone.State != record.Retired || gone.RetireTime == nil || !proto.Equal(gone, again) {
		t.Errorf("retired: %v; again: %v", gone, again)
	}
	f.OK(f.Create(`{'name':'heir','addresses':[{'address':'192.0.2.1'}]}`))
	_, err = f.Reinstate("n")
	fleettest.Refused(t, err, refusal.Taken, "belongs to heir")

	f.OK(f.Patch("n", `{}`, "addresses"))
	if back := f.OK(f.Reinstate("n")); back.State != record.Active || back.RetireTime != nil {
		t.Errorf("reinstated: %v", back)
	}
	f.OK(f.Retire("n"))
	f.OK(f.Purge("n"))
	_, err = f.Get("n")
	fleettest.Refused(t, err, refusal.NotFound, `"n"`)
}
