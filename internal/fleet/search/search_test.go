package search_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestASearchFindsAnIdentifierInAnySpelling(t *testing.T) {
	f := fleettest.Open(t,
		`{'name':'db1.example.com','aliases':['postgres'],'id':'Asset-77','providerId':'rke2://Old-Name',
		  'addresses':[{'address':'192.0.2.1'},{'address':'2001:db8::1'}],'bmc':{'url':'ipmi://198.51.100.9:623'},
		  'hardware':{'systemUuid':'4c4c4544-0037-3010-8058-b4c04f564433','serial':'470XVD3','macs':['00:00:5e:00:53:07']},
		  'notes':'Lüfter getauscht\nİstanbul, ticket OPS-1','externalId':'device/7','source':'netbox'}`,
		`{'name':'web','id':'i-00000000000db100','addresses':[{'address':'192.0.2.10'},{'address':'2001:db8::1:5'}],
		  'hardware':{'macs':['00:00:5e:00:53:db']}}`,
		`{'name':'old-postgres','state':'RETIRED'}`)
	const db, both = "db1.example.com", "db1.example.com web"
	for text, want := range map[string]string{
		"DB1.Example.com.": db, " postgres ": db, "asset-77": db, "old-name": db, "470xvd3": db, "device/7": db,
		"LÜFTER": db, "istanbul": db, "ops-1": db, "198.51.100.9": db,
		"192.0.2.1": db, "192.0.2.1/24": db, "::ffff:192.0.2.1": db, "192.0.2.": both, "92.0.2.1": "",
		"2001:DB8:0:0:0:0:0:1": db, "[2001:db8::1]": db,
		"00-00-5E-00-53-07": db, "0000.5e00.5307": db, "00005E005307": db, "0:0:5e:0:53:7": db, "53:07": db, "00-00-5E": both,
		"00 00 5E 00 53 07": db, "00.00.5e.00.53.07": db, "0.0.5e.0.53.7": db, "0000 5e00 5307": db, "00005e-005307": db,
		"00.00.5e": both, "00 53 07": db, "00.53.07": "", // the last one begins an IP
		"4C4C454400373010 8058B4C04F564433": db, "{44454c4c-3700-1030-8058-b4c04f564433}": db, "b4c04f564433": db,
		"muster://i-00000000000db100": "web", "0db100": "web",
		"db1":         db, // too short to be looked for in a generated id
		"compostgres": "", "nothing": "",
	} {
		f.Lists("{'q':'"+text+"'}", want)
	}
	f.Lists("{'q':'postgres','state':['RETIRED']}", "old-postgres")

	// Sharing memory with the search must not change how a record is spelled.
	got := f.OK(f.Get(db))
	if got.Id != "Asset-77" || got.Hardware.Serial != "470XVD3" || !strings.HasPrefix(got.Notes, "Lüfter") {
		t.Errorf("got %v", got)
	}
	f.OK(f.Patch(db, "{'notes':'fine'}"))
	f.Lists("{'q':'lüfter'}", "")
}

func TestAWholeIdentifierFindsItsRecordAndThoseThatMentionIt(t *testing.T) {
	f := fleettest.Open(t,
		`{'name':'holder','addresses':[{'address':'192.0.2.1'}],'hardware':{'serial':'SN4711','macs':['00:00:5e:00:53:07']}}`,
		`{'name':'longer','hardware':{'serial':'SN47110'}}`,
		`{'name':'noted','notes':'Replaces 192.0.2.1, SN4711, 00:00:5E:00:53:07'}`,
		`{'name':'sn4711'}`,
		`{'name':'gone','state':'RETIRED','hardware':{'serial':'SN47110-A'}}`,
		`{'name':'short','hardware':{'serial':'long'}}`)
	for text, want := range map[string]string{
		"192.0.2.1": "holder noted", "0000.5e00.5307": "holder noted", "sn4711": "holder noted sn4711",
		"sn471": "holder longer noted sn4711", "sn47110-a": "", "long": "longer short",
	} {
		f.Lists("{'q':'"+text+"'}", want)
	}
	f.OK(f.Patch("noted", "{'notes':'fine'}"))
	f.Lists("{'q':'192.0.2.1'}", "holder")
}

func TestFiltersCombineAndSayThatTheyWereApplied(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a','region':'eu','instanceType':'big','source':'s','maintenance':{}}`,
		`{'name':'b','region':'eu'}`, `{'name':'c','instanceType':'big'}`)
	f.OK(f.ReportPower("b", musterv1.Power_OFF))
	for filter, want := range map[string]string{
		"{'region':'eu'}": "a b", "{'instanceType':'big'}": "a c", "{'region':'eu','instanceType':'big'}": "a",
		"{'source':'s'}": "a", "{'maintenance':true}": "a", "{'maintenance':false}": "b c",
		"{'zone':'-','rack':'-','pool':'-','countedIn':'-'}": "a b c", "{'countedIn':'prod'}": "",
		"{'power':'OFF'}": "b", "{'power':'UNKNOWN'}": "a c", "{'node':'unknown'}": "a b c", "{'node':'not-ready'}": "",
	} {
		f.Lists(filter, want)
	}

	// A client acts only on the filters that are named here, so each field of the request must be.
	req := fleettest.Parse(t, new(musterv1.ListInstancesRequest), `{'cluster':'x','zone':'x','rack':'x','state':['ACTIVE'],'labelSelector':'x',
		'q':'x','region':'x','instanceType':'x','source':'x','power':'ON','maintenance':false,'node':'none','pool':'x',
		'withoutCluster':true,'poolState':'SPARE','parked':false,'countedIn':'x','install':'FAILED','installProblem':true,
		'installing':false}`)
	page, err := f.Search.List(t.Context(), fleettest.Tester, req)
	fleettest.Must(t, err)
	fields := req.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if name := fields.Get(i).JSONName(); !strings.HasPrefix(name, "page") && !slices.Contains(page.AppliedFilters, name) {
			t.Errorf("%s is not among %v", name, page.AppliedFilters)
		}
	}

	for filter, words := range map[string]string{
		"{'node':'redy'}": `did you mean "ready"`, "{'power':9}": "ON, OFF or UNKNOWN", "{'q':' '}": "blank",
		`{'q':'a\u0000b'}`: "control", "{'q':'" + strings.Repeat("x", 513) + "'}": "limit of 512",
	} {
		_, err := f.Search.List(t.Context(), fleettest.Tester, fleettest.Parse(t, new(musterv1.ListInstancesRequest), filter))
		fleettest.Refused(t, err, refusal.Invalid, words)
	}
}
