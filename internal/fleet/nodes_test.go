package fleet

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
	"github.com/muster-ccm/muster/store/bolt"
)

func (f *fixture) reportAs(caller auth.Caller, text string) (*musterv1.ReportNodesResponse, error) {
	return f.nodes.Report(ctx, caller, parse(f.t, new(musterv1.ReportNodesRequest), text))
}

// report is a shim's request. Its Nodes have the hash 0 unless they say otherwise, and so the digests agree.
func (f *fixture) report(text string) *musterv1.ReportNodesResponse {
	f.t.Helper()
	resp, err := f.reportAs(tester, text)
	must(f.t, err)
	return resp
}

// listsNodes checks what ListNodes gives, as CLUSTER/NODE=MACHINE, reading one Node at a time.
func (f *fixture) listsNodes(caller auth.Caller, filter, want string) {
	f.t.Helper()
	req := parse(f.t, new(musterv1.ListNodesRequest), filter)
	req.PageSize = 1
	var got []string
	for more := true; more; more = req.PageToken != "" {
		page, err := f.nodes.List(ctx, caller, req)
		must(f.t, err)
		for _, n := range page.Nodes {
			got = append(got, n.Cluster+"/"+n.Name+"="+n.InstanceName)
		}
		req.PageToken = page.NextPageToken
	}
	if strings.Join(got, " ") != want {
		f.t.Fatalf("%s gives the Nodes %q, want %q", filter, got, want)
	}
}

func (f *fixture) clusters(caller auth.Caller) *musterv1.ListClustersResponse {
	return &musterv1.ListClustersResponse{Clusters: nodes.NewView(f.ledger.Latest(), caller, f.now()).Clusters()}
}

var withoutTimes = protocmp.IgnoreFields(new(musterv1.Cluster), "last_seen_time", "problem")

func TestReportsShowEachMachinesNodeUntilTheClusterIsSilent(t *testing.T) {
	f := open(t, `{'name':'up','id':'1','cluster':'prod','maintenance':{}}`, `{'name':'down','id':'2','cluster':'prod'}`,
		`{'name':'spare','cluster':'prod'}`, `{'name':'new','cluster':'prod','state':'PENDING'}`, `{'name':'far','cluster':'edge'}`)
	before := f.ok(f.get("up"))
	f.report(`{'cluster':'prod','shimVersion':'v2','nodes':[
		{'name':'up','instanceId':'1','outcome':'MANAGED','ready':true}, {'name':'down','instanceId':'2','outcome':'MANAGED'},
		{'name':'stray','outcome':'WAITING'}, {'name':'vm','outcome':'EXCLUDED'}]}`)

	for status, want := range map[string]string{"ready": "up", "notReady": "down", "none": "new spare", "unknown": "far"} {
		f.lists("{'node':'"+status+"'}", want)
	}
	equal(t, f.clusters(tester), `{'clusters':[{'name':'edge','machines':1,'unknown':1,'silent':true},
		{'name':'prod','machines':3,'ready':1,'notReady':1,'withoutNode':1,'inMaintenance':1,'pending':1,
		 'nodesWithoutMachine':1,'nodesWaiting':1,'shimVersion':'v2'}]}`, withoutTimes)
	f.listsNodes(tester, "{}", "prod/down=down prod/stray= prod/up=up prod/vm=")
	f.listsNodes(tester, "{'withoutMachine':true}", "prod/stray=")
	f.listsNodes(tester, "{'outcome':['EXCLUDED','WAITING']}", "prod/stray= prod/vm=")
	f.listsNodes(tester, "{'instance':'up'}", "prod/up=up")
	if after := f.ok(f.get("up")); !proto.Equal(after, before) {
		t.Errorf("a report changed the record to %v", after)
	}

	revision := f.revision()
	f.report(`{'cluster':'prod','shimVersion':'v2','nodes':[{'name':'down','instanceId':'2','outcome':'MANAGED'}],'deleted':['never']}`)
	if f.revision() != revision {
		t.Error("a report without news was committed")
	}

	f.later = nodes.SilentAfter + time.Second
	f.lists("{'node':'unknown'}", "down far new spare up")
	f.listsNodes(tester, "{'outcome':['UNKNOWN'],'instance':'up'}", "prod/up=up")
	page, err := f.List(ctx, tester, &musterv1.ListInstancesRequest{Q: "up"})
	must(t, err)
	equal(t, page.Instances[0].Node, `{'cluster':'prod','name':'up','outcome':'UNKNOWN'}`,
		protocmp.IgnoreFields(new(musterv1.InstanceNode), "observe_time"))

	// A shim that has Nodes which the daemon lacks does not end the silence.
	f.report(`{'cluster':'prod','digest':'5'}`)
	f.lists("{'node':'none'}", "")
	f.report(`{'cluster':'prod','digest':'5','deleted':['up'],'nodes':[{'name':'x','outcome':'WAITING','hash':'5'}]}`)
	f.lists("{'node':'none'}", "new spare up")
}

