package server

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const editRequest = "POST /v1/instances:edit "

// numbered joins a text for each number from first to last. In the format, # stands for the number.
func numbered(first, last int, format string) string {
	var all []string
	for i := first; i <= last; i++ {
		all = append(all, strings.ReplaceAll(format, "#", fmt.Sprint(i)))
	}
	return strings.Join(all, ",")
}

// runNodes reports a Ready Node for each machine that a list's query finds.
func (d *daemon) runNodes(cluster string, filter *musterv1.ListInstancesRequest) {
	d.t.Helper()
	list, err := d.ListInstances(d.t.Context(), filter)
	must(d.t, err)
	report := &musterv1.ReportNodesRequest{Cluster: cluster}
	for _, in := range list.Instances {
		report.Nodes = append(report.Nodes, &musterv1.Node{
			Name: in.Name, InstanceId: in.Id, ProviderId: in.ProviderId, Ready: true, Outcome: musterv1.InstanceNode_MANAGED,
		})
	}
	_, err = musterv1.NewFleetServiceClient(d.conn).ReportNodes(d.t.Context(), report)
	must(d.t, err)
}

func (d *daemon) runCluster(cluster string) {
	d.runNodes(cluster, &musterv1.ListInstancesRequest{Cluster: cluster})
}

func (d *daemon) expectCount(query string, want int) {
	d.t.Helper()
	d.expect("GET /v1/instances?pageSize=1&"+query, 200, fmt.Sprintf("'totalSize':%d,", want))
}

// expectUnchanged checks that no record changes while a function runs.
func (d *daemon) expectUnchanged(during func()) {
	d.t.Helper()
	const all = "GET /v1/instances?state=active&state=pending&state=retired"
	before := d.expect(all, 200, "")
	during()
	if after := d.expect(all, 200, ""); after != before {
		d.t.Errorf("the records changed from\n%.2000s\nto\n%.2000s", before, after)
	}
}

func member(t *testing.T, body, key string) string {
	var object map[string]any
	must(t, json.Unmarshal([]byte(body), &object))
	return fmt.Sprint(object[key])
}

func TestPruningRetiresNoMachineThatRunsOrIsInMaintenance(t *testing.T) {
	core, edge := numbered(1, 450, "{'name':'c#','cluster':'core'}"), numbered(1, 50, "{'name':'e#','cluster':'edge','rack':'r#'}")
	d := startDev(t, openStore(t))
	d.expectOK(importRequest + " {'source':'s','instances':[" + core + "," + edge + ",{'name':'off','maintenance':{}},{'name':'gone'}]}")
	d.runCluster("edge")

	prune := importRequest + " {'source':'s','prune':true,'instances':[" + core + ",{'name':'new'}]"
	d.expect(prune+"}", 409, "50 of the 50 machines of the cluster edge") // a file that lacks so many may well be the wrong one
	d.expectCount("state=retired", 0)
	digest := member(t, d.expect(prune+",'validateOnly':true}", 200, ""), "digest")
	report := d.expect(prune+",'confirm':'"+digest+"'}", 200, "'refused':51")
	for _, words := range []string{"its Node e7 in the cluster", "because it is in maintenance"} {
		if !strings.Contains(report, words) {
			t.Errorf("the report lacks %q", words)
		}
	}
	d.expectCount("state=retired", 1)
	d.expect("GET /v1/instances/gone", 200, "RETIRED")
	d.expect("GET /v1/instances/new", 200, "ACTIVE")
	d.expect("GET /v1/sources", 200, "'invalid':51")
	d.expect(prune+",'force':true}", 200, "force overrides the guard")
	d.expectCount("state=retired", 52)
}

