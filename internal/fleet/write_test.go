package fleet

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/fleet/record"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestUniqueValuesNameTheirHolder(t *testing.T) {
	f := open(t,
		`{'id':'A1','name':'Worker-01','cluster':'a','aliases':['w'],'providerId':'k3s://w','hardware':{'serial':'S'},
		  'addresses':[{'address':'192.0.2.1'},{'type':'ExternalIP','address':'203.0.113.1'}]}`,
		`{'id':'old','name':'gone','state':'RETIRED','addresses':[{'address':'192.0.2.2'}]}`,
		`{'name':'new','state':'PENDING','addresses':[{'address':'192.0.2.3'}]}`)

	for record, want := range map[string]string{
		`{'name':'WORKER-01','cluster':'b'}`:                 "name: worker-01 is already the name of worker-01 (A1)",
		`{'name':'new'}`:                                     "is already the name of new",
		`{'name':'n','id':'a1'}`:                             "id: a1 is already the id of worker-01",
		`{'name':'n','id':'OLD'}`:                            "purge that retired machine",
		`{'name':'a1'}`:                                      "name: a1 is the id of worker-01",
		`{'name':'n','id':'worker-01'}`:                      "id: worker-01 is the name of",
		`{'name':'w'}`:                                       "name: w is an alias of worker-01",
		`{'name':'n','cluster':'a','aliases':['w']}`:         "aliases[0]: w is an alias of",
		`{'name':'n','aliases':['worker-01']}`:               "aliases[0]: worker-01 is the name of",
		`{'name':'n','providerId':'k3s://w'}`:                "providerId: k3s://w belongs to worker-01",
		`{'name':'n','addresses':[{'address':'192.0.2.1'}]}`: "addresses[0]: 192.0.2.1 belongs to worker-01 (A1); change or retire that machine first",
	} {
		_, err := f.create(record)
		refused(t, err, refusal.Taken, want)
	}
	for _, record := range []string{
		`{'name':'b1','cluster':'b','aliases':['w','worker-01'],'providerId':'k3s://w','addresses':[{'address':'192.0.2.1'}]}`,
		`{'name':'shares','hardware':{'serial':'S'},'addresses':[{'type':'ExternalIP','address':'203.0.113.1'}]}`,
		`{'name':'gone','addresses':[{'address':'192.0.2.2'},{'address':'192.0.2.3'}]}`,
	} {
		f.ok(f.create(record))
	}
}

func TestARefIsAnIDThenALiveNameThenOneRetiredName(t *testing.T) {
	f := open(t, `{'id':'one','name':'n','state':'RETIRED'}`)
	means := func(ref, id string) {
		t.Helper()
		if got := f.ok(f.get(ref)).Id; got != id {
			t.Errorf("%s means %s, want %s", ref, got, id)
		}
	}
	means("N", "one")
	f.ok(f.create(`{'id':'two','name':'n','aliases':['other']}`))
	means("n", "two")
	means("ONE", "one")
	_, err := f.get("other")
	refused(t, err, refusal.NotFound, "only an alias of n")
	f.ok(f.retire("n"))
	_, err = f.get("n")
	refused(t, err, refusal.WrongState, "use an id: one, two")
}

func TestPutKeepsWhatItLeavesOut(t *testing.T) {
	f := open(t)
	const ties = `'id':'i','cluster':'a','providerId':'k3s://n','hardware':{'serial':'S'},'addresses':[{'type':'InternalIP','address':'192.0.2.1'}]`
	first := f.ok(f.put("N", `{`+ties+`,'zone':'z','labels':{'a':'b'}}`))

	f.ok(f.put("n", `{`+ties+`,'zone':'z','labels':{'a':'b'}}`))
	f.ok(f.Put(ctx, tester, &musterv1.PutInstanceRequest{Ref: "i", Instance: first}))
	if f.revision() != 1 {
		t.Error("sending the same again wrote something")
	}
	f.has(f.ok(f.put("n", `{'rack':'r'}`)), `{`+ties+`,'name':'n','zone':'z','labels':{'a':'b'},'rack':'r','state':'ACTIVE'}`)
}

func TestPutNeverRenamesRevivesOrApproves(t *testing.T) {
	f := open(t, `{'id':'i','name':'n'}`, `{'name':'new','state':'PENDING'}`,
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
		_, err := f.put(c.ref, c.record)
		refused(t, err, c.kind, c.words)
	}
	if got := f.ok(f.put("new", `{'state':'ACTIVE','zone':'z'}`)); got.State != record.Pending {
		t.Errorf("the record became %v", got.State)
	}
}