func TestANodeThatMusterDoesNotServeStillCountsAsItsMachinesNode(t *testing.T) {
	const uuid = "4c4c4544-0037-3010-8058-b4c04f564433"
	for name, c := range map[string]struct{ record, node string }{
		"by name":              {"", "'name':'m'"},
		"by alias":             {"'aliases':['n'],", "'name':'n'"},
		"by the Node's domain": {"", "'name':'m.example.com'"},
		"by the record's":      {"'aliases':['n.example.com'],", "'name':'n'"},
		"by UUID":              {"'hardware':{'systemUuid':'" + uuid + "'},", "'name':'n','systemUuid':'44454C4C-3700-1030-8058-B4C04F564433'"},
		"by IP":                {"'addresses':[{'address':'2001:db8::1'}],", "'name':'n','nodeIps':['junk','2001:DB8:0::1']"},
		"by an IP as its name": {"'addresses':[{'address':'192.0.2.1'}],", "'name':'192.0.2.1'"},
		"by its providerID":    {"'providerId':'k3s://x',", "'name':'n','providerId':'k3s://x'"},
		"by muster's":          {"'id':'Id7',", "'name':'n','providerId':'muster://Id7'"},
		"despite another one":  {"", "'name':'m','providerId':'aws://i-1'"},
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t)
			f.report("{'cluster':'prod','nodes':[{'outcome':'FROZEN','ready':true," + c.node + "}]}")
			f.seed("{" + c.record + "'name':'m'}") // after the report, which the daemon must match anew
			f.seed("{'name':'other'}")
			f.lists("{'node':'ready'}", "m")
			f.lists("{'node':'none'}", "other")
			f.listsNodes(tester, "{'withoutMachine':true}", "")
		})
	}
}

func TestAClusterSpeaksOnlyForItself(t *testing.T) {
	f := open(t, `{'name':'ours','id':'1','cluster':'prod'}`, `{'name':'theirs','id':'2','cluster':'edge'}`, `{'name':'shared','id':'3'}`)
	prod := auth.Caller{Name: "shim", Cluster: "prod"}
	f.report(`{'cluster':'edge','nodes':[{'name':'shared','instanceId':'3','outcome':'MANAGED','ready':true}]}`)
	for _, text := range []string{`{'cluster':'edge'}`, `{'nodes':[{'name':'n','cluster':'edge','outcome':'WAITING'}]}`} {
		_, err := f.reportAs(prod, text)
		refused(t, err, refusal.Forbidden, "cluster")
	}
	_, err := f.reportAs(prod, `{'replaces':{},'deleted':['shared'],'nodes':[{'name':'theirs','instanceId':'2','outcome':'MANAGED','ready':true}]}`)
	must(t, err)
	f.lists("{'node':'none'}", "ours theirs")
	f.listsNodes(tester, "{}", "edge/shared=shared prod/theirs=")

	f.listsNodes(prod, "{}", "prod/theirs=")
	f.listsNodes(prod, "{'instance':'shared'}", "")
	equal(t, f.clusters(prod), `{'clusters':[{'machines':1,'unknown':1},
		{'name':'prod','machines':1,'withoutNode':1,'nodesWithoutMachine':1}]}`, withoutTimes)
}

func TestTwoClustersWithOneNameAreBothSilent(t *testing.T) {
	f := open(t, `{'name':'a'}`, `{'name':'b'}`)
	first := `{'clusterUid':'1','replaces':{},'nodes':[{'name':'a','outcome':'FOREIGN','ready':true}]}`
	second := `{'clusterUid':'2','replaces':{},'nodes':[{'name':'b','outcome':'FOREIGN','ready':true}]}`
	f.report(first)
	f.lists("{'node':'none'}", "b")
	if resp := f.report(second); !strings.Contains(resp.Problem, "name each one") {
		t.Errorf("the second shim was told %v", resp)
	}
	f.report(first)
	f.lists("{'node':'unknown'}", "a b")
	if c := f.clusters(tester).Clusters[0]; !c.Silent || !strings.Contains(c.Problem, "name each one") {
		t.Errorf("the cluster is %v", c)
	}

	// Once the first has gone, the name is the second's.
	f.later = 2 * time.Minute
	f.report(second)
	f.later = 4 * time.Minute
	f.report(second)
	f.lists("{'node':'ready'}", "b")
	f.lists("{'node':'none'}", "a")
}

