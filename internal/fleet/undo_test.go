package fleet

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// undoes undoes a change, and checks that the lines about what was left begin as given.
func (f *fixture) undoes(caller auth.Caller, request string, wantLeft ...string) {
	f.t.Helper()
	resp, err := f.changes().Undo(ctx, caller, parse(f.t, new(musterv1.UndoChangeRequest), request))
	must(f.t, err)
	var left []string
	for _, result := range resp.Results {
		for _, line := range result.Left {
			left = append(left, result.Name+": "+line)
		}
	}
	matches := len(left) == len(wantLeft)
	for i := 0; matches && i < len(left); i++ {
		matches = strings.HasPrefix(left[i], wantLeft[i])
	}
	if !matches {
		f.t.Fatalf("the undo left %q, want %q", left, wantLeft)
	}
}

func TestUndoPutsBackOnlyWhatNobodyHasChangedSince(t *testing.T) {
	f := open(t, `{'name':'a','id':'1','zone':'z1','rack':'r1','labels':{'same':'1','gone':'1','mine':'1'},'hardware':{'serial':'s1'},
		'taints':[{'key':'old','effect':'NoSchedule'}]}`)
	f.ok(f.patchAs(partOf("oops"), "a", `{'zone':'z2','rack':'r2','labels':{'same':'1','new':'2','mine':'2'},'hardware':{'serial':'s2'},
		'taints':[{'key':'evict','effect':'NoExecute'},{'key':'mine','value':'2','effect':'NoSchedule'}]}`))
	f.ok(f.patch("a", `{'rack':'r3','labels':{'same':'1','new':'2','mine':'3','later':'3'},'hardware':{'macs':['00:00:5e:00:53:07']},
		'taints':[{'key':'evict','effect':'NoExecute'},{'key':'mine','value':'3','effect':'NoSchedule'}]}`))
	left := []string{"a: label mine: has been changed", "a: rack: has been changed", "a: taint mine:NoSchedule: has been changed"}

	revision := f.revision()
	f.undoes(tester, "{'ref':'oops','validateOnly':true}", left...)
	f.undoes(partOf("undo"), "{'ref':'oops'}", left...)
	f.undoes(tester, "{'ref':'oops'}", left...)
	if f.revision() != revision+1 {
		t.Errorf("a preview and two undos made %d commits", f.revision()-revision)
	}
	f.has(f.ok(f.get("a")), `{'name':'a','id':'1','providerId':'muster://1','state':'ACTIVE','zone':'z1','rack':'r3',
		'labels':{'same':'1','gone':'1','mine':'3','later':'3'},'hardware':{'serial':'s1','macs':['00:00:5e:00:53:07']},
		'taints':[{'key':'old','effect':'NoSchedule'},{'key':'mine','value':'3','effect':'NoSchedule'}]}`)

	f.undoes(tester, "{'ref':'undo'}")
	f.lists("{'zone':'z2'}", "a")
	_, err := f.changes().Undo(ctx, partOf("undo"), &musterv1.UndoChangeRequest{Ref: "undo"})
	refused(t, err, refusal.Invalid, "an id of its own")
}

func TestUndoRevivesOnlyWhatTheChangeRetired(t *testing.T) {
	f := open(t, `{'name':'plain'}`, `{'name':'earlier','state':'RETIRED'}`, `{'name':'again'}`, `{'name':'replaced','id':'r'}`,
		`{'name':'purged','id':'p'}`)
	for _, name := range []string{"plain", "earlier", "again", "replaced", "purged"} {
		f.ok(f.retireAs(partOf("all"), name))
	}
	f.ok(f.reinstate("again"))
	f.ok(f.retire("again"))
	f.seed(`{'name':'replaced'}`)
	f.ok(f.purge("p"))
	f.seed(`{'name':'purged','id':'p','state':'RETIRED'}`)

	f.undoes(partOf("undo"), "{'ref':'all'}",
		"again: state: has been changed", "replaced: name: replaced is already the name of", "purged: it has been purged since")
	f.lists("{'state':['RETIRED']}", "again earlier purged replaced")
	f.undoes(tester, "{'ref':'undo'}", "plain: state: an undo never takes a machine out of service")
	f.lists("{}", "plain replaced")
}

