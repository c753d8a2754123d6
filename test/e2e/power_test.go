package e2e

import (
	"crypto/tls"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
)

const (
	outOfService = v1.TaintNodeOutOfService
	machineUUID  = "4c4c4544-0037-3010-8058-b4c04f564433"
)

func tainted(key string) func(*v1.Node) bool {
	return func(n *v1.Node) bool { return rig.HasTaint(n, key) }
}

func (w *world) giveBMCCredentials() {
	w.Helper()
	w.writeFile("bmc.yaml", fmt.Sprintf("lab: {username: %s, password: %s, hosts: [127.0.0.1], insecureSkipVerify: true}", bmcsim.Username, bmcsim.Password))
	w.daemon.Args = []string{"--bmc-credentials=bmc.yaml"}
	w.restartOn(w.daemon.DataDir)
}

func (w *world) setBMC(name, url string) {
	w.run("set", name, "--bmc", url, "--bmc-credentials", "lab")
}

func TestPowerFromTheCLI(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.giveBMCCredentials()
	// muster power answers from a reading of the last two seconds, if there is one.
	shows := func(name, pattern string) {
		t.Helper()
		w.await(func() error {
			got, err := w.muster("", "power", name)
			must(t, err)
			return unless(regexp.MustCompile(pattern).MatchString(got), "%s has no %s", got, pattern)
		})
	}
	bmc := bmcsim.NewRedfish(t, new(tls.Config))
	bmc.SetSystem("On", "44454C4C-3700-1030-8058-B4C04F564433") // the other byte order

	w.run("add", "n1", "--uuid", machineUUID, "--bmc", "redfish://"+bmc.Address())
	w.run("power", "n1", "--report", "off")
	if shows("n1", `(?s)Off +Reported.*n1 has no BMC credentials`); bmc.Requests.Load() > 0 {
		t.Error("a record without credentials was probed")
	}
	w.setBMC("n1", "redfish://"+bmc.Address())
	before := w.run("get", "n1", "-o", "yaml")
	shows("n1", `On +BMC`)
	for asked := bmc.Requests.Load(); bmc.Requests.Load() == asked; {
		shows("n1", `On +BMC`)
	}
	if history := w.run("history", "n1"); strings.Count(history, " bmc ") != 1 {
		t.Errorf("one change of state made the history:\n%s", history)
	}
	if etag := regexp.MustCompile(`etag: .*`).FindString(before); !strings.Contains(w.run("get", "n1", "-o", "yaml"), etag) {
		t.Error("a reading moved the etag")
	}

	bmc.SetSystem("Off", "00112233-4455-6677-8899-aabbccddeeff")
	shows("n1", `(?s)Unknown.*wrong BMC.*00112233`)
	bmc.SetSystem("Off", "00000000-0000-0000-0000-000000000000")
	shows("n1", `Off +BMC`)
	bmc.Close()
	shows("n1", `(?s)Unknown.*connection refused`)
	w.run("power", "n1", "--report", "off")
	shows("n1", `(?s)Off +Reported.*connection refused`)

	// IPMI's own byte order.
	w.setBMC("n1", "ipmi://"+bmcsim.NewIPMI(t, "3344564fc0b458801030370044454c4c").Address)
	shows("n1", `On +BMC`)

	w.run("backup", "backup")
	if leaks, _ := w.tryShell("grep -rl " + bmcsim.Password + " backup data-* *.log"); leaks != "" {
		t.Errorf("the password is in %s", leaks)
	}
}

func TestPowerOfAGPUServerThatTakesOnlySessions(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.giveBMCCredentials()
	const systems = "/redfish/v1/Systems"
	const baseboard, host = systems + "/HGX_Baseboard_0", systems + "/System_0"
	bmc := bmcsim.NewRedfish(t, new(tls.Config))
	bmc.SetAuth(bmcsim.Auth{NoBasic: true})
	bmc.Set(
		systems, `{"Members": [{"@odata.id": "`+baseboard+`"}], "Members@odata.nextLink": "`+systems+`?page=2"}`,
		systems+"?page=2", `{"Members": [{"@odata.id": "`+host+`"}]}`,
		baseboard, `{"PowerState": "Off", "UUID": "00000000-0000-0000-0000-000000000000"}`,
		host, `{"PowerState": "On", "UUID": "44454C4C-3700-1030-8058-B4C04F564433"}`) // the other byte order
	w.run("add", "gpu")
	w.setBMC("gpu", "redfish://"+bmc.Address())

	answer, err := w.daemon.REST(t.Context(), "POST", "/v1/instances/gpu:checkPower",
		`{"wait": true, "systemUuid": "`+machineUUID+`"}`)
	must(t, err)
	if !regexp.MustCompile(`(?s)UNKNOWN.*HGX_Baseboard_0.*System_0`).MatchString(answer) {
		t.Errorf("with only the Node's UUID, the answer is %s", answer)
	}
	w.run("set", "gpu", "--uuid", machineUUID)
	if shown := w.run("power", "gpu"); !regexp.MustCompile(`On +BMC`).MatchString(shown) {
		t.Errorf("with the record's UUID, muster power shows %s", shown)
	}
	if bmc.OpenSessions() != 0 || bmc.Refusals.Load() != 1 {
		t.Errorf("the BMC has %d open sessions, and refused %d passwords", bmc.OpenSessions(), bmc.Refusals.Load())
	}
}

