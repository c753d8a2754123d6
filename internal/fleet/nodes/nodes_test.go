package nodes_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// listsNodes checks what ListNodes gives, as CLUSTER/NODE=MACHINE, reading one Node at a time.
func listsNodes(f *fleettest.Fleet, caller auth.Caller, filter, want string) {
	f.T.Helper()
	req := fleettest.Parse(f.T, new(musterv1.ListNodesRequest), filter)
	req.PageSize = 1
	var got []string
	for more := true; more; more = req.PageToken != "" {
		page, err := f.Nodes.List(f.T.Context(), caller, req)
		fleettest.Must(f.T, err)
		for _, n := range page.Nodes {
			got = append(got, n.Cluster+"/"+n.Name+"="+n.InstanceName)
		}
		req.PageToken = page.NextPageToken
	}
	if strings.Join(got, " ") != want {
		f.T.Fatalf("%s gives the Nodes %q, want %q", filter, got, want)
	}
}

func clusters(f *fleettest.Fleet, caller auth.Caller) *musterv1.ListClustersResponse {
	return &musterv1.ListClustersResponse{Clusters: nodes.NewView(f.Ledger.Latest(), caller, f.Now()).Clusters()}
}

var withoutTimes = protocmp.IgnoreFields(new(musterv1.Cluster), "last_seen_time", "problem")

func TestReportsShowEachMachinesNodeUntilTheClusterIsSilent(t *testing.T) {
	f := fleettest.Open(t, `{'name':'up','id':'1','cluster':'prod','maintenance':{}}`, `{'name':'down','id':'2','cluster':'prod'}`,
		`{'name':'spare','cluster':'prod'}`, `{'name':'new','cluster':'prod','state':'PENDING'}`, `{'name':'far','cluster':'edge'}`)
	before := f.OK(f.Get("up"))
	f.Report(`{'cluster':'prod','shimVersion':'v2','nodes':[
		{'name':'up','instanceId':'1','outcome':'MANAGED','ready':true}, {'name':'down','instanceId':'2','outcome':'MANAGED'},
		{'name':'stray','outcome':'WAITING'}, {'name':'vm','outcome':'EXCLUDED'}]}`)

	for status, want := range map[string]string{"ready": "up", "notReady": "down", "none": "new spare", "unknown": "far"} {
		f.Lists("{'node':'"+status+"'}", want)
	}
	fleettest.Equal(t, clusters(f, fleettest.Tester), `{'clusters':[{'name':'edge','machines':1,'unknown':1,'silent':true},
		{'name':'prod','machines':3,'ready':1,'notReady':1,'withoutNode':1,'inMaintenance':1,'pending':1,
		 'nodesWithoutMachine':1,'nodesWaiting':1,'shimVersion':'v2'}]}`, withoutTimes)
	listsNodes(f, fleettest.Tester, "{}", "prod/down=down prod/stray= prod/up=up prod/vm=")
	listsNodes(f, fleettest.Tester, "{'withoutMachine':true}", "prod/stray=")
	listsNodes(f, fleettest.Tester, "{'outcome':['EXCLUDED','WAITING']}", "prod/stray= prod/vm=")
	listsNodes(f, fleettest.Tester, "{'instance':'up'}", "prod/up=up")
	if after := f.OK(f.Get("up")); !proto.Equal(after, before) {
		t.Errorf("a report changed the record to %v", after)
	}

	revision := f.Revision()
	f.Report(`{'cluster':'prod','shimVersion':'v2','nodes':[{'name':'down','instanceId':'2','outcome':'MANAGED'}],'deleted':['never']}`)
	if f.Revision() != revision {
		t.Error("a report without news was committed")
	}

	f.Later = nodes.SilentAfter + time.Second
	f.Lists("{'node':'unknown'}", "down far new spare up")
	listsNodes(f, fleettest.Tester, "{'outcome':['UNKNOWN'],'instance':'up'}", "prod/up=up")
	page, err := f.Search.List(t.Context(), fleettest.Tester, &musterv1.ListInstancesRequest{Q: "up"})
	fleettest.Must(t, err)
	fleettest.Equal(t, page.Instances[0].Node, `{'cluster':'prod','name':'up','outcome':'UNKNOWN'}`,
		protocmp.IgnoreFields(new(musterv1.InstanceNode), "observe_time"))

	// A shim that has Nodes which the daemon lacks does not end the silence.
	f.Report(`{'cluster':'prod','digest':'5'}`)
	f.Lists("{'node':'none'}", "")
	f.Report(`{'cluster':'prod','digest':'5','deleted':['up'],'nodes':[{'name':'x','outcome':'WAITING','hash':'5'}]}`)
	f.Lists("{'node':'none'}", "new spare up")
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
			f := fleettest.Open(t)
			f.Report("{'cluster':'prod','nodes':[{'outcome':'FROZEN','ready':true," + c.node + "}]}")
			f.Seed("{" + c.record + "'name':'m'}") // after the report, which the daemon must match anew
			f.Seed("{'name':'other'}")
			f.Lists("{'node':'ready'}", "m")
			f.Lists("{'node':'none'}", "other")
			listsNodes(f, fleettest.Tester, "{'withoutMachine':true}", "")
		})
	}
}

