package fleet

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/changes"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (f *fixture) changes() changes.Service {
	return changes.Service{Ledger: f.ledger, Edits: f.Service, Now: f.now}
}

// partOf returns the tester, making a part of one change.
func partOf(id string) auth.Caller { return auth.Caller{Name: tester.Name, ChangeID: id} }

func (f *fixture) patchAs(caller auth.Caller, ref, text string, paths ...string) (*musterv1.Instance, error) {
	return f.Update(ctx, caller, &musterv1.UpdateInstanceRequest{
		Ref: ref, Instance: f.instance(text), UpdateMask: &fieldmaskpb.FieldMask{Paths: paths},
	})
}

func (f *fixture) retireAs(caller auth.Caller, ref string) (*musterv1.Instance, error) {
	return f.Retire(ctx, caller, &musterv1.RetireInstanceRequest{Ref: ref})
}

func (f *fixture) move(caller auth.Caller, text string) (*musterv1.Instance, error) {
	return f.Move(ctx, caller, parse(f.t, new(musterv1.MoveInstanceRequest), text))
}

// listsChanges checks the summaries in the log, reading one at a time.
func (f *fixture) listsChanges(caller auth.Caller, filter string, want ...string) {
	f.t.Helper()
	req := parse(f.t, new(musterv1.ListChangesRequest), filter)
	req.PageSize = 1
	var got []string
	for more := true; more; more = req.PageToken != "" {
		page, err := f.changes().List(ctx, caller, req)
		must(f.t, err)
		for _, c := range page.Changes {
			got = append(got, c.Summary)
		}
		req.PageToken = page.NextPageToken
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		f.t.Fatalf("%s gives the changes %q, want %q", filter, got, want)
	}
}

func TestTheLogShowsEachReaderWhatItMayRead(t *testing.T) {
	f := open(t, `{'name':'a','id':'1','cluster':'prod','labels':{'keep':'x'}}`, `{'name':'b','id':'2','cluster':'edge'}`)
	admin := auth.Caller{Name: "root", Role: "admin", ChangeID: "big", Reason: "ticket 7"}
	f.ok(f.patchAs(admin, "a", "{'zone':'z','labels':{'keep':'x','new':'y'}}"))
	f.ok(f.patchAs(admin, "b", "{'rack':'r'}"))
	_, err := profile.Profiles{Ledger: f.ledger}.Put(ctx, admin,
		parse(t, new(musterv1.PutBootProfileRequest), "{'ref':'p','profile':{'userData':'a secret'}}"))
	must(t, err)
	f.ok(f.retire("b"))
	f.ok(f.purge("2"))

	prod := auth.Caller{Name: "ci", Role: "editor", Cluster: "prod"}
	f.listsChanges(admin, "{'actor':'root'}", "created the boot profile p; updated 2 machines (labels, rack, zone)")
	f.listsChanges(tester, "{'cluster':'edge'}", "purged b", "retired b", "updated b (rack)", "created b")
	f.listsChanges(prod, "{'since':'1d'}", "updated a (labels, zone)", "created a")
	f.later = 25 * time.Hour
	f.listsChanges(prod, "{'since':'24h'}")
	f.listsChanges(prod, "{'since':'2020-01-01','actor':'root'}", "updated a (labels, zone)")
	_, err = f.changes().List(ctx, prod, &musterv1.ListChangesRequest{Since: "yesterday"})
	refused(t, err, refusal.Invalid, "24h or 7d")

	got, err := f.changes().Get(ctx, prod, &musterv1.GetChangeRequest{Ref: "big"})
	must(t, err)
	equal(t, got, `{'change':{'id':'big','actor':'root','reason':'ticket 7','summary':'updated a (labels, zone)','count':1},
		'items':[{'kind':'machine','action':'updated','name':'a','id':'1','cluster':'prod',
		'changes':[{'field':'zone','newValue':'z'},{'field':'labels','newValue':'new=y'}]}]}`,
		protocmp.IgnoreFields(got.Change, "time", "counts"), protocmp.IgnoreFields(new(musterv1.ChangeItem), "before", "after"))
	got, err = f.changes().Get(ctx, admin, &musterv1.GetChangeRequest{Ref: "big"})
	if err != nil || len(got.Items) != 3 || strings.Contains(got.String(), "a secret") {
		t.Errorf("the admin reads %v (%v)", got, err)
	}
	_, err = f.changes().Get(ctx, auth.Caller{Cluster: "lab"}, &musterv1.GetChangeRequest{Ref: "big"})
	refused(t, err, refusal.NotFound, "no change")

	_, err = f.patchAs(partOf("big"), "a", "{'zone':'other'}")
	refused(t, err, refusal.Taken, "belongs to another token")
}

