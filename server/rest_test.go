package server

import (
	"bufio"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/server/internal/rpc"
)

func TestEveryRoute(t *testing.T) {
	d := startSecure(t)
	d.expect("GET /v1/instances", 200, `{'instances':[],'nextPageToken':'','totalSize':0,'appliedFilters':[]}`)
	d.expect(`POST /v1/instances {'id':'i-1','name':'N1','zone':'a','hardware':{'serial':'S'}}`, 200, `'providerId':'muster://i-1'`)
	record := d.expect("GET /v1/instances/n1", 200, `'state':'ACTIVE'`)

	resp := d.send("GET /v1/instances:watch?cluster=prod")
	defer resp.Body.Close()
	events := bufio.NewScanner(resp.Body)
	next := func(want string) {
		t.Helper()
		if !events.Scan() || !strings.Contains(events.Text(), want) {
			t.Fatalf("the watch sent %q (%v), want %s", events.Text(), events.Err(), want)
		}
	}
	next("CURRENT")
	next("SYNCED")

	for _, request := range []string{"PUT /v1/instances/n1 " + record, "PATCH /v1/instances/n1 " + record, "PATCH /v1/instances/n1 {}"} {
		d.expect(request, 200, "'impact':{'machines':0")
		d.expect("GET /v1/instances/n1", 200, record)
	}
	d.expect(`PUT /v1/instances/n2 {'zone':'b'}`, 200, `'name':'n2'`)
	next("ADDED")
	d.expect(`PATCH /v1/instances/i-1 {'zone':'','hardware':{'macs':['00005e005301']}}`, 200,
		`'zone':'','rack':'','instanceType':'','addresses':[],'hardware':{'systemUuid':'','serial':'S','macs':['00:00:5e:00:53:01'],'facts':null}`)
	next("MODIFIED")
	d.expect(`PATCH /v1/instances/n1?updateMask=rack,instanceType {'rack':'r','zone':'ignored'}`, 200, `'zone':'','rack':'r'`)
	d.expect("PATCH /v1/instances/n1 "+record, 409, "has changed since it was read")

	d.expect(`POST /v1/instances/n1:reportPower {'state':'off'}`, 200, `'power':{'state':'OFF','source':'REPORTED'`)
	d.expect(`POST /v1/nodes:resolve {'name':'n1.example.com'}`, 200, `'evidence':['SHORT_NAME']`)
	d.expect("GET /v1/instances?pageSize=1&zone=b", 200, `'totalSize':1`)
	d.expect("DELETE /v1/instances/n1", 200, `'state':'RETIRED'`)
	d.expect("PUT /v1/instances/n1 {}", 409, "is retired")
	d.expect("GET /v1/instances?state=retired&state=ACTIVE", 200, `'totalSize':2`)
	d.expect("POST /v1/instances/n1:reinstate", 200, `'state':'ACTIVE'`)
	d.expect("GET /v1/instances/n1/history?pageSize=1", 200, `'action':'REINSTATE'`)
	d.expect("DELETE /v1/instances/n1", 200, "")
	d.expect("POST /v1/instances/n1:purge", 200, `'id':'i-1'`)
	d.expect("GET /v1/instances/n1", 404, "no machine has the id or name")
}