func TestUndoNeverRetiresPurgesOrChangesPower(t *testing.T) {
	f := open(t, `{'name':'old','state':'RETIRED'}`, `{'name':'on'}`)
	_, err := f.imports(partOf("x"), "'instances':[{'name':'new'}]")
	must(t, err)
	f.ok(f.Purge(ctx, partOf("x"), &musterv1.PurgeInstanceRequest{Ref: "old"}))
	f.ok(f.powerAs(partOf("x"), "on", musterv1.Power_ON))
	revision := f.revision()
	f.undoes(tester, "{'ref':'x'}", "new: the change created it", "old: the change purged it", "on: power: an undo never")
	if f.revision() != revision {
		t.Error("the undo wrote something")
	}
}

func TestUndoIsCheckedAsTheCallersOwnWrite(t *testing.T) {
	f := open(t, `{'name':'moved','id':'1','cluster':'old','providerId':'k3s://m'}`, `{'name':'shared'}`, `{'name':'theirs','cluster':'edge'}`)
	f.ok(f.move(partOf("x"), "{'ref':'moved','cluster':'new'}"))
	for _, name := range []string{"moved", "shared", "theirs"} {
		f.ok(f.patchAs(partOf("x"), name, "{'zone':'z'}"))
	}
	f.undoes(auth.Caller{Name: "ci", Cluster: "new"}, "{'ref':'x'}",
		"moved: cluster: ", "shared: shared has no cluster")
	f.lists("{'zone':'z'}", "moved shared theirs")

	f.report(`{'cluster':'new','nodes':[{'name':'moved','instanceId':'1','outcome':'MANAGED','ready':true}]}`)
	f.undoes(tester, "{'ref':'x'}", "moved: cluster: its Node moved")
	f.has(f.ok(f.get("moved")), `{'name':'moved','id':'1','cluster':'new','zone':'z','providerId':'muster://1','state':'ACTIVE'}`)
	f.undoes(tester, "{'ref':'x','force':true}")
	f.has(f.ok(f.get("moved")), `{'name':'moved','id':'1','cluster':'old','providerId':'k3s://m','state':'ACTIVE'}`)
}

func TestUndoLeavesAMachineThatHasMovedSince(t *testing.T) {
	f := open(t, `{'name':'a','cluster':'old','zone':'old-a'}`)
	f.ok(f.patchAs(partOf("x"), "a", "{'zone':'z'}"))
	f.ok(f.move(tester, "{'ref':'a','cluster':'new'}"))
	f.undoes(tester, "{'ref':'x'}", "a: it has moved to the cluster new")
	f.lists("{'zone':'z'}", "a")
	f.undoes(tester, "{'ref':'x','force':true}")
	f.lists("{'zone':'old-a'}", "a")
}

func TestUndoOfSwappedAddressesCompletesBesideOtherWrites(t *testing.T) {
	f := openNarrow(t)
	_, err := f.imports(tester, fleet(200, func(i int) string { return ip(i + 1) }))
	must(t, err)
	before := f.all()
	_, err = f.imports(partOf("swap"), "'force':true,"+fleet(200, func(i int) string { return ip(i ^ 1 + 1) }))
	must(t, err)

	var others sync.WaitGroup
	others.Go(func() {
		for i := range 4 {
			if _, err := f.patch(before[50*i].Name, "{'rack':'r'}"); err != nil {
				t.Error(err)
			}
		}
	})
	first, err := f.changes().Undo(ctx, tester, &musterv1.UndoChangeRequest{Ref: "swap"})
	must(t, err)
	others.Wait()
	if first.Impact.Machines+first.Impact.Refused != 200 || first.Impact.Refused > 8 {
		t.Fatalf("four writes can get in the way of four pairs, but the undo says %v", first.Impact)
	}
	f.undoes(tester, "{'ref':'swap'}")
	for i, now := range f.all() {
		if addressesText(now.Addresses) != addressesText(before[i].Addresses) || (now.Rack == "r") != (i%50 == 0) {
			t.Fatalf("%v became %v", before[i], now)
		}
	}
}

