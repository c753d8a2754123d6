package changes_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// undoes undoes a change, and checks that the lines about what was left begin as given.
func undoes(f *fleettest.Fleet, caller auth.Caller, request string, wantLeft ...string) {
	f.T.Helper()
	resp, err := f.Changes.Undo(f.T.Context(), caller, fleettest.Parse(f.T, new(musterv1.UndoChangeRequest), request))
	fleettest.Must(f.T, err)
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
		f.T.Fatalf("the undo left %q, want %q", left, wantLeft)
	}
}

func TestUndoPutsBackAMaintenanceWithoutItsDrain(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','maintenance':{'reason':'roll','drain':{'deleteEmptydirData':true}}}`)
	f.OK(f.PatchAs(fleettest.PartOf("ended"), "a", "{}", "maintenance"))
	undoes(f, fleettest.Tester, "{'ref':'ended'}", "a: maintenance.drain: an undo never evicts")
	if got := f.OK(f.Get("a")).Maintenance; got.GetReason() != "roll" || got.Drain != nil {
		t.Errorf("the maintenance is %v", got)
	}
}

func TestUndoGivesADrainNoPermissionBack(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','maintenance':{'reason':'fan','drain':{'deleteEmptydirData':true}}}`)
	f.OK(f.PatchAs(fleettest.PartOf("narrowed"), "a", "{'maintenance':{'reason':'fan','drain':{}}}"))
	undoes(f, fleettest.Tester, "{'ref':'narrowed'}", "a: maintenance.drain: an undo never evicts")
	if got := f.OK(f.Get("a")).Maintenance.GetDrain(); got == nil || got.DeleteEmptydirData {
		t.Errorf("the drain is %v", got)
	}
}