func TestPowerOfAVirtualBMCImportedInMetal3sSpellings(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.giveBMCCredentials()
	w.writeFile("hosts.csv", fmt.Sprintf("name,bmc\nvm1,ipmi:%s\nvm2,libvirt://%s/?pool=lab\n",
		bmcsim.NewPyghmi(t, "on"), bmcsim.NewPyghmi(t, "off")))
	w.run("import", "hosts.csv")
	for name, want := range map[string]string{"vm1": `On +BMC`, "vm2": `Off +BMC`} {
		w.run("set", name, "--bmc-credentials", "lab")
		if shown := w.run("power", name); !regexp.MustCompile(want).MatchString(shown) {
			t.Errorf("muster power %s shows %s", name, shown)
		}
	}
}

// At the lifecycle controller's own period, with only the chart's rights, and beside 200 BMCs that hang.
func TestADeadMachinesPodIsReleased(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	w.giveBMCCredentials()
	w.shell(`
		muster token create --role ccm --cluster prod -o cloud-config > cloud-config.yaml
		kubectl -n kube-system create secret generic muster-cloud-config --from-file=cloud-config.yaml
		helm install muster deploy/chart -n kube-system --set config.outOfServiceTaint=true --set extraArgs.authorization-always-allow-paths='/healthz\,/metrics'
		kubectl create serviceaccount default`)
	w.startControl("kube-controller-manager", "--controllers=node-lifecycle-controller,taint-eviction-controller,pod-garbage-collector-controller",
		"--node-monitor-grace-period=1h") // the test says when a Node is not Ready
	s := w.startInstalledShim()

	bmc := bmcsim.NewIPMI(t, strings.Repeat("0", 32))
	w.serving("dead")
	w.setBMC("dead", "ipmi://"+bmc.Address)
	hanging := make([]*bmcsim.Redfish, 200)
	for i := range hanging {
		hanging[i] = bmcsim.NewRedfish(t, nil)
		hanging[i].Set("/redfish/v1/", bmcsim.Hang)
		w.register(`{"name": "n%d", "bmc": {"url": "redfish+http://%s", "credentials": "lab"}}`, i, hanging[i].Address())
		w.join(fmt.Sprint("n", i), nodeIP("192.0.2.1"))
	}
	w.awaitMetric(s, `muster_ccm_nodes{outcome="Managed"}`, 201)
	pods := w.cluster.CoreV1().Pods("default")
	_, err := pods.Create(t.Context(), &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "db-0"}, Spec: v1.PodSpec{NodeName: "dead", Containers: []v1.Container{{Name: "db", Image: "db"}}},
	}, metav1.CreateOptions{})
	must(t, err)
	wasAsked := func(b *bmcsim.Redfish) bool { return b.Requests.Load() > 0 }
	if metrics := w.rest("GET", "/metrics", ""); slices.ContainsFunc(hanging, wasAsked) || strings.Contains(metrics, "muster_bmc_probes_total{") {
		t.Error("a healthy fleet's BMCs were asked")
	}

	for i := range 200 {
		w.edit(fmt.Sprint("n", i), notReady)
	}
	w.await(func() error {
		i := slices.IndexFunc(hanging, func(b *bmcsim.Redfish) bool { return b.Hanging.Load() == 0 })
		return unless(i < 0, "the BMC of n%d has no request that hangs", i)
	})
	const passes = "cloud_node_lifecycle_controller_monitor_nodes_duration_seconds_count"
	bmc.SetPower(false)
	w.edit("dead", notReady)
	began, firstPass := time.Now(), w.metric(s, passes)
	if node := w.awaitNode("dead", "was shut down", tainted(shutdownTaint)); rig.HasTaint(node, outOfService) {
		t.Error("one reading took the Node out of service")
	}
	// A pass under way may have missed the Node. The next starts the probe, and the one after gets its reading.
	if took := w.metric(s, passes) - firstPass; took > 3 {
		t.Errorf("the shutdown taint took %v passes", took)
	}
	t.Log("shutdown taint after", time.Since(began))
	w.awaitNode("dead", "was taken out of service", tainted(outOfService))
	t.Log("out-of-service taint after", time.Since(began))
	w.await(func() error {
		_, err := pods.Get(t.Context(), "db-0", metav1.GetOptions{})
		return unless(apierrors.IsNotFound(err), "the pod is still there: %v", err)
	})
	t.Log("pod removed after", time.Since(began))
	if w.awaitEvent("n0", "PowerUnknown", "does not answer"); rig.HasTaint(w.node("n0"), shutdownTaint) {
		t.Error("a hanging BMC was taken for off")
	}

	bmc.SetPower(true)
	w.edit("dead", ready)
	w.awaitNode("dead", "lost its taints", func(n *v1.Node) bool { return len(n.Spec.Taints) == 0 })
	w.awaitEvent("dead", "BackInService")
	w.await(func() error {
		return unless(strings.Contains(w.run("get", "dead"), " On "), "the record still says off")
	})
	w.neverForbidden(s)
}

