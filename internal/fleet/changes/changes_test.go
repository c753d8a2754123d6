package changes_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/profile"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// listsChanges checks the summaries in the log, reading one at a time.
func listsChanges(f *fleettest.Fleet, caller auth.Caller, filter string, want ...string) {
	f.T.Helper()
	req := fleettest.Parse(f.T, new(musterv1.ListChangesRequest), filter)
	req.PageSize = 1
	var got []string
	for more := true; more; more = req.PageToken != "" {
		page, err := f.Changes.List(f.T.Context(), caller, req)
		fleettest.Must(f.T, err)
		for _, c := range page.Changes {
			got = append(got, c.Summary)
		}
		req.PageToken = page.NextPageToken
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		f.T.Fatalf("%s gives the changes %q, want %q", filter, got, want)
	}
}

func TestTheLogShowsEachReaderWhatItMayRead(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','id':'1','cluster':'prod','labels':{'keep':'x'}}`, `{'name':'b','id':'2','cluster':'edge'}`)
	admin := auth.Caller{Name: "root", Grants: auth.Grants{{Role: "admin"}}, ChangeID: "big", Reason: "ticket 7"}
	f.OK(f.PatchAs(admin, "a", "{'zone':'z','labels':{'keep':'x','new':'y'}}"))
	f.OK(f.PatchAs(admin, "b", "{'rack':'r'}"))
	_, err := profile.Profiles{Ledger: f.Ledger}.Put(t.Context(), admin,
		fleettest.Parse(t, new(musterv1.PutBootProfileRequest), "{'ref':'p','profile':{'userData':'a secret'}}"))
	fleettest.Must(t, err)
	f.OK(f.Retire("b"))
	f.OK(f.Purge("2"))

	prod := auth.Caller{Name: "ci", Grants: auth.Grants{{Role: "editor", Cluster: "prod"}}, Clusters: auth.Only("prod")}
	listsChanges(f, admin, "{'actor':'root'}", "created the boot profile p; updated 2 machines (labels, rack, zone)")
	listsChanges(f, fleettest.Tester, "{'cluster':'edge'}", "purged b", "retired b", "updated b (rack)", "created b")
	listsChanges(f, prod, "{'since':'1d'}", "updated a (labels, zone)", "created a")
	f.Later = 25 * time.Hour
	listsChanges(f, prod, "{'since':'24h'}")
	listsChanges(f, prod, "{'since':'2020-01-01','actor':'root'}", "updated a (labels, zone)")
	_, err = f.Changes.List(t.Context(), prod, &musterv1.ListChangesRequest{Since: "yesterday"})
	fleettest.Refused(t, err, refusal.Invalid, "24h or 7d")

	got, err := f.Changes.Get(t.Context(), prod, &musterv1.GetChangeRequest{Ref: "big"})
	fleettest.Must(t, err)
	fleettest.Equal(t, got, `{'change':{'id':'big','actor':'root','reason':'ticket 7','summary':'updated a (labels, zone)','count':1},
		'items':[{'kind':'machine','action':'updated','name':'a','id':'1','cluster':'prod',
		'changes':[{'field':'zone','newValue':'z'},{'field':'labels','newValue':'new=y'}]}]}`,
		protocmp.IgnoreFields(got.Change, "time", "counts"), protocmp.IgnoreFields(new(musterv1.ChangeItem), "before", "after"))
	got, err = f.Changes.Get(t.Context(), admin, &musterv1.GetChangeRequest{Ref: "big"})
	if err != nil || len(got.Items) != 3 || strings.Contains(got.String(), "a secret") {
		t.Errorf("the admin reads %v (%v)", got, err)
	}
	if hash := sha256.Sum256([]byte("a secret")); !strings.Contains(got.String(), fmt.Sprintf("sha256:%x", hash[:6])) {
		t.Errorf("the file's hash is missing from %v", got)
	}
	_, err = f.Changes.Get(t.Context(), auth.Caller{Clusters: auth.Only("lab")}, &musterv1.GetChangeRequest{Ref: "big"})
	fleettest.Refused(t, err, refusal.NotFound, "no change")
}