func TestUndoPutsBackOnlyWhatNobodyHasChangedSince(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','id':'1','zone':'z1','rack':'r1','labels':{'same':'1','gone':'1','mine':'1'},'hardware':{'serial':'s1'},
		'taints':[{'key':'old','effect':'NoSchedule'}]}`)
	f.OK(f.PatchAs(fleettest.PartOf("oops"), "a", `{'zone':'z2','rack':'r2','labels':{'same':'1','new':'2','mine':'2'},'hardware':{'serial':'s2'},
		'taints':[{'key':'evict','effect':'NoExecute'},{'key':'mine','value':'2','effect':'NoSchedule'}]}`))
	f.OK(f.Patch("a", `{'rack':'r3','labels':{'same':'1','new':'2','mine':'3','later':'3'},'hardware':{'macs':['00:00:5e:00:53:07']},
		'taints':[{'key':'evict','effect':'NoExecute'},{'key':'mine','value':'3','effect':'NoSchedule'}]}`))
	left := []string{"a: label mine: has been changed", "a: rack: has been changed", "a: taint mine:NoSchedule: has been changed"}

	revision := f.Revision()
	undoes(f, fleettest.Tester, "{'ref':'oops','validateOnly':true}", left...)
	undoes(f, fleettest.PartOf("undo"), "{'ref':'oops'}", left...)
	undoes(f, fleettest.Tester, "{'ref':'oops'}", left...)
	if f.Revision() != revision+1 {
		t.Errorf("a preview and two undos made %d commits", f.Revision()-revision)
	}
	f.Has(f.OK(f.Get("a")), `{'name':'a','id':'1','providerId':'muster://1','state':'ACTIVE','zone':'z1','rack':'r3',
		'labels':{'same':'1','gone':'1','mine':'3','later':'3'},'hardware':{'serial':'s1','macs':['00:00:5e:00:53:07']},
		'taints':[{'key':'old','effect':'NoSchedule'},{'key':'mine','value':'3','effect':'NoSchedule'}]}`)

	undoes(f, fleettest.Tester, "{'ref':'undo'}")
	f.Lists("{'zone':'z2'}", "a")
	_, err := f.Changes.Undo(t.Context(), fleettest.PartOf("undo"), &musterv1.UndoChangeRequest{Ref: "undo"})
	fleettest.Refused(t, err, refusal.Invalid, "an id of its own")
}

func TestUndoRevivesOnlyWhatTheChangeRetired(t *testing.T) {
	f := fleettest.Open(t, `{'name':'plain'}`, `{'name':'earlier','state':'RETIRED'}`, `{'name':'again'}`, `{'name':'replaced','id':'r'}`,
		`{'name':'purged','id':'p'}`)
	for _, name := range []string{"plain", "earlier", "again", "replaced", "purged"} {
		f.OK(f.RetireAs(fleettest.PartOf("all"), name))
	}
	f.OK(f.Reinstate("again"))
	f.OK(f.Retire("again"))
	f.Seed(`{'name':'replaced'}`)
	f.OK(f.Purge("p"))
	f.Seed(`{'name':'purged','id':'p','state':'RETIRED'}`)

	undoes(f, fleettest.PartOf("undo"), "{'ref':'all'}",
		"again: state: has been changed", "replaced: name: replaced is already the name of", "purged: it has been purged since")
	f.Lists("{'state':['RETIRED']}", "again earlier purged replaced")
	undoes(f, fleettest.Tester, "{'ref':'undo'}", "plain: state: an undo never takes a machine out of service")
	f.Lists("{}", "plain replaced")
}

func TestUndoNeverRetiresPurgesOrChangesPower(t *testing.T) {
	f := fleettest.Open(t, `{'name':'old','state':'RETIRED'}`, `{'name':'on'}`)
	_, err := f.Import(fleettest.PartOf("x"), "'instances':[{'name':'new'}]")
	fleettest.Must(t, err)
	f.OK(f.Edits.Purge(t.Context(), fleettest.PartOf("x"), &musterv1.PurgeInstanceRequest{Ref: "old"}))
	f.OK(f.ReportPowerAs(fleettest.PartOf("x"), "on", musterv1.Power_ON))
	revision := f.Revision()
	undoes(f, fleettest.Tester, "{'ref':'x'}", "new: the change created it", "old: the change purged it", "on: power: an undo never")
	if f.Revision() != revision {
		t.Error("the undo wrote something")
	}
}

func TestUndoIsCheckedAsTheCallersOwnWrite(t *testing.T) {
	f := fleettest.Open(t, `{'name':'moved','id':'1','cluster':'old','providerId':'k3s://m'}`, `{'name':'shared'}`, `{'name':'theirs','cluster':'edge'}`)
	f.OK(f.Move(fleettest.PartOf("x"), "{'ref':'moved','cluster':'new'}"))
	for _, name := range []string{"moved", "shared", "theirs"} {
		f.OK(f.PatchAs(fleettest.PartOf("x"), name, "{'zone':'z'}"))
	}
	undoes(f, auth.Caller{Name: "ci", Clusters: auth.Only("new")}, "{'ref':'x'}",
		"moved: cluster: ", "shared: shared has no cluster")
	f.Lists("{'zone':'z'}", "moved shared theirs")

	f.Report(`{'cluster':'new','nodes':[{'name':'moved','instanceId':'1','outcome':'MANAGED','ready':true}]}`)
	undoes(f, fleettest.Tester, "{'ref':'x'}", "moved: cluster: its Node moved")
	f.Has(f.OK(f.Get("moved")), `{'name':'moved','id':'1','cluster':'new','zone':'z','providerId':'muster://1','state':'ACTIVE'}`)
	undoes(f, fleettest.Tester, "{'ref':'x','force':true}")
	f.Has(f.OK(f.Get("moved")), `{'name':'moved','id':'1','cluster':'old','providerId':'k3s://m','state':'ACTIVE'}`)
}

func TestUndoLeavesAMachineThatHasMovedSince(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','cluster':'old','zone':'old-a'}`)
	f.OK(f.PatchAs(fleettest.PartOf("x"), "a", "{'zone':'z'}"))
	f.OK(f.Move(fleettest.Tester, "{'ref':'a','cluster':'new'}"))
	undoes(f, fleettest.Tester, "{'ref':'x'}", "a: it has moved to the cluster new")
	f.Lists("{'zone':'z'}", "a")
	undoes(f, fleettest.Tester, "{'ref':'x','force':true}")
	f.Lists("{'zone':'old-a'}", "a")
}