func TestTheBudgetOfPruningIsThatOfEachCluster(t *testing.T) {
	core := numbered(1, 450, "{'name':'c#','cluster':'core'}")
	d := startDev(t, openStore(t))
	d.expectOK(importRequest + " {'source':'s','instances':[" + core + "," + numbered(1, 8, "{'name':'e#','cluster':'edge'}") + "]}")
	d.expectUnchanged(func() {
		d.expect(importRequest+" {'source':'s','prune':true,'instances':["+core+"]}", 409, "8 of the 8 machines of the cluster edge, by pruning")
	})
}

func TestASyncRetiresNoRunningMachineThatItsSourceHides(t *testing.T) {
	const sync = importRequest + " {'source':'nb','follow':true,'skipInvalid':true,'rows':["
	d := startDev(t, openStore(t))
	d.expectOK(sync + numbered(1, 8, "{'instance':{'name':'n#','externalId':'d/#','cluster':'prod'}}") + "]}")
	d.runCluster("prod")
	d.expectUnchanged(func() {
		d.expect(sync+numbered(1, 4, "{'instance':{'externalId':'d/#'},'deleted':true,'intent':'RETIRE'}")+"]}", 200, "'refused':4")
	})
}

func TestASourceIsCountedOverADay(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK(importRequest + " {'source':'git','instances':[" + numbered(1, 20, "{'name':'n#','cluster':'prod','zone':'a'}") + "]}")
	d.runCluster("prod")
	rezone := func(first, last int, zone string) string {
		return importRequest + " {'source':'git','instances':[" + numbered(first, last, "{'name':'n#','zone':'"+zone+"'}") + "]}"
	}
	d.expectOK(rezone(1, 3, "b"), rezone(1, 3, "c"), rezone(4, 5, "b")) // a machine counts once
	d.expect(rezone(6, 6, "b"), 409, "the source git has disturbed 5 more within a day")
	refusal := d.expect("PUT /v1/instances/n6 {'source':'git','cluster':'prod','zone':'b'}", 409, "'needsConfirmation':true")
	d.expectOK("PATCH /v1/instances/n7 {'zone':'b'}") // a person has a budget of their own

	_, digest, _ := strings.Cut(member(t, refusal, "message"), "confirm: ")
	d.expect("PUT /v1/instances/n6?confirm="+digest+" {'source':'git','cluster':'prod','zone':'b'}", 200, "'zone':'b'")
}

func TestAnOldExportDoesNotTakeTheProviderIDsOfRunningNodes(t *testing.T) {
	export := numbered(1, 3, "{'name':'n#','id':'i#','providerId':'muster://i#','cluster':'prod'}")
	d := startDev(t, openStore(t))
	d.expectOK(importRequest+" {'instances':["+export+"]}", importRequest+" {'instances':["+numbered(1, 3, "{'name':'n#','providerId':'rke2://n#'}")+"]}")
	d.runCluster("prod")
	d.expectUnchanged(func() {
		d.expect(importRequest+" {'replace':['zone'],'instances':["+export+"]}", 400, "does not have the providerID")
		d.expect("PATCH /v1/instances/n1 {'providerId':null}", 409, "does not have the providerID")
	})
}

func TestNoWriteTakesARunningMachineFromItsCluster(t *testing.T) {
	const sync = importRequest + " {'source':'nb','follow':true,'rows':[{'instance':{'name':'n','externalId':'d/1'"
	d := startDev(t, openStore(t))
	d.expectOK(sync+",'cluster':'prod'}}]}", "POST /v1/instances {'name':'shared','rack':'r'}")
	d.runNodes("prod", new(musterv1.ListInstancesRequest))
	const words = "its Node n in the cluster 'prod' was Ready when last reported"
	d.expectUnchanged(func() {
		for _, request := range []string{
			"PATCH /v1/instances/n {'cluster':'b'}", "PATCH /v1/instances/n {'cluster':null}", "PATCH /v1/instances/n?updateMask=cluster {}",
			"PUT /v1/instances/n {'cluster':'b'}", "PUT /v1/instances/n {'source':'nb'}", "POST /v1/instances/n:move {'cluster':'b'}",
			editRequest + "{'refs':['n'],'set':{'cluster':'b'}}", editRequest + "{'refs':['n'],'set':{'cluster':null}}",
			editRequest + "{'filter':{'cluster':'prod'},'move':{'cluster':'b'}}",
		} {
			d.expect(request, 409, words)
		}
		d.expect(sync+"}}]}", 400, words)
		d.expect("PATCH /v1/instances/shared {'cluster':'b'}", 409, "was Ready")
	})
	d.expectOK("PATCH /v1/instances/shared {'cluster':'prod'}") // that is where its Node is
	d.expect("PATCH /v1/instances/n?force=true {'cluster':'b'}", 200, "force overrides the guard")
}