// narrow is a store that takes as little in one commit as etcd does.
type narrow struct{ store.Store }

func (narrow) Limits() store.Limits { return store.Limits{Ops: 120, Bytes: 1 << 20} }

func openNarrow(t *testing.T) *fixture {
	st, err := bolt.Open(filepath.Join(t.TempDir(), "db"))
	must(t, err)
	f := openStore(t, narrow{st})
	t.Cleanup(f.close)
	return f
}

func waitingNodes(from, to int) string {
	var all []string
	for i := from; i < to; i++ {
		all = append(all, fmt.Sprintf("{'name':'n%05d','outcome':'WAITING'}", i))
	}
	return "'nodes':[" + strings.Join(all, ",") + "]"
}

func TestLargeReportsTakeSeveralCommitsAndReplaceOnlyTheirRange(t *testing.T) {
	f := openNarrow(t)
	f.report("{'cluster':'a-b'," + waitingNodes(0, 1) + "}")
	f.report("{'cluster':'a'," + waitingNodes(0, 500) + "}")
	f.report("{'cluster':'a','replaces':{'after':'n00000','through':'n00498'}," + waitingNodes(7, 8) + "}")
	f.listsNodes(tester, "{}", "a/n00000= a/n00007= a/n00499= a-b/n00000=")

	f.report("{'cluster':'a'," + waitingNodes(0, 500) + "}")
	forget := func(cluster string, validateOnly bool) error {
		_, err := f.nodes.ForgetCluster(ctx, tester, &musterv1.ForgetClusterRequest{Cluster: cluster, ValidateOnly: validateOnly})
		return err
	}
	refused(t, forget("a", false), refusal.WrongState, "still reports")
	refused(t, forget("typo", false), refusal.NotFound, "typo")
	f.later = time.Hour
	revision := f.revision()
	if err := forget("a", true); err != nil || f.revision() != revision {
		t.Errorf("validateOnly wrote something, or failed: %v", err)
	}
	must(t, forget("a", false))
	f.listsNodes(tester, "{}", "a-b/n00000=")
	equal(t, f.clusters(tester), `{'clusters':[{'name':'a-b','silent':true}]}`, withoutTimes)
}

func TestReportsAreBoundedInSizeAndRate(t *testing.T) {
	f := open(t)
	for text, words := range map[string]string{
		"{" + waitingNodes(0, 501) + "}":                     "limit of 500",
		"{'cluster':'a b'}":                                  "cluster",
		"{'deleted':['']}":                                   "deleted[0]",
		"{'nodes':[{'name':'A','outcome':'WAITING'}]}":       "nodes[0].name",
		"{'nodes':[{'name':'a'}]}":                           "nodes[0].outcome",
		"{'shimVersion':'" + strings.Repeat("v", 129) + "'}": "limit of 128",
		"{'nodes':[{'name':'a','outcome':'WAITING','message':'" + strings.Repeat("x", 1025) + "'}]}": "limit of 1024",
	} {
		_, err := f.reportAs(tester, text)
		refused(t, err, refusal.Invalid, words)
	}
	if f.revision() != 0 {
		t.Error("a refused report wrote something")
	}

	for i := 0; i < 20_000; i += 500 {
		f.report("{'cluster':'big'," + waitingNodes(i, i+500) + "}")
	}
	_, err := f.reportAs(tester, "{'cluster':'big',"+waitingNodes(20_000, 20_001)+"}")
	refused(t, err, refusal.WrongState, "at most 20000 Nodes")

	stopped := time.Now()
	f.nodes = nodes.NewService(f.ledger, func() time.Time { return stopped })
	for range 100 {
		f.report("{'cluster':'big'}")
	}
	_, err = f.reportAs(tester, "{'cluster':'big'}")
	refused(t, err, refusal.TooFrequent, "20 reports a second")
	f.report("{'cluster':'quiet'}")
}