func TestAClusterSpeaksOnlyForItself(t *testing.T) {
	f := fleettest.Open(t, `{'name':'ours','id':'1','cluster':'prod'}`, `{'name':'theirs','id':'2','cluster':'edge'}`, `{'name':'shared','id':'3'}`)
	prod := auth.Caller{Name: "shim", Clusters: auth.Only("prod")}
	f.Report(`{'cluster':'edge','nodes':[{'name':'shared','instanceId':'3','outcome':'MANAGED','ready':true}]}`)
	for _, text := range []string{`{'cluster':'edge'}`, `{'nodes':[{'name':'n','cluster':'edge','outcome':'WAITING'}]}`} {
		_, err := f.ReportAs(prod, text)
		fleettest.Refused(t, err, refusal.Forbidden, "cluster")
	}
	_, err := f.ReportAs(prod, `{'replaces':{},'deleted':['shared'],'nodes':[{'name':'theirs','instanceId':'2','outcome':'MANAGED','ready':true}]}`)
	fleettest.Must(t, err)
	f.Lists("{'node':'none'}", "ours theirs")
	listsNodes(f, fleettest.Tester, "{}", "edge/shared=shared prod/theirs=")

	listsNodes(f, prod, "{}", "prod/theirs=")
	listsNodes(f, prod, "{'instance':'shared'}", "")
	fleettest.Equal(t, clusters(f, prod), `{'clusters':[{'machines':1,'unknown':1},
		{'name':'prod','machines':1,'withoutNode':1,'nodesWithoutMachine':1}]}`, withoutTimes)
}

func TestTwoClustersWithOneNameAreBothSilent(t *testing.T) {
	f := fleettest.Open(t, `{'name':'a'}`, `{'name':'b'}`)
	first := `{'clusterUid':'1','replaces':{},'nodes':[{'name':'a','outcome':'FOREIGN','ready':true}]}`
	second := `{'clusterUid':'2','replaces':{},'nodes':[{'name':'b','outcome':'FOREIGN','ready':true}]}`
	f.Report(first)
	f.Lists("{'node':'none'}", "b")
	if resp := f.Report(second); !strings.Contains(resp.Problem, "name each one") {
		t.Errorf("the second shim was told %v", resp)
	}
	f.Report(first)
	f.Lists("{'node':'unknown'}", "a b")
	if c := clusters(f, fleettest.Tester).Clusters[0]; !c.Silent || !strings.Contains(c.Problem, "name each one") {
		t.Errorf("the cluster is %v", c)
	}

	// Once the first has gone, the name is the second's.
	f.Later = 2 * time.Minute
	f.Report(second)
	f.Later = 4 * time.Minute
	f.Report(second)
	f.Lists("{'node':'ready'}", "b")
	f.Lists("{'node':'none'}", "a")
}

func waitingNodes(from, to int) string {
	var all []string
	for i := from; i < to; i++ {
		all = append(all, fmt.Sprintf("{'name':'n%05d','outcome':'WAITING'}", i))
	}
	return "'nodes':[" + strings.Join(all, ",") + "]"
}