func TestDisturbingManyMachinesNeedsExactlyTheirPreview(t *testing.T) {
	const taint = editRequest + "{'filter':{'cluster':'prod'},'set':{'taints':[{'key':'x','value':'1','effect':'NoExecute'}]}"
	d := startSecure(t)
	// Machines without a cluster count where their Nodes are, and those without a Node are not disturbed.
	d.expectOK(importRequest + " {'instances':[" + numbered(1, 6, "{'name':'n#','cluster':'prod'}") + "," +
		numbered(1, 6, "{'name':'s#','rack':'shared'}") + "," + numbered(1, 100, "{'name':'idle#','rack':'idle'}") + "]}")
	d.runCluster("prod")
	d.runNodes("edge", &musterv1.ListInstancesRequest{Rack: "shared"})
	viewer := d.with("'role':'viewer'")
	var digest string
	d.expectUnchanged(func() {
		d.expect(taint+"}", 409, "6 of the 6 machines of the cluster prod, by a NoExecute taint")
		d.expect(editRequest+"{'filter':{'cluster':'prod'},'retire':{}}", 409, "by retiring")
		d.expect(editRequest+"{'filter':{'rack':'shared'},'startMaintenance':{}}", 409, "6 of the 6 machines of the cluster edge, by cordoning")
		digest = member(t, viewer.expect(taint+",'validateOnly':true}", 200, "a NoExecute taint evicts every pod"), "digest")
		viewer.expect(taint+",'confirm':'"+digest+"'}", 403, "has the role viewer")
	})
	d.expectOK(editRequest+"{'filter':{'rack':'idle'},'retire':{}}", "PATCH /v1/instances/n1 {'notes':'changed since'}")
	d.expectUnchanged(func() { d.expect(taint+",'confirm':'"+digest+"'}", 409, "preview it again") })

	digest = member(t, d.expect(taint+",'validateOnly':true}", 200, ""), "digest")
	d.expectOK("POST /v1/instances/n2:reportPower {'state':'ON'}")
	d.expect(taint+",'confirm':'"+digest+"'}", 200, "'machines':6")
	removal := d.expect(editRequest+"{'filter':{'cluster':'prod'},'set':{},'clear':['taints.x']}", 200, "'machines':6")
	undo := "POST /v1/changes/" + member(t, removal, "changeId") + ":undo"
	d.expectUnchanged(func() {
		d.expect(undo, 409, "by a NoExecute taint")
		d.expect(undo+"?validateOnly=true", 200, "a NoExecute taint evicts every pod")
	})
}

func TestPuttingAnotherAddressFirstDisturbs(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK("POST /v1/instances {'name':'n','cluster':'prod','addresses':[{'address':'192.0.2.1'},{'address':'2001:db8::1'}]}")
	d.runCluster("prod")
	for addresses, disturbs := range map[string]bool{
		"192.0.2.2 192.0.2.1 2001:db8::1":   true,
		"2001:db8::1 192.0.2.1":             true,
		"192.0.2.1 2001:db8::2 2001:db8::1": true,
		"192.0.2.1 192.0.2.2 2001:db8::1":   false,
	} {
		body := "{'addresses':[{'address':'" + strings.ReplaceAll(addresses, " ", "'},{'address':'") + "'}]}"
		answer := d.expect("PATCH /v1/instances/n?validateOnly=true&updateMask=addresses "+body, 200, "")
		if strings.Contains(answer, "a change of address") != disturbs {
			t.Errorf("%s: disturbs is not %t in %s", addresses, disturbs, answer)
		}
	}
}

