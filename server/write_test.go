package server

import (
	"strings"
	"testing"
)

const fullRecord = `{'zone':'z','rack':'r','labels':{'a':'1','b':'2'},'variables':{'v':'1'},'taints':[{'key':'t','effect':'NoSchedule'}],
	'addresses':[{'address':'192.0.2.1'},{'type':'ExternalIP','address':'198.51.100.1'}],
	'hardware':{'serial':'S','macs':['02005e000001']},'bmc':{'url':'ipmi://192.0.2.200','credentials':'lab'}}`

// expectRecord checks that a record has each text, and lacks those that begin with "not ".
func (d *daemon) expectRecord(name string, texts ...string) {
	d.t.Helper()
	body := strings.NewReplacer(" ", "", `"`, "'").Replace(d.expect("GET /v1/instances/"+name, 200, ""))
	body, _, _ = strings.Cut(body, "'sourceFields'")
	for _, text := range texts {
		if wanted, lacks := strings.CutPrefix(text, "not "); strings.Contains(body, wanted) == lacks {
			d.t.Errorf("want %s in %s", text, body)
		}
	}
}

func TestEveryWriteKeepsWhatItLeavesOut(t *testing.T) {
	const given = `{'name':'n','addresses':[{'address':'192.0.2.2'}],'hardware':{'systemUuid':'4c4c4544003730108058b4c04f564433'},
		'labels':{'a':'new'},'taints':[{'key':'u','effect':'NoSchedule'}],'bmc':{'url':'ipmi://192.0.2.201'}}`
	for _, request := range []string{
		"PUT /v1/instances/n " + given, "PATCH /v1/instances/n " + given,
		editRequest + "{'refs':['n'],'set':" + given + "}", importRequest + " {'instances':[" + given + "]}",
	} {
		d := startDev(t, openStore(t))
		d.expectOK("PUT /v1/instances/n "+fullRecord, request)
		d.expectRecord("n", "'zone':'z','rack':'r'", "'a':'new','b':'2'", "'v':'1'", "'key':'t'", "'key':'u'", "'192.0.2.2'", "not '192.0.2.1'",
			"198.51.100.1", "4c4c4544-", "'serial':'S','macs':['02:00", "192.0.2.201','credentials':'lab'")
	}
}

func TestNullClearsAndAMaskReplaces(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK("PUT /v1/instances/n "+fullRecord,
		"PATCH /v1/instances/n {'zone':null,'labels':{'a':null,'c':''},'variables':{},'taints':[],'hardware':{'serial':null}}")
	d.expectRecord("n", "'zone':'','rack':'r'", "'labels':{'b':'2','c':''}", "'v':'1'", "'taints':[]", "'serial':'','macs':['02")
	d.expectOK(editRequest+"{'refs':['n'],'set':{'labels':{'b':null},'bmc':null}}",
		"PATCH /v1/instances/n?updateMask=addresses {'addresses':[{'address':'192.0.2.3'}],'rack':null}")
	d.expect("PATCH /v1/instances/n {'labels':{'*':null}}", 400, "labels")
	d.expectRecord("n", "'labels':{'c':''}", "'bmc':null", "192.0.2.3", "not 198.51.100.1", "'rack':'r'")
}

func TestClearingAReasonStartsNoMaintenance(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK("POST /v1/instances {'name':'n'}")
	d.expect("PUT /v1/instances/n {'maintenance':{'reason':null}}", 200, "'maintenance':null")
	for _, query := range []string{"", "?updateMask=maintenance.reason"} {
		request := "PATCH /v1/instances/n" + query + " {'maintenance':{'reason':null}}"
		d.expect(request, 200, "'maintenance':null")
		d.expectOK("PATCH /v1/instances/n {'maintenance':{'reason':'disk'}}")
		d.expect(request, 200, "'maintenance':{'reason':''")
		d.expect("PATCH /v1/instances/n {'maintenance':null}", 200, "'maintenance':null")
	}
}

func TestAStaleEtagIsRefusedHoweverItIsSent(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK("POST /v1/instances {'name':'n'}", "PUT /v1/bootProfiles/p {'userData':'a'}")
	for path, field := range map[string]string{"/v1/instances/n": "'zone':'z'", "/v1/bootProfiles/p": "'userData':'b'"} {
		before := d.expect("GET "+path, 200, "")
		etag := member(t, before, "etag")
		for _, verb := range []string{"PUT ", "PATCH "} {
			d.expect(verb+path+" {"+field+",'etag':'old'}", 409, "has changed")
			d.expect(verb+path+"?etag=old {"+field+"}", 409, "has changed")
			d.expect(verb+path+"?etag="+etag+" {"+field+",'etag':'old'}", 409, "etag")
			d.expect(verb+path+" {"+field+"}", 409, "has changed", `If-Match: "old"`)
			d.expect(verb+path+"?etag="+etag+" {"+field+"}", 409, "stale", `If-Match: "old"`)
		}
		d.expect("DELETE "+path, 409, "has changed", `If-Match: W/"old"`)
		d.expect("GET "+path, 200, before)
		resp := d.send("GET " + path)
		resp.Body.Close()
		d.expect("PUT "+path+" {"+field+"}", 200, field, "If-Match: "+resp.Header.Get("ETag"))
	}
	d.expectUnchanged(func() {
		d.expect(editRequest+"{'refs':['n'],'retire':{}}", 409, "has changed", `If-Match: "old"`)
		d.expect(importRequest+" {'instances':[{'name':'n','rack':'r','etag':'old'}]}", 400, "has changed since this file was made")
		d.expect(importRequest+" {'instances':[{'name':'n','rack':'r'}]}", 400, "takes no etag", `If-Match: "old"`)
	})
}

