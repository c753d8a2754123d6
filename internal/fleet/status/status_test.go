package status_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/pool/stored"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func member(state musterv1.PoolStatus_State) *stored.Member {
	return &stored.Member{State: int32(state), SinceTime: timestamppb.Now()}
}

func lastImport(name string, age time.Duration, everySeconds, invalid int32) *musterv1.Source {
	return &musterv1.Source{Name: name, LastImportTime: timestamppb.New(time.Now().Add(-age)), EverySeconds: everySeconds, Invalid: invalid}
}

func (d *daemon) add(fields string, names ...string) {
	for _, name := range names {
		d.send(fmt.Sprintf("POST /v1/instances {'id':'%s','name':'%[1]s',%s}", name, fields))
	}
}

// healthyFleet has a Ready Node, and a pool whose members have none.
func healthyFleet(t *testing.T) *daemon {
	d := newDaemon(t)
	d.send(`PUT /v1/machinePools/gpu {'cluster':'prod'}`)
	d.add(`'cluster':'prod','source':'netbox'`, "up")
	d.add(`'cluster':'prod','pool':'gpu'`, "spare", "starting", "stopping")
	d.send(`POST /v1/nodes:report {'cluster':'prod','nodes':[{'name':'up','instanceId':'up','outcome':'MANAGED','ready':true}]}`)
	d.restartWith(map[string]proto.Message{
		"pool-members/spare": member(musterv1.PoolStatus_SPARE), "pool-members/starting": member(musterv1.PoolStatus_STARTING),
		"pool-members/stopping": member(musterv1.PoolStatus_STOPPING), sourceKey("given-up"): lastImport("given-up", 48*time.Hour, 60, 5),
	})
	return d
}

// troubledFleet has every kind of problem.
func troubledFleet(t *testing.T) *daemon {
	d := healthyFleet(t)
	d.send(`PUT /v1/machinePools/cpu {'cluster':'prod'}`, `POST /v1/machinePools/cpu:pause {}`, `PUT /v1/machinePools/far {'cluster':'edge'}`,
		`POST /v1/machinePools/far:pause {}`, `PUT /v1/addressPools/lan {'ranges':['192.0.2.1-192.0.2.2'],'clusters':['*']}`,
		`POST /v1/addresses:reserve {'ip':'192.0.2.1','cluster':'prod'}`, `POST /v1/addresses:reserve {'ip':'192.0.2.2','cluster':'edge'}`,
		`POST /v1/addressPools/lan:pause {}`)
	d.add(`'cluster':'prod'`, "down", "frozen", "gone", "missing-1", "missing-2")
	d.add(`'cluster':'prod','pool':'gpu'`, "failed")
	d.add(`'cluster':'prod','maintenance':{},'addresses':[{'address':'192.0.2.1'}]`, "repaired")
	d.add(`'cluster':'edge','source':'sheet','addresses':[{'address':'192.0.2.2'}]`, "far")
	d.add(`'zone':'a'`, "anywhere", "roaming")
	d.add(`'cluster':'prod','maintenance':{'drain':{}},'bmc':{'url':'redfish://127.0.0.1','credentials':'missing'}`, "draining")
	d.send(`DELETE /v1/instances/gone`)
	d.with(`'role':'enroll','cluster':'prod'`).send(`POST /v1/instances:enroll {'name':'new','hardware':{'serial':'CZ123456'}}`)
	d.send(`POST /v1/nodes:report {'cluster':'prod','nodes':[{'name':'down','instanceId':'down','outcome':'MANAGED'},
		{'name':'roaming','instanceId':'roaming','outcome':'MANAGED'}, {'name':'frozen','outcome':'FROZEN','ready':true},
		{'name':'draining','instanceId':'draining','outcome':'MANAGED','ready':true,'cordoned':true,'drain':{'pods':1,'blocked':true}},
		{'name':'gone','instanceId':'gone','outcome':'RETIRED'}, {'name':'stray','outcome':'WAITING'}]}`,
		`POST /v1/nodes:report {'nodes':[{'name':'nameless','outcome':'WAITING'}]}`)
	d.send(`PUT /v1/bootProfiles/slow {'ipxe':'#!ipxe\nboot'}`, `PUT /v1/bootProfiles/hasty {'ipxe':'#!ipxe\nboot','installTimeout':'0.000000001s'}`)
	d.add(`'cluster':'prod','bootProfile':'slow'`, "installing", "looping")
	d.add(`'cluster':'prod','bootProfile':'hasty'`, "late")
	d.add(`'cluster':'prod','bootProfile':'missing'`, "blocked")
	booting := d.with(`'role':'boot'`)
	for machine, times := range map[string]int{"installing": 1, "looping": 4, "late": 1, "blocked": 1} {
		booting.boot(machine, times)
	}
	d.restartWith(map[string]proto.Message{
		"pool-members/failed": member(musterv1.PoolStatus_FAILED), "pool-states/gpu": &stored.Pool{Failures: 3},
		sourceKey("netbox"): lastImport("netbox", time.Hour, 60, 0), sourceKey("sheet"): lastImport("sheet", 48*time.Hour, 0, 3),
	})
	for range 3 {
		d.send(`POST /v1/instances/draining:checkPower {}`)
	}
	for !strings.Contains(string(d.send("GET /metrics")), `"bmcsFailing"} 1`) { // they may repeat the counts of the start
		time.Sleep(10 * time.Millisecond)
	}
	return d
}

