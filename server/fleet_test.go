package server

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func TestAChangesIDAndReasonTravelAsHeaders(t *testing.T) {
	d := startSecure(t)
	d.expect(`POST /v1/instances {'name':'n1','zone':'a'}`, 200, "")
	d.expect(`POST /v1/instances {'name':'n2'}`, 200, "")
	d.expect(`PATCH /v1/instances/n1 {'zone':'b'}`, 200, "", "Muster-Change-Id: job-7", "Muster-Reason: L%C3%BCfter")
	d.expect(`PATCH /v1/instances/n2 {'maintenance':{}}`, 200, `"actor":"admin"`, "Muster-Change-Id: job-7")
	d.expect("GET /v1/changes?since=1h", 200, `"reason":"Lüfter","summary":"updated 2 machines (maintenance, zone)"`)
	d.expect("GET /v1/changes?machine=n2&until=2999-01-01", 200, `"summary":"updated n2 (maintenance)"`)
	d.expect("GET /v1/instances/n1/history", 200, `"changeId":"job-7"`)

	d.expect(`PATCH /v1/instances/n1 {'zone':'c'}`, 400, "Muster-Change-Id", "Muster-Change-Id: a b")
	d.expect(`PATCH /v1/instances/n1 {'zone':'c'}`, 400, "secret", "Muster-Reason: "+d.secret)
	d.expect(`PATCH /v1/instances/n1 {'zone':'c'}`, 400, "limit of 256", "Muster-Reason: "+strings.Repeat("x", 257))
	d.with(`'role':'editor'`).expect(`PATCH /v1/instances/n1 {'zone':'c'}`, 409, "another caller", "Muster-Change-Id: job-7")

	resp := d.send("POST /v1/changes/job-7:undo")
	resp.Body.Close()
	d.expect("GET /v1/changes/"+resp.Header.Get("Muster-Change-Id"), 200, `"reason":"undo job-7"`)
	d.expect("GET /v1/instances?zone=a", 200, `"name":"n1"`)
	d.expect("GET /v1/instances?maintenance=false", 200, `"totalSize":2`)
}

func TestAReportShowsInRecordsAndMetricsButNotInBackups(t *testing.T) {
	d := startSecure(t)
	d.expect(`POST /v1/instances {'name':'n1','id':'1'}`, 200, "")
	d.expect(`POST /v1/instances {'name':'n2'}`, 200, "")
	shim := d.with(`'role':'ccm','cluster':'prod'`)
	shim.expect(`POST /v1/nodes:report {'nodes':[{'name':'node-one','instanceId':'1','outcome':'MANAGED','ready':true}]}`, 200, "")

	const node = `"node":{"cluster":"prod","name":"node-one","ready":true,"outcome":"MANAGED"`
	record := d.expect("GET /v1/instances/n1", 200, node)
	d.expect("PUT /v1/instances/n1 "+record, 200, node)
	d.expect("GET /v1/nodes?cluster=prod&outcome=managed", 200, `"instanceName":"n1"`)
	metrics := d.as("").expect("GET /metrics", 200, `muster_machines{maintenance="false",node="none"} 1`)
	if strings.Contains(metrics, "prod") || strings.Contains(metrics, "node-one") {
		t.Error("the metrics name a cluster or a Node")
	}

	stream, err := musterv1.NewBackupServiceClient(d.conn).StreamBackup(t.Context(), new(musterv1.StreamBackupRequest))
	must(t, err)
	var file []byte
	for part, err := stream.Recv(); !errors.Is(err, io.EOF); part, err = stream.Recv() {
		must(t, err)
		file = append(file, part.Data...)
	}
	if !bytes.Contains(file, []byte("created")) || bytes.Contains(file, []byte("node-one")) {
		t.Error("the backup lacks the change log, or has the report")
	}
}

func TestSourcesShowTheLastSuccessfulImport(t *testing.T) {
	d := startSecure(t)
	const rows = `'instances':[{'name':'n1','zone':'a','labels':{'gpu':'yes'}}]`
	d.expect("POST /v1/instances:import?validateOnly=true {'source':'dry',"+rows+"}", 200, "")
	d.expect("POST /v1/instances:import {'source':'bad','instances':[{'name':'a b'}]}", 400, "")
	d.expect("GET /v1/sources", 200, `{"sources":[]}`)

	d.with(`'name':'ci','role':'editor','cluster':'prod'`).expect("POST /v1/instances:import {'source':'sheet',"+rows+"}", 200, "")
	d.expect("GET /v1/sources", 200, `{"name":"sheet","machines":1,"lastImportTime":"2`)
	d.expect("GET /v1/sources", 200, `"actor":"ci","fields":[`)
	d.expect("GET /v1/sources", 200, `"labels.gpu","name","source","zone"]`)
	d.with(`'role':'viewer','cluster':'edge'`).expect("GET /v1/sources", 200, `{"sources":[]}`)
}
