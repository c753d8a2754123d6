package server

import (
	"strings"
	"testing"
)

func TestEachCallReachesOnlyTheClustersOfTheGrantsThatAllowIt(t *testing.T) {
	d := startSecure(t)
	for _, cluster := range []string{"gpu", "edge", "lab", "foreign"} {
		d.expect(`POST /v1/instances {'name':'`+cluster+`-1','cluster':'`+cluster+`','zone':'`+cluster+`'}`, 200, "")
		d.expect(`PUT /v1/machinePools/`+cluster+` {'cluster':'`+cluster+`'}`, 200, "")
		d.expect(`POST /v1/nodes:report {'cluster':'`+cluster+`','nodes':[{'name':'`+cluster+`-1','outcome':'WAITING'}]}`, 200, "")
	}
	d.expect(`PUT /v1/bootProfiles/lab {'cluster':'lab','userData':'x'}`, 200, "")
	team := d.with(`'name':'team','grants':['Operator:gpu','provisioner:edge','viewer:lab']`)

	for _, c := range []struct {
		request string
		code    int
		text    string
	}{
		{`GET /v1/instances`, 200, `'totalSize':3`},
		{`GET /v1/instances?cluster=edge`, 200, `'totalSize':1`},
		{`GET /v1/instances?q=-1`, 200, `'totalSize':3`},
		{`GET /v1/instances/lab-1`, 200, ""},
		{`GET /v1/nodes`, 200, "lab-1"},
		{`GET /v1/machinePools`, 200, "lab"},
		{`GET /v1/changes`, 200, "edge-1"},
		{`GET /v1/clusters`, 200, "lab"},
		{`GET /v1/status`, 200, ""},
		{`GET /v1/discovery/prometheus`, 200, ""},
		{`POST /v1/nodes:resolve {'name':'gpu-1'}`, 400, "cluster: is required"},

		{`PATCH /v1/instances/gpu-1 {'pool':'gpu'}`, 200, ""},
		{`PATCH /v1/instances/edge-1 {'rack':'r1'}`, 200, ""},
		{`PATCH /v1/instances/edge-1 {'pool':'edge'}`, 403, "needs the role operator"},
		{`PATCH /v1/instances/gpu-1 {'cluster':'edge'}`, 403, "needs the role operator"},
		{`PATCH /v1/instances/edge-1 {'cluster':'lab'}`, 403, "keeps records in the cluster gpu or edge"},
		{`PATCH /v1/instances/lab-1 {'rack':'r1'}`, 404, "may do this only in the cluster gpu or edge"},
		{`POST /v1/instances {'name':'nowhere'}`, 403, "keeps records in the cluster gpu or edge"},
		{`POST /v1/instances:enroll {'name':'nowhere','hardware':{'serial':'CZ1234ABCD'}}`, 400, "cluster: is required"},
		{`POST /v1/machinePools/edge:pause {}`, 404, "only in the cluster gpu"},
		{`GET /v1/bootProfiles/lab`, 404, ""},
		{`POST /v1/tokens {'role':'boot'}`, 200, `'grants':['boot:edge']`},
		{`POST /v1/tokens {'grants':['boot:gpu']}`, 403, ""},
		{`POST /v1/tokens {'grants':['viewer:edge','editor:edge']}`, 403, ""},
	} {
		if reply := team.expect(c.request, c.code, c.text); strings.Contains(reply, "foreign") {
			t.Errorf("%s tells of another cluster: %s", c.request, reply)
		}
	}
}