// expectList also checks that each filter lists exactly what its item counts.
func (d *daemon) expectList(want string) {
	d.Helper()
	got := "\n"
	for _, item := range d.attention() {
		got += fmt.Sprintf("%s %s [%s] %s\n", item.Severity, item.Kind, item.Cluster, item.Message)
		var answer map[string]json.RawMessage
		var listed []any
		d.must(json.Unmarshal(d.send("GET /v1/"+item.List+"?"+item.Filter), &answer))
		d.must(json.Unmarshal(answer[item.List], &listed))
		hasFilters := item.List == "instances" || item.List == "nodes" || item.List == "addresses"
		if hasFilters && len(listed) != int(item.Count) || len(listed) == 0 {
			d.Errorf("%s counts %d, but %s?%s lists %d", item.Kind, item.Count, item.List, item.Filter, len(listed))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		d.Errorf("the list (-want +got):\n%s", diff)
	}
}

func TestParkedMembersNeedNoAttention(t *testing.T) {
	healthyFleet(t).expectList("\n")
}

func TestEachItemLeadsToExactlyWhatItCounts(t *testing.T) {
	troubledFleet(t).expectList(`
ERROR clusterSilent [edge] the cluster edge is silent
ERROR addressConflicts [] 2 address conflicts in the pool lan
ERROR machinesNotReady [] 1 machine whose Node is not Ready
ERROR machinesNotReady [prod] 1 machine whose Node is not Ready
ERROR poolMembersFailed [prod] 1 machine that a pool failed to start or stop
ERROR machinePoolHalted [prod] the machine pool gpu has halted
ERROR installsFailed [prod] 1 machine whose installation has failed
ERROR nodesRetired [prod] 1 Node whose machine is retired
WARNING nodesFrozen [prod] 1 Node frozen
WARNING nodesWaiting [] 1 Node waiting to be initialised
WARNING nodesWaiting [prod] 1 Node waiting to be initialised
WARNING nodesWithoutMachine [] 1 Node without a machine
WARNING nodesWithoutMachine [prod] 1 Node without a machine
WARNING installsBlocked [prod] 1 machine whose installation cannot begin
WARNING installsStuck [prod] 1 machine whose installation is stuck
WARNING machinesWithoutNode [prod] 5 machines without a Node
WARNING machinesPending [prod] 1 machine waiting for approval
WARNING drainsBlocked [prod] 1 machine whose drain is blocked
WARNING bmcsFailing [prod] 1 machine whose BMC keeps failing
WARNING machinePoolPaused [prod] the machine pool cpu is paused
WARNING machinePoolPaused [edge] the machine pool far is paused
WARNING addressPoolNearlyFull [] the address pool lan is nearly full
WARNING addressPoolPaused [] the address pool lan is paused
WARNING sourceOverdue [] the source netbox is overdue
WARNING sourceRowsLeftOut [] 3 rows that the source sheet left out
INFO machinesInstalling [prod] 1 machine being installed
INFO machinesInMaintenance [prod] 2 machines in maintenance
INFO machinesUnknown [] 1 machine whose Node is unknown
INFO machinesUnknown [edge] 1 machine whose Node is unknown
`)
}

func TestAConfinedTokenSeesNoOtherCluster(t *testing.T) {
	d := troubledFleet(t).with(`'role':'viewer','cluster':'edge'`)
	d.expectList(`
ERROR clusterSilent [edge] the cluster edge is silent
ERROR addressConflicts [] 1 address conflict in the pool lan
WARNING machinePoolPaused [edge] the machine pool far is paused
WARNING addressPoolNearlyFull [] the address pool lan is nearly full
WARNING addressPoolPaused [] the address pool lan is paused
WARNING sourceRowsLeftOut [] 3 rows that the source sheet left out
INFO machinesUnknown [] 2 machines whose Node is unknown
INFO machinesUnknown [edge] 1 machine whose Node is unknown
`)
	if answer := string(d.send("GET /v1/status")); strings.Contains(answer, "prod") {
		t.Errorf("the answer names another cluster: %s", answer)
	}
}

func TestMachinesWithoutAClusterSayWhyTheyAreUnknown(t *testing.T) {
	d := newDaemon(t)
	d.add(`'zone':'a'`, "n1")
	if items := d.attention(); len(items) != 1 || !strings.Contains(items[0].Detail, "no shim has reported") {
		t.Errorf("got %v", items)
	}
}

func TestARecordSaysWhetherItHasANode(t *testing.T) {
	d := troubledFleet(t)
	for name, want := range map[string]string{"up": "ready", "down": "notReady", "spare": "none", "far": "unknown"} {
		for _, request := range []string{"GET /v1/instances/" + name, "GET /v1/instances?q=" + name} {
			if answer := string(d.send(request)); !regexp.MustCompile(`"nodeStatus": ?"` + want + `"`).MatchString(answer) {
				t.Errorf("%s: want %s in %s", request, want, answer)
			}
		}
	}
}

func TestTheMetricsHaveTheListsCountsAndNoNames(t *testing.T) {
	d := troubledFleet(t)
	want := map[string]int32{"rollFailed": 0, "rollPaused": 0, "tokensSuspended": 0} // tested with rolls and restores
	for _, item := range d.attention() {
		want[item.Kind] += item.Count
	}
	metrics, got := string(d.anonymous().send("GET /metrics")), map[string]int32{}
	for _, series := range regexp.MustCompile(`muster_attention{kind="(\w+)"} (\d+)`).FindAllStringSubmatch(metrics, -1) {
		var count int32
		_, err := fmt.Sscan(series[2], &count)
		d.must(err)
		got[series[1]] = count
	}
	// Every kind has a series, so this also fails for a kind that the fleet lacks.
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the counts (-list +metrics):\n%s", diff)
	}
	for _, series := range []string{`muster_installations{state="installing"} 2`, `muster_installations{state="failed"} 1`} {
		if !strings.Contains(metrics, series+"\n") {
			t.Errorf("the metrics lack %s", series)
		}
	}
	if name := regexp.MustCompile(`"(prod|edge|gpu|lan|down)"`).FindString(metrics); name != "" {
		t.Errorf("the metrics name %s", name)
	}
}