func TestALargeChangeIsReadInPages(t *testing.T) {
	for name, f := range map[string]*fleettest.Fleet{"in one commit": fleettest.Open(t), "in many": fleettest.OpenNarrow(t)} {
		t.Run(name, func(t *testing.T) {
			_, err := f.Import(fleettest.PartOf("all"), fleettest.Instances(1100, func(int) string { return "'zone':'z'" }))
			fleettest.Must(t, err)
			listsChanges(f, fleettest.Tester, "{}", "created 1100 machines")
			seen, req := map[string]int{}, &musterv1.GetChangeRequest{Ref: "all", PageSize: 333}
			pages := 0
			for more := true; more; more = req.PageToken != "" {
				page, err := f.Changes.Get(t.Context(), fleettest.Tester, req)
				fleettest.Must(t, err)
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

func TestTheLogIsFilteredByTimeMachineAndReason(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','id':'one','cluster':'prod'}`, `{'name':'ab','id':'two','cluster':'edge'}`)
	both := auth.Caller{Name: "alice", ChangeID: "both", Reason: "Ticket OPS-7"}
	f.OK(f.PatchAs(both, "a", "{'zone':'z'}"))
	f.OK(f.Patch("a", "{'name':'renamed'}"))
	f.OK(f.PatchAs(both, "ab", "{'rack':'r'}"))
	f.OK(f.Retire("ab"))
	f.OK(f.Purge("ab"))

	for _, ref := range []string{"one", "Renamed"} {
		listsChanges(f, fleettest.Tester, "{'machine':'"+ref+"'}", "updated renamed (name)", "updated a (zone)", "created a")
	}
	for _, ref := range []string{"two", "ab"} {
		listsChanges(f, fleettest.Tester, "{'machine':'"+ref+"'}", "purged ab", "retired ab", "updated ab (rack)", "created ab")
	}
	listsChanges(f, auth.Caller{Clusters: auth.Only("edge")}, "{'machine':'one'}")
	listsChanges(f, fleettest.Tester, "{'reason':'ops-7'}", "updated 2 machines (rack, zone)")
	listsChanges(f, fleettest.Tester, "{'actor':'alice','until':'1h'}")
	listsChanges(f, fleettest.Tester, "{'actor':'alice','until':'"+time.Now().UTC().Format(time.DateOnly)+"'}", "updated 2 machines (rack, zone)")
	f.Later = 2 * time.Hour
	listsChanges(f, fleettest.Tester, "{'actor':'alice','since':'3h','until':'1h'}", "updated 2 machines (rack, zone)")
	_, err := f.Changes.List(t.Context(), fleettest.Tester, &musterv1.ListChangesRequest{Since: "1h", Until: "3h"})
	fleettest.Refused(t, err, refusal.Invalid, "swap them")
}

// The gate lets both in if neither has written yet.
func TestTokensThatBeginWithOneIDAtOnceKeepTheirOwnChanges(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a'}`)
	alice, bob := auth.Caller{Name: "alice", ChangeID: "job"}, auth.Caller{Name: "bob", ChangeID: "job"}
	f.OK(f.PatchAs(alice, "a", "{'zone':'z'}"))
	f.OK(f.PatchAs(bob, "a", "{'rack':'r'}"))
	_, err := f.Changes.Undo(t.Context(), auth.Caller{Name: "bob"}, &musterv1.UndoChangeRequest{Ref: "job"})
	fleettest.Must(t, err)
	listsChanges(f, fleettest.Tester, "{}", "updated a (rack)", "updated a (rack)", "updated a (zone)", "created a")
}

func TestAFilterGivesTheSameChangesOnceTheLogIsIndexed(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','id':'one','cluster':'prod'}`, `{'name':'shared'}`)
	_, err := f.Import(fleettest.PartOf("all"), fleettest.Instances(300, func(i int) string { return fmt.Sprintf("'cluster':'c%d'", i/200) }))
	fleettest.Must(t, err)
	f.OK(f.Patch("a", "{'name':'renamed','cluster':'edge'}"))
	confined := auth.Caller{Grants: auth.Grants{{Role: "viewer", Cluster: "c1"}}, Clusters: auth.Only("c1")}
	for range 2 {
		listsChanges(f, fleettest.Tester, "{'machine':'renamed'}", "updated renamed (cluster, name)", "created a")
		listsChanges(f, fleettest.Tester, "{'kind':'machine','name':'a'}", "created a")
		listsChanges(f, fleettest.Tester, "{'cluster':'prod'}", "updated renamed (cluster, name)", "created a")
		listsChanges(f, fleettest.Tester, "{'cluster':'c1'}", "created 100 machines")
		listsChanges(f, confined, "{}", "created 100 machines", "created shared")
		trim(f, changelog.Limit{}, 0)
	}
}

func TestAMachinesChangeHasTheReasonThatALaterWriteGave(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a'}`, `{'name':'b'}`)
	f.OK(f.PatchAs(auth.Caller{Name: "alice", ChangeID: "job"}, "a", "{'zone':'z'}"))
	f.OK(f.PatchAs(auth.Caller{Name: "alice", ChangeID: "job", Reason: "OPS-7"}, "b", "{'zone':'z'}"))
	trim(f, changelog.Limit{}, 0)
	list, err := f.Changes.List(t.Context(), fleettest.Tester, &musterv1.ListChangesRequest{Machine: "a"})
	fleettest.Must(t, err)
	if c := list.Changes[0]; c.Reason != "OPS-7" || c.Summary != "updated a (zone)" {
		t.Errorf("the change is %v", c)
	}
}