func TestUpdateChangesOnlyWhatIsNamed(t *testing.T) {
	f := open(t, `{'id':'i','name':'n','zone':'a','providerId':'k3s://n','labels':{'a':'1','b':'2'},'hardware':{'serial':'S','macs':['00:00:5e:00:53:01']}}`,
		`{'name':'gone','state':'RETIRED'}`)
	const same = `'id':'i','state':'ACTIVE','labels':{'a':'1','b':'2','c':'3'},'hardware':{'serial':'T','macs':['00:00:5e:00:53:01']}`

	f.has(f.ok(f.patch("n", `{'labels':{'c':'3'},'hardware':{'serial':'T'},'state':'RETIRED'}`)),
		`{`+same+`,'name':'n','zone':'a','providerId':'k3s://n'}`)
	f.has(f.ok(f.patch("n", `{'name':'m','rack':'ignored'}`, "name", "zone", "providerId", "power.state")),
		`{`+same+`,'name':'m','providerId':'muster://i'}`)

	before := f.revision()
	f.ok(f.patch("m", `{}`))
	for path, words := range map[string]string{"zome": `did you mean "zone"`, "labels.c": "replaced whole", "name": "is required"} {
		_, err := f.patch("m", `{}`, path)
		refused(t, err, refusal.Invalid, words)
	}
	_, err := f.patch("m", `{'name':'gone'}`)
	refused(t, err, refusal.WrongState, "is retired")
	if f.revision() != before {
		t.Error("something was written")
	}
}

func TestRetireReinstateAndPurge(t *testing.T) {
	f := open(t, `{'name':'n','addresses':[{'address':'192.0.2.1'}]}`)
	_, err := f.purge("n")
	refused(t, err, refusal.WrongState, "retire it first")

	gone := f.ok(f.retire("n"))
	if again := f.ok(f.retire("n")); gone.State != record.Retired || gone.RetireTime == nil || !proto.Equal(gone, again) {
		t.Errorf("retired: %v; again: %v", gone, again)
	}
	f.ok(f.create(`{'name':'heir','addresses':[{'address':'192.0.2.1'}]}`))
	_, err = f.reinstate("n")
	refused(t, err, refusal.Taken, "belongs to heir")

	f.ok(f.patch("n", `{}`, "addresses"))
	if back := f.ok(f.reinstate("n")); back.State != record.Active || back.RetireTime != nil {
		t.Errorf("reinstated: %v", back)
	}
	f.ok(f.retire("n"))
	f.ok(f.purge("n"))
	_, err = f.get("n")
	refused(t, err, refusal.NotFound, `"n"`)
}

func TestEveryChangeHonoursEtagAndValidateOnly(t *testing.T) {
	f := open(t, `{'name':'n'}`, `{'name':'gone','state':'RETIRED'}`)
	zone := f.instance(`{'zone':'z'}`)
	for _, c := range []struct {
		ref  string
		call func(ref, etag string) (*musterv1.Instance, error)
	}{
		{"n", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Put(ctx, tester, &musterv1.PutInstanceRequest{Ref: ref, Instance: zone, Etag: etag, ValidateOnly: true})
		}},
		{"n", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Update(ctx, tester, &musterv1.UpdateInstanceRequest{Ref: ref, Instance: &musterv1.Instance{Zone: "z", Etag: etag}, ValidateOnly: true})
		}},
		{"n", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Retire(ctx, tester, &musterv1.RetireInstanceRequest{Ref: ref, Etag: etag, ValidateOnly: true})
		}},
		{"n", func(ref, etag string) (*musterv1.Instance, error) {
			return (&power.Service{Ledger: f.ledger}).Report(ctx, tester, &musterv1.ReportPowerRequest{Ref: ref, State: musterv1.Power_OFF, Etag: etag, ValidateOnly: true})
		}},
		{"gone", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Reinstate(ctx, tester, &musterv1.ReinstateInstanceRequest{Ref: ref, Etag: etag, ValidateOnly: true})
		}},
		{"gone", func(ref, etag string) (*musterv1.Instance, error) {
			return f.Purge(ctx, tester, &musterv1.PurgeInstanceRequest{Ref: ref, Etag: etag, ValidateOnly: true})
		}},
	} {
		_, err := c.call(c.ref, "stale")
		refused(t, err, refusal.Stale, "get it again")
		f.ok(c.call(c.ref, f.ok(f.get(c.ref)).Etag))
	}
	f.ok(f.Create(ctx, tester, &musterv1.CreateInstanceRequest{Instance: f.instance(`{'name':'m'}`), ValidateOnly: true}))
	if f.revision() != 3 {
		t.Error("something was written")
	}
}

func TestPowerMovesNeitherEtagNorUpdateTime(t *testing.T) {
	f := open(t)
	before := f.seed(`{'name':'n'}`)
	f.ok(f.power("n", musterv1.Power_OFF))
	after := f.ok(f.power("n", musterv1.Power_OFF))
	if after.Power.State != musterv1.Power_OFF || after.Power.ObserveTime == nil || f.revision() != 2 ||
		after.Etag != before.Etag || !proto.Equal(after.UpdateTime, before.UpdateTime) {
		t.Errorf("%v became %v, at revision %d", before, after, f.revision())
	}
	_, err := f.power("n", musterv1.Power_STATE_UNSPECIFIED)
	refused(t, err, refusal.Invalid, "ON, OFF or UNKNOWN")
}