// expectAlerts gives promtool the daemon's metrics for 90 minutes. An alert is NAME, NAME/CLUSTER or NAME/CLUSTER/POOL.
func (d *daemon) expectAlerts(alerts ...string) {
	d.Helper()
	type object = map[string]any
	var series, firing []object
	for _, line := range regexp.MustCompile(`(?m)^(muster_(?:cluster_)?(?:attention|machines|source_overdue)\S+) (\S+)$`).FindAllSubmatch(d.send("GET /metrics"), -1) {
		series = append(series, object{"series": string(line[1]), "values": string(line[2]) + "x90"})
	}
	for _, alert := range alerts {
		labels := ""
		for i, value := range strings.Split(alert, "/") {
			if value != "" {
				labels += fmt.Sprintf("%s=%q,", []string{"alertname", "cluster", "pool"}[i], value)
			}
		}
		firing = append(firing, object{"labels": "{" + labels + "}", "value": 1})
	}
	rules, err := filepath.Abs("../../../deploy/chart/daemon-alerts.yaml")
	d.must(err)
	test, err := json.Marshal(object{"rule_files": []string{rules}, "tests": []object{{
		"interval": "1m", "input_series": series,
		"promql_expr_test": []object{{"expr": `count by (alertname, cluster, pool) (ALERTS{alertstate="firing"})`, "eval_time": "90m", "exp_samples": firing}},
	}}})
	d.must(err)
	path := filepath.Join(d.TempDir(), "test.yaml")
	d.must(os.WriteFile(path, test, 0o600))
	if output, err := exec.Command("promtool", "test", "rules", path).CombinedOutput(); err != nil {
		d.Errorf("promtool: %v\n%s", err, output)
	}
}

func TestTheAlertsFireForWhatIsOnTheList(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("promtool is missing; it comes with Prometheus")
	}
	healthyFleet(t).expectAlerts()
	d := troubledFleet(t)
	d.anonymous().expectAlerts("MusterMachinesWithoutNode", "MusterShimSilent", "MusterMachinesPending", "MusterPoolMembersFailed",
		"MusterPoolsPaused", "MusterAddressPoolNearlyFull", "MusterAddressConflicts", "MusterSourceRowsLeftOut", "MusterSourceOverdue",
		"MusterInstallationsFailing", "MusterNodesNotReady", "MusterDrainsBlocked", "MusterBMCsFailing")

	shared := []string{"MusterAddressPoolNearlyFull//lan", "MusterAddressConflicts//lan", "MusterSourceRowsLeftOut", "MusterSourceOverdue"}
	d.with(`'role':'viewer'`).expectAlerts(append(shared, "MusterMachinesWithoutNode/prod", "MusterShimSilent/edge",
		"MusterMachinesPending/prod", "MusterPoolMembersFailed/prod", "MusterPoolsPaused/prod/cpu", "MusterPoolsPaused/prod/gpu",
		"MusterPoolsPaused/edge/far", "MusterInstallationsFailing/prod", "MusterNodesNotReady/prod", "MusterNodesNotReady",
		"MusterDrainsBlocked/prod", "MusterBMCsFailing/prod")...)
	// The other clusters' alerts still fire, without their names.
	d.with(`'role':'viewer','cluster':'edge'`).expectAlerts(append(shared, "MusterMachinesWithoutNode", "MusterShimSilent/edge",
		"MusterMachinesPending", "MusterPoolMembersFailed", "MusterPoolsPaused", "MusterPoolsPaused/edge/far",
		"MusterInstallationsFailing", "MusterNodesNotReady", "MusterDrainsBlocked", "MusterBMCsFailing")...)
}

// sourceKey is that of a source whose token is not confined to a cluster.
func sourceKey(name string) string { return "sources/" + name + " " }