func TestUndoOfSwappedAddressesCompletesBesideOtherWrites(t *testing.T) {
	f := fleettest.OpenNarrow(t)
	_, err := f.Import(fleettest.Tester, fleettest.Instances(200, func(i int) string { return fleettest.IP(i + 1) }))
	fleettest.Must(t, err)
	before := f.All()
	_, err = f.Import(fleettest.PartOf("swap"), "'force':true,"+fleettest.Instances(200, func(i int) string { return fleettest.IP(i ^ 1 + 1) }))
	fleettest.Must(t, err)

	var others sync.WaitGroup
	others.Go(func() {
		for i := range 4 {
			if _, err := f.Patch(before[50*i].Name, "{'rack':'r'}"); err != nil {
				t.Error(err)
			}
		}
	})
	first, err := f.Changes.Undo(t.Context(), fleettest.Tester, &musterv1.UndoChangeRequest{Ref: "swap"})
	fleettest.Must(t, err)
	others.Wait()
	if first.Impact.Machines+first.Impact.Refused != 200 || first.Impact.Refused > 8 {
		t.Fatalf("four writes can get in the way of four pairs, but the undo says %v", first.Impact)
	}
	undoes(f, fleettest.Tester, "{'ref':'swap'}")
	for i, now := range f.All() {
		if fleettest.AddressesText(now.Addresses) != fleettest.AddressesText(before[i].Addresses) || (now.Rack == "r") != (i%50 == 0) {
			t.Fatalf("%v became %v", before[i], now)
		}
	}
}

var anyFullRecord = rapid.Custom(func(t *rapid.T) *musterv1.Instance {
	pick := func(label string, from ...string) string { return rapid.SampledFrom(from).Draw(t, label) }
	r := fleettest.AnyRecord.Draw(t, "record")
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

func TestAnyUpdatesAndRetirementsAndTheirUndoLeaveTheRecordsAsTheyWere(t *testing.T) {
	paths := rapid.SliceOfN(rapid.SampledFrom(strings.Fields("name aliases cluster zone notes source externalId rackUnit addresses "+
		"hardware hardware.serial labels taints providerId bmc bmc.credentials maintenance maintenance.reason")), 1, 6)
	undone := 0
	fleettest.CheckProperty(t, func(t *rapid.T, path string) {
		f := fleettest.OpenAt(t, path)
		defer f.Close()
		ids := []string{f.Seed("{'name':'first'}").Id}
		for _, r := range rapid.SliceOfN(anyFullRecord, 2, 5).Draw(t, "records") {
			if created, err := f.Create(protojson.Format(r)); err == nil {
				ids = append(ids, created.Id)
			}
		}
		anyID := rapid.Map(rapid.IntRange(0, len(ids)-1), func(i int) string { return ids[i] })
		if rapid.Bool().Draw(t, "one is retired") {
			f.OK(f.Retire(anyID.Draw(t, "retired")))
		}

		before, revision := f.All(), f.Revision()
		for range rapid.IntRange(1, 8).Draw(t, "writes") { // some are refused
			id, text := anyID.Draw(t, "id"), protojson.Format(anyFullRecord.Draw(t, "values"))
			switch rapid.IntRange(0, 5).Draw(t, "kind") {
			case 0:
				_, _ = f.RetireAs(fleettest.PartOf("x"), id)
			case 1:
				_, _ = f.Move(fleettest.PartOf("x"), fmt.Sprintf("{'ref':'%s','cluster':'two'}", id))
			default:
				_, _ = f.PatchAs(fleettest.PartOf("x"), id, text, paths.Draw(t, "paths")...)
			}
		}
		if f.Revision() == revision {
			return
		}
		undone++
		undoes(f, fleettest.Tester, "{'ref':'x'}")
		stamps := protocmp.IgnoreFields(new(musterv1.Instance), "etag", "update_time", "install") // a reinstatement ends that
		if diff := cmp.Diff(before, f.All(), protocmp.Transform(), stamps); diff != "" {
			t.Fatalf("records (-before +after the undo):\n%s", diff)
		}
	})
	if undone < 50 {
		t.Errorf("only %d runs had something to undo", undone)
	}
}