func TestARetiredRecordThatStillHasANodeIsGuarded(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK(importRequest + " {'instances':[" + numbered(1, 6, "{'name':'n#','cluster':'prod','zone':'a'}") + "]}")
	d.runCluster("prod")
	d.expectOK(editRequest + "{'filter':{'cluster':'prod'},'retire':{},'force':true}")
	d.expect(editRequest+"{'filter':{'state':['RETIRED']},'set':{'zone':'b'}}", 409, "by a change of zone")
}

func TestARecordThatHasANodeIsNotPurged(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK("POST /v1/instances {'name':'n','id':'1','cluster':'prod'}", "DELETE /v1/instances/n",
		"POST /v1/nodes:report {'cluster':'prod','nodes':[{'name':'n','instanceId':'1','outcome':'RETIRED'}]}")
	d.expectUnchanged(func() {
		d.expect("POST /v1/instances/n:purge", 409, "delete that Node first")
		d.expect(editRequest+"{'refs':['n'],'purge':{}}", 409, "delete that Node first")
	})
	d.expectOK("POST /v1/instances/n:purge {'force':true}")
	d.expect("GET /v1/instances/n", 404, "")
}

func TestAnEnrolmentAddsOnlyHardwareToARecordThatHasANode(t *testing.T) {
	const own, other = "4c4c4544-0037-3010-8058-b4c04f564433", "4c4c4544-0042-3510-8054-b4c04f564499"
	enrol := func(name, hardware string) string {
		return "POST /v1/instances:enroll {'name':'" + name + "','addresses':[{'address':'192.0.2.9'}],'hardware':{" + hardware + "}}"
	}
	d := startSecure(t)
	d.expectOK("POST /v1/instances {'name':'n','id':'1','cluster':'prod'}",
		"POST /v1/nodes:report {'cluster':'prod','nodes':[{'name':'n','instanceId':'1','outcome':'MANAGED','ready':true,'systemUuid':'"+own+"'}]}")
	machine := d.with("'role':'enroll','cluster':'prod','zone':'z'")
	before := d.expect("GET /v1/instances/n", 200, "")
	machine.expect(enrol("n", "'systemUuid':'"+other+"'"), 200, "PENDING")
	machine.expect(enrol("n", "'serial':'S2'"), 200, "n has a Node, so an enrolment adds only hardware")
	d.expect("GET /v1/instances/n", 200, before)

	machine.expect(enrol("n", "'systemUuid':'"+own+"','serial':'S1'"), 200, "'id':'1'")
	d.expect("GET /v1/instances/n", 200, "'zone':'','rack':'','instanceType':'','addresses':[],'hardware':{'systemUuid':'"+own+"','serial':'S1'")
}

func TestAMovedUSBNICDoesNotTakeItsRecordAlong(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK("POST /v1/instances {'name':'n','addresses':[{'address':'192.0.2.1'}],'hardware':{'macs':['02005e000001']}}")
	before := d.expect("GET /v1/instances/n", 200, "")
	for i, facts := range []string{"'name':'other','addresses':[{'address':'192.0.2.2'}]", "'name':'third'", "'name':'ubuntu'"} {
		d.expect(fmt.Sprintf("POST /v1/instances:enroll {%s,'hardware':{'macs':['02005e000001','02005e00001%d']}}", facts, i), 200, "PENDING")
	}
	d.expect("GET /v1/instances/n", 200, before)
}