func TestBadRequestsNameTheCureAndChangeNothing(t *testing.T) {
	d := startSecure(t)
	d.expect("POST /v1/instances \ufeff{'name':'n1'}", 200, "")
	d.expect(`POST /v1/instances {'name':'gone'}`, 200, "")
	d.expect("DELETE /v1/instances/gone", 200, "")
	before := d.ledger.Latest()

	for _, c := range []struct {
		request string
		code    int
		text    string
	}{
		{`POST /v1/instances {'name':`, 400, "body: is not JSON: line 1"},
		{`POST /v1/instances name=n2`, 400, "is not JSON"},
		{`POST /v1/instances {'name':'a'} {'name':'b'}`, 400, "is not JSON"},
		{`POST /v1/instances [{'name':'a'}]`, 400, "body: must be an object"},
		{"POST /v1/instances {'name':'\xe9'}", 400, "is not UTF-8"},
		{`POST /v1/instances {'name':'a','name':'b'}`, 400, "duplicate field"},
		{`POST /v1/instances`, 400, "name: is required"},
		{`POST /v1/instances {'name':'a','zome':'z'}`, 400, `'field':'zome','description':'is not a field; did you mean 'zone'?'`},
		{`POST /v1/instances {'name':'a','hardware':{'serial':123},'labels':[]}`, 400, `hardware.serial: must be a string; put it in double quotes\nlabels: must be an object`},
		{`POST /v1/instances {'name':'a','addresses':['192.0.2.1']}`, 400, "addresses[0]: must be an object in braces, with fields from type, address"},
		{`POST /v1/instances {'name':'a','addresses':[{'address':'192.0.2.300'}],'labels':{'a':'b c'}}`, 400, `'field':'addresses[0].address'`},
		{`POST /v1/instances {'name':'a','addresses':[{'address':'192.0.2.300'}],'labels':{'a':'b c'}}`, 400, `'field':'labels['a']'`},
		{`POST /v1/instances {'name':'N1'}`, 409, "name: n1 is already the name of n1"},
		{`POST /v1/instances {'name':'` + strings.Repeat("a", rpc.MaxRequestBytes) + `'}`, 413, "over the limit of 1 MiB"},
		{`PUT /v1/instances/n1`, 400, "send the record"},
		{`PATCH /v1/instances/n1 {'zome':'z'}`, 400, "zome: is not a field"},
		{`PATCH /v1/instances/n1?etag=stale {'zone':'z'}`, 409, "etag:"},
		{`POST /v1/instances/n1:reportPower {'state':'of'}`, 400, "use one of ON, OFF, UNKNOWN"},
		{`POST /v1/instances {'name':'a','createTime':'today'}`, 400, "createTime: 'today' is not a time"},

		{`GET /v1/instances?pageToken=nonsense`, 400, "pageToken: is not from this listing"},
		{`GET /v1/instances?pageSize=many`, 400, "use a whole number"},
		{`GET /v1/instances?pageSize=-1`, 400, "is negative"},
		{`GET /v1/instances?state=gone`, 400, "one of PENDING, ACTIVE, RETIRED"},
		{`GET /v1/instances?labelSelector=a%20b`, 400, "labelSelector:"},
		{`GET /v1/instances?zone=a&zone=b`, 400, "more than once"},
		{`GET /v1/instances?zone=a;rack=b`, 400, "query:"},
		{`GET /v1/instances?zone=%ff`, 400, "UTF-8"},
		{`GET /v1/instances/%ff`, 400, "UTF-8"},
		{`GET /v1/instances:watch?clustr=a`, 400, "did you mean 'cluster'"},
		{`GET /v1/instances/n1?ref=gone`, 400, "is not a parameter"},

		{`POST /v1/instances?validateOnyl=true {'name':'a'}`, 400, "did you mean 'validateOnly'"},
		{`POST /v1/instances?validateOnly {'name':'a'}`, 400, "true or false"},
		{`POST /v1/instances/gone:purge?dryRun=true`, 400, "dryRun: is not a parameter"},
		{`POST /v1/instances/gone:purge?validateOnly=true`, 200, ""},
		{`POST /v1/instances/gone:purge?validateOnly=false {'validateOnly':true}`, 400, "more than once"},
		{`DELETE /v1/instances/n1 {'validateOnly':true}`, 400, "use query parameters"},

		{`POST /v1/instances/n1 {'zone':'z'}`, 405, "there is no route POST"},
		{`DELETE /v1/instances/x/../n1`, 404, "there is no route"},
		{`GET /v2/instances`, 404, "/openapi.json lists them"},
	} {
		d.expect(c.request, c.code, c.text)
	}
	if d.ledger.Latest() != before {
		t.Error("something was written")
	}
}