var anyFullRecord = rapid.Custom(func(t *rapid.T) *musterv1.Instance {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	r := anyRecord.Draw(t, "record")
	r.Zone, r.Notes, r.Source = pick("zone", "", "z1", "z2"), pick("notes", "", "a\nb"), pick("source", "", "s")
	r.ExternalId, r.RackUnit = pick("externalId", "", "", "7"), rapid.Int32Range(0, 2).Draw(t, "rackUnit")
	r.Hardware.Serial = pick("serial", "", "S1")
	r.Labels = rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{"", "1"})).Draw(t, "labels")
	for _, key := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.ID).Draw(t, "taints") {
		r.Taints = append(r.Taints, &musterv1.Taint{Key: key, Value: pick("value", "", "1"), Effect: pick("effect", "NoSchedule", "NoExecute")})
	}
	if url := pick("bmc", "", "ipmi://192.0.2.8", "ipmi://192.0.2.9"); url != "" {
		r.Bmc = &musterv1.Bmc{Url: url, Credentials: pick("credentials", "", "c")}
	}
	if reason := pick("maintenance", "none", "", "disk"); reason != "none" {
		r.Maintenance = &musterv1.Maintenance{Reason: reason}
	}
	return r
})

// The seed is fixed; -rapid.seed picks another.
func TestAnyUpdatesAndRetirementsAndTheirUndoLeaveTheRecordsAsTheyWere(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		must(t, flag.Set("rapid.seed", "20261225"))
	}
	paths := rapid.SliceOfN(rapid.SampledFrom(strings.Fields("name aliases cluster zone notes source externalId rackUnit addresses "+
		"hardware hardware.serial labels taints providerId bmc bmc.credentials maintenance maintenance.reason")), 1, 6)
	dir, undone := t.TempDir(), 0
	rapid.Check(t, func(t *rapid.T) {
		run, err := os.MkdirTemp(dir, "")
		must(t, err)
		f := openAt(t, filepath.Join(run, "db"))
		defer f.close()
		ids := []string{f.seed("{'name':'first'}").Id}
		for _, r := range rapid.SliceOfN(anyFullRecord, 2, 5).Draw(t, "records") {
			if created, err := f.create(protojson.Format(r)); err == nil {
				ids = append(ids, created.Id)
			}
		}
		anyID := rapid.Map(rapid.IntRange(0, len(ids)-1), func(i int) string { return ids[i] })
		if rapid.Bool().Draw(t, "one is retired") {
			f.ok(f.retire(anyID.Draw(t, "retired")))
		}

		before, revision := f.all(), f.revision()
		for range rapid.IntRange(1, 8).Draw(t, "writes") { // some are refused
			id, text := anyID.Draw(t, "id"), protojson.Format(anyFullRecord.Draw(t, "values"))
			switch rapid.IntRange(0, 5).Draw(t, "kind") {
			case 0:
				_, _ = f.retireAs(partOf("x"), id)
			case 1:
				_, _ = f.move(partOf("x"), fmt.Sprintf("{'ref':'%s','cluster':'two'}", id))
			default:
				_, _ = f.patchAs(partOf("x"), id, text, paths.Draw(t, "paths")...)
			}
		}
		if f.revision() == revision {
			return
		}
		undone++
		f.undoes(tester, "{'ref':'x'}")
		stamps := protocmp.IgnoreFields(new(musterv1.Instance), "etag", "update_time")
		if diff := cmp.Diff(before, f.all(), protocmp.Transform(), stamps); diff != "" {
			t.Fatalf("records (-before +after the undo):\n%s", diff)
		}
	})
	if undone < 50 {
		t.Errorf("only %d runs had something to undo", undone)
	}
}
