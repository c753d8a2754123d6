package edit_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/fleet/record"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestPutKeepsWhatItLeavesOut(t *testing.T) {
	f := fleettest.Open(t)
	const ties = `'id':'i','cluster':'a','providerId':'k3s://n','hardware':{'serial':'S'},'addresses':[{'type':'InternalIP','address':'192.0.2.1'}]`
	first := f.OK(f.Put("N", `{`+ties+`,'zone':'z','labels':{'a':'b'}}`))

	f.OK(f.Put("n", `{`+ties+`,'zone':'z','labels':{'a':'b'}}`))
	f.OK(f.Edits.Put(t.Context(), fleettest.Tester, &musterv1.PutInstanceRequest{Ref: "i", Instance: first}))
	if f.Revision() != 1 {
		t.Error("sending the same again wrote something")
	}
	f.Has(f.OK(f.Put("n", `{'rack':'r'}`)), `{`+ties+`,'name':'n','zone':'z','labels':{'a':'b'},'rack':'r','state':'ACTIVE'}`)
}

func TestPutNeverRenamesRevivesOrApproves(t *testing.T) {
	f := fleettest.Open(t, `{'id':'i','name':'n'}`, `{'name':'new','state':'PENDING'}`,
		`{'id':'old','name':'gone','state':'RETIRED','aliases':['alias'],'hardware':{'systemUuid':'00112233445566778899aabbccddeeff'}}`)
	for _, c := range []struct {
		ref, record string
		kind        refusal.Kind
		words       string
	}{
		{"i", `{'name':'other'}`, refusal.Invalid, "rename with PATCH"},
		{"n", `{'id':'other'}`, refusal.Invalid, "never changes"},
		{"x", `{'name':'y'}`, refusal.Invalid, "differs"},
		{"x", `{'etag':'1'}`, refusal.Stale, "leave the etag out"},
		{"gone", `{}`, refusal.WrongState, "is retired"},
		{"alias", `{}`, refusal.WrongState, "is retired"},
		{"x", `{'aliases':['gone']}`, refusal.WrongState, "is retired"},
		{"x", `{'hardware':{'systemUuid':'33221100554477668899aabbccddeeff'}}`, refusal.WrongState, "is retired"},
		{"old", `{}`, refusal.WrongState, "is retired"},
		{"fresh-id", `{'id':'fresh-id','name':'gone'}`, refusal.WrongState, "is retired"},
	} {
		_, err := f.Put(c.ref, c.record)
		fleettest.Refused(t, err, c.kind, c.words)
	}
	if got := f.OK(f.Put("new", `{'state':'ACTIVE','zone':'z'}`)); got.State != record.Pending {
		t.Errorf("the record became %v", got.State)
	}
}

func TestUpdateChangesOnlyWhatIsNamed(t *testing.T) {
	f := fleettest.Open(t, `{'id':'i','name':'n','zone':'a','providerId':'k3s://n','labels':{'a':'1','b':'2'},'hardware':{'serial':'S','macs':['00:00:5e:00:53:01']}}`,
		`{'name':'gone','state':'RETIRED'}`)
	const same = `'id':'i','state':'ACTIVE','labels':{'a':'1','b':'2','c':'3'},'hardware':{'serial':'T','macs':['00:00:5e:00:53:01']}`

	f.Has(f.OK(f.Patch("n", `{'labels':{'c':'3'},'hardware':{'serial':'T'},'state':'RETIRED'}`)),
		`{`+same+`,'name':'n','zone':'a','providerId':'k3s://n'}`)
	f.Has(f.OK(f.Patch("n", `{'name':'m','rack':'ignored'}`, "name", "zone", "providerId", "power.state")),
		`{`+same+`,'name':'m','providerId':'muster://i'}`)

	before := f.Revision()
	f.OK(f.Patch("m", `{}`))
	for path, words := range map[string]string{"zome": `did you mean "zone"`, "labels.c": "replaced whole", "name": "is required"} {
		_, err := f.Patch("m", `{}`, path)
		fleettest.Refused(t, err, refusal.Invalid, words)
	}
	_, err := f.Patch("m", `{'name':'gone'}`)
	fleettest.Refused(t, err, refusal.WrongState, "is retired")
	if f.Revision() != before {
		t.Error("something was written")
	}
}

func TestEveryChangeHonoursEtagAndValidateOnly(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n'}`, `{'name':'gone','state':'RETIRED'}`)
	zone := f.Instance(`{'zone':'z'}`)
	for _, c := range []struct {
		ref  string
		call func(ref, etag string) (*musterv1.Instance, error)
	}{
		{"n", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Edits.Put(t.Context(), fleettest.Tester, &musterv1.PutInstanceRequest{Ref: ref, Instance: zone, Etag: etag, ValidateOnly: true})
		}},
		{"n", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Edits.Update(t.Context(), fleettest.Tester, &musterv1.UpdateInstanceRequest{Ref: ref, Instance: &musterv1.Instance{Zone: "z", Etag: etag}, ValidateOnly: true})
		}},
		{"n", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Edits.Retire(t.Context(), fleettest.Tester, &musterv1.RetireInstanceRequest{Ref: ref, Etag: etag, ValidateOnly: true})
		}},
		{"n", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Power.Report(t.Context(), fleettest.Tester, &musterv1.ReportPowerRequest{Ref: ref, State: musterv1.Power_OFF, Etag: etag, ValidateOnly: true})
		}},
		{"gone", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Edits.Reinstate(t.Context(), fleettest.Tester, &musterv1.ReinstateInstanceRequest{Ref: ref, Etag: etag, ValidateOnly: true})
		}},
		{"gone", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Edits.Purge(t.Context(), fleettest.Tester, &musterv1.PurgeInstanceRequest{Ref: ref, Etag: etag, ValidateOnly: true})
		}},
	} {
		_, err := c.call(c.ref, "stale")
		fleettest.Refused(t, err, refusal.Stale, "get it again")
		f.OK(c.call(c.ref, f.OK(f.Get(c.ref)).Etag))
	}
	f.OK(f.Edits.Create(t.Context(), fleettest.Tester, &musterv1.CreateInstanceRequest{Instance: f.Instance(`{'name':'m'}`), ValidateOnly: true}))
	if f.Revision() != 3 {
		t.Error("something was written")
	}
}

// Each path costs a copy of the record, while all other writes wait.
func TestAListOfFieldsHasALimit(t *testing.T) {
	f := fleettest.Open(t, `{'name':'n'}`)
	var many []string
	for i := range 101 {
		many = append(many, fmt.Sprint("field", i))
	}
	_, err := f.Patch("n", `{}`, many...)
	fleettest.Refused(t, err, refusal.Invalid, "updateMask: names 101 fields")
	_, err = merge.Apply(t.Context(), f.Edits, fleettest.Tester, &musterv1.ImportInstancesRequest{Only: many})
	fleettest.Refused(t, err, refusal.Invalid, "only: names 101 fields")
	if got := f.OK(f.Patch("n", `{'zone':'z'}`, slices.Repeat([]string{"zone"}, 10_000)...)); got.Zone != "z" {
		t.Errorf("a repeated path gave %v", got)
	}
}

func TestASourceThatGivesCredentialsAndDropsTheirURLIsRefused(t *testing.T) {
	f := fleettest.Open(t)
	f.OK(f.Put("n", `{'source':'s','bmc':{'url':'ipmi://198.51.100.1','credentials':'c'}}`))
	_, err := f.Put("n", `{'source':'s','bmc':{'credentials':'c'}}`)
	fleettest.Refused(t, err, refusal.Invalid, "bmc.url: is required with credentials")
}