func TestALargeChangeIsReadInPages(t *testing.T) {
	for name, f := range map[string]*fixture{"in one commit": open(t), "in many": openNarrow(t)} {
		t.Run(name, func(t *testing.T) {
			_, err := f.imports(partOf("all"), fleet(1100, func(int) string { return "'zone':'z'" }))
			must(t, err)
			f.listsChanges(tester, "{}", "created 1100 machines")
			seen, req := map[string]int{}, &musterv1.GetChangeRequest{Ref: "all", PageSize: 333}
			pages := 0
			for more := true; more; more = req.PageToken != "" {
				page, err := f.changes().Get(ctx, tester, req)
				must(t, err)
				for _, item := range page.Items {
					seen[item.Name]++
				}
				req.PageToken = page.NextPageToken
				pages++
			}
			if len(seen) != 1100 || pages != 4 {
				t.Errorf("%d pages had %d machines", pages, len(seen))
			}
		})
	}
}

func TestMoveGuardsAReadyNodeAndDropsTheOldProviderID(t *testing.T) {
	f := open(t, `{'name':'a','id':'1','cluster':'old','providerId':'k3s://a'}`, `{'name':'any','id':'2','providerId':'k3s://any'}`,
		`{'name':'gone','cluster':'old','state':'RETIRED'}`)
	f.report(`{'cluster':'old','nodes':[{'name':'a','instanceId':'1','outcome':'MANAGED','ready':true},
		{'name':'any','instanceId':'2','outcome':'MANAGED','ready':true}]}`)
	f.later = time.Hour // silence is no reason to believe that the Node has gone
	revision := f.revision()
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
		_, err := f.move(tester, text)
		refused(t, err, want.kind, want.words)
	}
	_, err := f.move(auth.Caller{Cluster: "old"}, "{'ref':'a','cluster':'new','force':true}")
	refused(t, err, refusal.Forbidden, "keeps records in")
	f.ok(f.move(tester, "{'ref':'a','cluster':'OLD'}"))
	f.ok(f.move(tester, "{'ref':'a','cluster':'new','force':true,'validateOnly':true}"))
	if f.revision() != revision {
		t.Fatal("something was written")
	}

	f.has(f.ok(f.move(tester, "{'ref':'any','cluster':'old'}")), `{'name':'any','id':'2','cluster':'old','providerId':'k3s://any','state':'ACTIVE'}`)
	f.report(`{'cluster':'old','deleted':['a']}`)
	f.has(f.ok(f.move(tester, "{'ref':'a','cluster':'new'}")), `{'name':'a','id':'1','cluster':'new','providerId':'muster://1','state':'ACTIVE'}`)
}

func TestConfirmMovesOnlyTheEtagAndUpdateTime(t *testing.T) {
	f := open(t, `{'name':'a','zone':'z','maintenance':{'reason':'disk'}}`, `{'name':'gone','state':'RETIRED'}`)
	before := f.ok(f.get("a"))
	after := proto.CloneOf(f.ok(f.Confirm(ctx, tester, &musterv1.ConfirmInstanceRequest{Ref: "a"})))
	if after.Etag == before.Etag || !after.UpdateTime.AsTime().After(before.UpdateTime.AsTime()) {
		t.Errorf("%v became %v", before, after)
	}
	if after.Etag, after.UpdateTime = before.Etag, before.UpdateTime; !proto.Equal(before, after) {
		t.Errorf("%v became %v", before, after)
	}
	_, err := f.Confirm(ctx, tester, &musterv1.ConfirmInstanceRequest{Ref: "gone"})
	refused(t, err, refusal.WrongState, "is retired")
}

func TestMaintenanceKeepsItsStartUntilAPatchEndsIt(t *testing.T) {
	f := open(t, `{'name':'a','notes':'n','rackUnit':3}`)
	f.ok(f.patch("a", "{}", "maintenance.reason"))
	f.lists("{'maintenance':true}", "")
	started := f.ok(f.patch("a", "{'maintenance':{}}")).Maintenance
	if started.GetActor() != "tester" || started.GetStartTime() == nil {
		t.Fatalf("got %v", started)
	}
	f.ok(f.patchAs(auth.Caller{Name: "other"}, "a", "{'maintenance':{'reason':'disk','actor':'forged'}}"))
	got := f.ok(f.put("a", "{'zone':'z'}"))
	want := &musterv1.Maintenance{Reason: "disk", Actor: "tester", StartTime: started.StartTime}
	if !proto.Equal(got.Maintenance, want) || got.Notes != "n" || got.RackUnit != 3 {
		t.Errorf("after a PUT that omits the new fields: %v", got)
	}
	if got := f.ok(f.patch("a", "{}", "maintenance", "notes", "rackUnit")); got.Maintenance != nil || got.Notes != "" || got.RackUnit != 0 {
		t.Errorf("after a PATCH that clears them: %v", got)
	}
}