func TestRevertingAFileRevertsOnlyWhatItGave(t *testing.T) {
	const v1, v2 = "'cluster':'prod'", "'cluster':'prod','maintenance':{'reason':'x'},'variables':{'disk':'/dev/sdb'},'labels':{'k':'v','taken':'v'}"
	for name, apply := range map[string]func(a string) []string{
		"import": func(a string) []string {
			return []string{importRequest + " {'source':'git','declarative':true,'instances':[{'name':'a'," + a + "},{'name':'b'}]}"}
		},
		"PUT": func(a string) []string {
			return []string{"PUT /v1/instances/a {'source':'git'," + a + "}", "PUT /v1/instances/b {'source':'git'}"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := startDev(t, openStore(t))
			d.expectOK(apply(v1)...)
			d.expectOK("PATCH /v1/instances/b {'maintenance':{'reason':'theirs'}}")
			d.expectOK(apply(v2)...)
			d.expect("PATCH /v1/instances/a {'labels':{'taken':'mine','added':'mine'}}", 200, "the source git manages labels.taken of 1 machine")
			// A record that is read and sent back is not its source's word.
			d.expectOK("PUT /v1/instances/a " + d.expect("GET /v1/instances/a", 200, ""))
			d.expectOK(apply(v1)...)
			d.expectRecord("a", "'labels':{'added':'mine','taken':'mine'}", "'variables':{}", "'maintenance':null", "'cluster':'prod'")
			d.expectRecord("b", "'reason':'theirs'")

			d.expectOK("PATCH /v1/instances/a {'maintenance':{'reason':'mine'}}")
			d.expectOK(append(apply(v2), apply(v1)...)...)
			d.expectRecord("a", "'reason':'mine'")
		})
	}
}

func TestAnUndoGivesTheSourceItsValuesBack(t *testing.T) {
	file := func(labels string) string {
		return importRequest + " {'source':'git','declarative':true,'instances':[{'name':'a','labels':{" + labels + "}}]}"
	}
	d := startDev(t, openStore(t))
	d.expectOK(file("'a':'1','b':'1'"), "PATCH /v1/instances/a {'labels':{'mine':'1'}}")
	d.expectOK("POST /v1/changes/" + member(t, d.expect(file("'a':'2'"), 200, ""), "changeId") + ":undo")
	d.expectRecord("a", "'labels':{'a':'1','b':'1','mine':'1'}")
	d.expectOK(file(""))
	d.expectRecord("a", "'labels':{'mine':'1'}")
}

func TestASourceDoesNotEndAMaintenanceThatAPersonHasJoined(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK("PUT /v1/instances/a {'source':'git','maintenance':{}}", editRequest+"{'refs':['a'],'startMaintenance':{}}",
		"PUT /v1/instances/a {'source':'git'}")
	d.expectRecord("a", "not 'maintenance':null")
}

func TestASyncKeepsABondModeThatAPersonHasSet(t *testing.T) {
	sync := func(mode string) string {
		return importRequest + " {'source':'nb','follow':true,'rows':[{'instance':{'externalId':'1','name':'a','network':{'bondMode':'" + mode + "'}}}]}"
	}
	d := startDev(t, openStore(t))
	d.expectOK(sync("balance-rr"), sync("802.3ad"))
	d.expectRecord("a", "802.3ad")
	d.expectOK("PATCH /v1/instances/a {'network':{'bondMode':'active-backup'}}", sync("802.3ad"))
	d.expectRecord("a", "active-backup")
}

func TestABlankCellEndsOnlyOnesOwnMaintenance(t *testing.T) {
	d := startSecure(t)
	d.expectOK("POST /v1/instances {'name':'own','maintenance':{}}")
	d.with("'role':'editor'").expectOK("POST /v1/instances {'name':'theirs','maintenance':{}}")
	d.expectOK(importRequest + " {'replace':['maintenance'],'instances':[{'name':'own'},{'name':'theirs'}]}")
	d.expectRecord("own", "'maintenance':null")
	d.expectRecord("theirs", "not 'maintenance':null")
}