func TestLargeReportsTakeSeveralCommitsAndReplaceOnlyTheirRange(t *testing.T) {
	f := fleettest.OpenNarrow(t)
	f.Report("{'cluster':'a-b'," + waitingNodes(0, 1) + "}")
	f.Report("{'cluster':'a'," + waitingNodes(0, 500) + "}")
	f.Report("{'cluster':'a','replaces':{'after':'n00000','through':'n00498'}," + waitingNodes(7, 8) + "}")
	listsNodes(f, fleettest.Tester, "{}", "a/n00000= a/n00007= a/n00499= a-b/n00000=")

	f.Report("{'cluster':'a'," + waitingNodes(0, 500) + "}")
	forget := func(cluster string, validateOnly bool) error {
		_, err := f.Nodes.ForgetCluster(t.Context(), fleettest.Tester, &musterv1.ForgetClusterRequest{Cluster: cluster, ValidateOnly: validateOnly})
		return err
	}
	fleettest.Refused(t, forget("a", false), refusal.WrongState, "still reports")
	fleettest.Refused(t, forget("typo", false), refusal.NotFound, "typo")
	f.Later = time.Hour
	revision := f.Revision()
	if err := forget("a", true); err != nil || f.Revision() != revision {
		t.Errorf("validateOnly wrote something, or failed: %v", err)
	}
	fleettest.Must(t, forget("a", false))
	listsNodes(f, fleettest.Tester, "{}", "a-b/n00000=")
	fleettest.Equal(t, clusters(f, fleettest.Tester), `{'clusters':[{'name':'a-b','silent':true}]}`, withoutTimes)
}

func TestReportsAreBoundedInSizeAndRate(t *testing.T) {
	f := fleettest.Open(t)
	for text, words := range map[string]string{
		"{" + waitingNodes(0, 501) + "}":                     "limit of 500",
		"{'cluster':'a b'}":                                  "cluster",
		"{'deleted':['']}":                                   "deleted[0]",
		"{'nodes':[{'name':'A','outcome':'WAITING'}]}":       "nodes[0].name",
		"{'nodes':[{'name':'a'}]}":                           "nodes[0].outcome",
		"{'shimVersion':'" + strings.Repeat("v", 129) + "'}": "limit of 128",
		"{'nodes':[{'name':'a','outcome':'WAITING','message':'" + strings.Repeat("x", 1025) + "'}]}": "limit of 1024",
	} {
		_, err := f.ReportAs(fleettest.Tester, text)
		fleettest.Refused(t, err, refusal.Invalid, words)
	}
	if f.Revision() != 0 {
		t.Error("a refused report wrote something")
	}

	for i := 0; i < 20_000; i += 500 {
		f.Report("{'cluster':'big'," + waitingNodes(i, i+500) + "}")
	}
	_, err := f.ReportAs(fleettest.Tester, "{'cluster':'big',"+waitingNodes(20_000, 20_001)+"}")
	fleettest.Refused(t, err, refusal.WrongState, "at most 20000 Nodes")

	stopped := time.Now()
	f.Nodes = nodes.NewService(f.Ledger, func() time.Time { return stopped })
	for range 100 {
		f.Report("{'cluster':'big'}")
	}
	_, err = f.ReportAs(fleettest.Tester, "{'cluster':'big'}")
	fleettest.Refused(t, err, refusal.TooFrequent, "20 reports a second")
	f.Report("{'cluster':'quiet'}")
}

// After a few machines, a view matches all Nodes without an id at once.
func TestAViewFindsTheSameNodesHoweverOftenItIsAsked(t *testing.T) {
	f := fleettest.Open(t, `{'name':'named','cluster':'prod'}`, `{'name':'spare','cluster':'prod'}`)
	f.Report(`{'cluster':'prod','nodes':[{'name':'named','outcome':'FROZEN'}, {'name':'stray','outcome':'WAITING'}]}`)
	view := nodes.NewView(f.Ledger.Latest(), fleettest.Tester, f.Now())
	for round := range 5 {
		for name, want := range map[string]int{"named": 1, "spare": 0} {
			if got := view.NodesOf(f.OK(f.Get(name))); len(got) != want {
				t.Errorf("in round %d, %s has the Nodes %v", round, name, got)
			}
		}
	}
}