func TestOutOfServiceGuards(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.giveBMCCredentials()
	bmc := bmcsim.NewRedfish(t, nil)
	bmc.SetSystem("Off", machineUUID)
	dies := func(name string, edits ...func(*v1.Node)) {
		w.serving(name, edits...)
		w.setBMC(name, "redfish+http://"+bmc.Address())
		w.edit(name, notReady)
	}
	s := w.startShim("", "--leader-elect=false")
	dies("unasked")
	w.await(func() error { return unless(bmc.Requests.Load() >= 9, "the BMC was not asked three times") })
	if node := w.awaitNode("unasked", "was shut down", tainted(shutdownTaint)); rig.HasTaint(node, outOfService) {
		t.Error("a Node was taken out of service without outOfServiceTaint")
	}
	s.Kill()
	w.startShim("outOfServiceTaint: true\nnodeSelector: '!repair'\n", "--leader-elect=false")

	dies("mistyped", systemUUID("00112233-4455-6677-8899-aabbccddeeff"))
	w.serving("reported", notReady)
	w.run("power", "reported", "--report", "off")
	dies("theirs")
	w.edit("theirs", func(n *v1.Node) {
		n.Spec.Taints = []v1.Taint{{Key: outOfService, Value: "nodeshutdown", Effect: v1.TaintEffectNoExecute}}
	})
	w.serving("swapped", systemUUID("00112233-4455-6677-8899-aabbccddeeff"))
	w.run("set", "swapped", "--uuid", machineUUID, "--bmc", "redfish+http://"+bmc.Address(), "--bmc-credentials", "lab")
	w.edit("swapped", notReady)
	w.keepRenewingLease("alive", 0)
	w.serving("alive")
	w.setBMC("alive", "redfish+http://"+bmc.Address())
	w.edit("alive", notReady)

	// Once a Node that went down later is out of service, an earlier one has had its chance.
	dies("dead", systemUUID("00112233445566778899aabbccddeeff")) // a machine-id
	w.awaitEvent("dead", "OutOfService")
	if w.awaitEvent("mistyped", "PowerUnknown", "wrong BMC"); len(w.node("mistyped").Spec.Taints) > 0 {
		t.Error("another machine's BMC was believed")
	}
	if history := w.run("history", "mistyped"); strings.Contains(history, "Power") {
		t.Errorf("another machine's reading was stored:\n%s", history)
	}
	w.awaitEvent("swapped", "OutOfServiceHeld", "system UUID")
	w.awaitEvent("alive", "OutOfServiceHeld", "heartbeat")
	for _, name := range []string{"reported", "swapped", "alive"} {
		if node := w.awaitNode(name, "was shut down", tainted(shutdownTaint)); rig.HasTaint(node, outOfService) {
			t.Errorf("%s was taken out of service", name)
		}
	}

	w.daemon.Kill()
	w.edit("theirs", ready)
	w.edit("dead", label("repair", "true"), ready)
	w.edit("reported", label("repair", "true"), ready)
	w.awaitNode("reported", "lost the shutdown taint outside nodeSelector", func(n *v1.Node) bool { return len(n.Spec.Taints) == 0 })
	w.awaitNode("dead", "came back without the daemon, and outside nodeSelector", func(n *v1.Node) bool { return len(n.Spec.Taints) == 0 })
	if node := w.awaitNode("theirs", "lost the shutdown taint", func(n *v1.Node) bool { return !rig.HasTaint(n, shutdownTaint) }); !rig.HasTaint(node, outOfService) {
		t.Error("an administrator's taint was lifted")
	}
}

func TestAStoredReadingIsNotTrustedPastTheNodesUUID(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.giveBMCCredentials()
	bmc := bmcsim.NewRedfish(t, nil)
	bmc.SetSystem("Off", machineUUID)
	w.run("add", "m")
	w.setBMC("m", "redfish+http://"+bmc.Address())
	if shown := w.run("power", "m"); !strings.Contains(shown, "Off") || !strings.Contains(w.run("history", "m"), "Power") {
		t.Fatalf("the reading was not stored: %s", shown)
	}
	w.restartOn(w.daemon.DataDir) // as good as another replica
	answer, err := w.daemon.REST(t.Context(), "POST", "/v1/instances/m:checkPower", `{"systemUuid": "00112233-4455-6677-8899-aabbccddeeff"}`)
	if must(t, err); !strings.Contains(answer, `"UNKNOWN"`) {
		t.Errorf("the answer is %s", answer)
	}
}