func TestASyncSkipsMachinesThatHaveEachOthersIDs(t *testing.T) {
	const sync = importRequest + " {'source':'nb','follow':true,'skipInvalid':true,'rows':["
	row := func(id, name, ip int) string {
		return fmt.Sprintf("{'instance':{'externalId':'d/%d','name':'n%d','cluster':'prod','addresses':[{'address':'192.0.2.%d'}]}}", id, name, ip)
	}
	d := startDev(t, openStore(t))
	d.expectOK(sync + row(1, 1, 1) + "," + row(2, 2, 2) + "]}")
	d.runCluster("prod")
	d.expectUnchanged(func() {
		d.expect(sync+row(1, 2, 2)+","+row(2, 1, 1)+"]}", 200, "its id is that of n1, but its name is that of n2")
		d.expect(sync+row(1, 3, 3)+","+row(2, 2, 2)+","+row(3, 1, 1)+"]}", 200, "its id is that of n1, but another row has that name")
	})
	d.expect(sync+row(1, 2, 1)+","+row(2, 1, 2)+"]}", 200, "'machines':2") // two machines have only swapped their names
}

func TestAnEditSaysWhatItLeaves(t *testing.T) {
	d := startSecure(t)
	d.expectOK(importRequest + " {'instances':[{'name':'a','rack':'r'},{'name':'b','rack':'r','cluster':'prod'}]}")
	confined := d.with("'role':'editor','cluster':'prod'")
	const rezone = editRequest + "{'filter':{'rack':'r'},'set':{'zone':'z'}}"
	first := confined.expect(rezone, 200, "'name':'a','outcome':'REFUSED','changes':[],'refusal':'a has no cluster")
	d.expectCount("zone=z", 1)
	confined.expect(rezone, 403, "a: a has no cluster")

	d.expectOK("PATCH /v1/instances/b {'zone':'later'}")
	d.expect("POST /v1/changes/"+member(t, first, "changeId")+":undo", 200, "'machines':0,'created':0,'running':0,'undoable':0,'refused':1")
}

func TestABadEditChangesNothing(t *testing.T) {
	d := startDev(t, openStore(t))
	d.expectOK("POST /v1/instances {'name':'a','rack':'r','maintenance':{'reason':'disk'}}", "POST /v1/instances {'name':'b','rack':'r','maintenance':{}}")
	d.expectUnchanged(func() {
		for _, c := range []struct {
			body  string
			code  int
			words string
		}{
			{"{'retire':{}}", 400, "refs: or filter is required"},
			{"{'refs':['a'],'filter':{'rack':'r'},'retire':{}}", 400, "not both"},
			{"{'filter':{},'retire':{}}", 400, "would select every machine"},
			{"{'filter':{},'approve':{}}", 400, "would select every machine"},
			{"{'filter':{'cluster':'','rack':'r'},'retire':{}}", 400, "filter.cluster: is empty"},
			{"{'filter':{'cluster':null,'rack':'r'},'retire':{}}", 400, "filter.cluster: is empty"},
			{"{'filter':{'labelSelector':' '},'retire':{}}", 400, "filter.labelSelector: is blank"},
			{"{'filter':{'rack':'r','pageSize':1},'retire':{}}", 400, "takes every machine"},
			{"{'filter':{'rack':'none'},'retire':{}}", 404, "no machine matches"},
			{"{'refs':['a','typo'],'retire':{}}", 404, "typo"},
			{"{'refs':['a']}", 400, "action: is required"},
			{"{'refs':['a'],'retire':{},'purge':{}}", 400, "already set"},
			{"{'refs':['a'],'set':{'zone':'a b'}}", 400, "zone: 'a b' is not valid"},
			{"{'refs':['a'],'set':{},'clear':['zome']}", 400, "'zome' is not a field"},
			{"{'refs':['a','b'],'set':{'name':'c'}}", 400, "exactly one machine"},
			{"{'refs':['a'],'retire':{},'etag':'old'}", 409, "has changed since"},
			{"{'filter':{'rack':'r'},'endMaintenance':{}}", 409, "for 2 different reasons"},
		} {
			d.expect(editRequest+c.body, c.code, c.words)
		}
	})
}
