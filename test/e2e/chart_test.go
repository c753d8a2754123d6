package e2e

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func bare(t testing.TB) *world { return &world{TB: t, rig: newRig(t)} }

func (w *world) render(values string, options ...string) (string, error) {
	w.Helper()
	w.writeFile("values.yaml", values)
	return w.tryShell("helm template muster deploy/chart -n kube-system -f values.yaml " + strings.Join(options, " "))
}

func (w *world) renderPod(values string) v1.PodSpec {
	w.Helper()
	text, err := w.render(values, "-s templates/deployment.yaml")
	must(w, err)
	var deployment appsv1.Deployment
	must(w, yaml.UnmarshalStrict([]byte(text), &deployment))
	return deployment.Spec.Template.Spec
}

func TestExtraArgsAreMergedAndSorted(t *testing.T) {
	t.Parallel()
	got := bare(t).renderPod(`
apiServer: {fallbacks: []}
extraArgs:
  v: 2
  --bind_address: "::"
  profiling: ""
  contention-profiling: false
  kube-api-burst: 1000000
  controllers: ["*", -service]
  feature-gates: {B: false, A: true}
  cluster-name: "a: \"b\"\n- --c # {{ d }}"
`).Containers[0].Args
	want := []string{
		"--bind-address=::", "--cloud-config=/etc/muster/cloud-config.yaml", "--cluster-name=a: \"b\"\n- --c # {{ d }}", "--contention-profiling=false",
		"--controllers=*,-service", "--feature-gates=A=true,B=false", "--kube-api-burst=1000000", "--leader-elect=true", "--secure-port=10268", "--v=2",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheChartRefusesWithTheCause(t *testing.T) {
	t.Parallel()
	w := bare(t)
	for values, want := range map[string]string{
		"extraArgs: {secure-port: 1}":                                                       "extraArgs.secure-port: the chart owns this flag; set port",
		"extraArgs: {--cloud_config: x}":                                                    "the chart owns this flag; set cloudConfigSecret",
		"extraArgs: {leader-elect-resource-name: x}":                                        "RBAC",
		"extraArgs: {v: 1, --v: 2}":                                                         "are one flag",
		"extraArgs: {cloud-config=x: y}":                                                    "cloud-config=x",
		"extraArgs: {leader-elect: false}":                                                  "replicas=1",
		"extraArgs: {bind-address: 192.0.2.1}":                                              "the probes go to 127.0.0.1",
		"extraArgs: {authorization-always-allow-paths: /metrics}":                           "need /healthz",
		"extraArgs: [--v=2]":                                                                "extraArgs",
		"image: {repository: 'example.com:5000/muster:1'}":                                  "image.repository: has a tag",
		"{port: 7440, daemon: {enabled: true, nodeName: a}}":                                "must all differ",
		"daemon: {enabled: true, nodeName: a, seedInventory: machines.csv}":                 "use --set-file",
		"daemon: {enabled: true, nodeName: a, etcd: {prefix: /a/}}":                         "no endpoints",
		"autoscaler: {enabled: true}":                                                       "autoscaler.image: is required",
		"{daemon: {enabled: true, nodeName: n1}, config: {loadBalancers: {enabled: true}}}": "needs config.cluster",
		"autoscaler: {enabled: true, image: a, external: {tlsSecret: b}}":                   "keep one",
		"autoscaler: {enabled: true, image: a, port: 10268}":                                "choose another",
		"autoscaler: {enabled: true, image: a, extraArgs: {leader-elect: false}}":           "only one may act",
		"{autoscaler: {external: {tlsSecret: b}}, config: {deletion: {enabled: false}}}":    "needs config.deletion.enabled",
		"backup: {claim: a}":                                                                "backup.secret: is required",
		"backup: {secret: a}":                                                               "backup.claim: is required",
		"backup: {claim: a, secret: b, keepDays: 0}":                                        "keepDays",
		"serviceMonitor: {enabled: true, withToken: true}":                                  "is for the chart's own daemon",
		"replica: 1":                      "replica",
		"config: {token: x}":              "token",
		"config: {deletion: {after: 15}}": "after",
		"daemon: {enabled: true}":         "give either nodeName",
		"daemon: {enabled: true, nodeName: a, etcd: {endpoints: [http://a:1]}}": "give either nodeName",
		"daemon: {nodeName: a}":                                        "set daemon.enabled=true",
		"daemon: {enabled: true, nodeName: a, hostPath: /var}":         "hostPath",
		"daemon: {enabled: true, nodeName: a, extraArgs: {dev: true}}": "daemon.extraArgs.dev: the chart owns this flag",
	} {
		// The error repeats the command, but not the values.
		if _, err := w.render(values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", values, err, want)
		}
	}
}

func TestAValueSetToNullIsLeftOut(t *testing.T) {
	t.Parallel()
	text, err := bare(t).render("image: {digest: null, tag: null}")
	if must(t, err); strings.Contains(text, "<nil>") || !strings.Contains(text, `"localhost/muster:`) {
		t.Error(text)
	}
}

func TestAnUpgradeKeepsItsEtcd(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	const upgrade = "helm upgrade --install muster deploy/chart -n kube-system --reuse-values --set "
	w.shell(upgrade + "'daemon.enabled=true,daemon.etcd.endpoints={https://a.example:2379}'")
	w.shell(upgrade + "'daemon.etcd.prefix=/muster,daemon.etcd.endpoints={https://b.example:2379,https://a.example:2379}'")
	for _, stray := range []string{"daemon.etcd.prefix=/other", "'daemon.etcd.endpoints={https://c.example:2379}'"} {
		if _, err := w.tryShell(upgrade + stray); err == nil || !strings.Contains(err.Error(), "would leave it behind") {
			t.Errorf("%s: %v", stray, err)
		}
	}
}

func TestEveryRenderedFlagIsOneThatTheProgramKnows(t *testing.T) {
	t.Parallel()
	w := bare(t)
	pod := w.renderPod(`
config: {adoptNodes: true}
daemon: {enabled: true, seedInventory: "name: x", bmcCredentialsSecret: a, tlsSANs: [a], etcd: {endpoints: ["https://a:1"], prefix: /a/, tlsSecret: a}}`)
	for _, container := range pod.Containers {
		program, err := rig.Build("cmd/" + container.Command[0])
		must(t, err)
		// A flag that is unknown, or whose value cannot be read, fails before the help is shown.
		if output, err := exec.Command(program, slices.Concat(container.Command[1:], container.Args, []string{"--help"})...).CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%.300s", container.Name, err, output)
		}
	}
}

func TestRightsFollowTheFeatures(t *testing.T) {
	t.Parallel()
	w := bare(t)
	for values, want := range map[string][3]bool{
		"{}":                                       {true, false, false},
		"config: {approveServingCerts: true}":      {true, true, false},
		"config: {deletion: {enabled: false}}":     {false, false, false},
		"config: {loadBalancers: {enabled: true}}": {true, false, true},
	} {
		text, err := w.render(values, "-s templates/rbac.yaml")
		must(t, err)
		has := func(word string) bool { return strings.Contains(text, word) }
		if got := [3]bool{has("delete"), has("certificates.k8s.io"), has("services")}; got != want {
			t.Errorf("%s: may delete, approve and see Services: %v, want %v", values, got, want)
		}
	}
}

func TestOnlyDrainsBringRightsToPods(t *testing.T) {
	t.Parallel()
	w := bare(t)
	for values, want := range map[string]bool{"{}": false, "config: {drain: {enabled: true}}": true} {
		text, err := w.render(values, "-s templates/rbac.yaml")
		must(t, err)
		if strings.Contains(text, "[pods") != want || strings.Contains(text, "persistentvolumes") != want {
			t.Errorf("%s gives the rights:\n%s", values, text)
		}
	}
}

func TestOnlyJoinTokensBringRightsToSecrets(t *testing.T) {
	t.Parallel()
	w := bare(t)
	for values, want := range map[string]bool{"{}": false, "config: {joinTokens: {enabled: true}}": true} {
		text, err := w.render(values, "")
		must(t, err)
		if got := strings.Contains(text, "[secrets]"); got != want {
			t.Errorf("%s: has rights to Secrets: %v, want %v", values, got, want)
		}
	}
}

func TestAlertsAreValidAndUseMetricsThatExist(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		must(t, fmt.Errorf("promtool %w; it comes with Prometheus", rig.ErrMissing))
	}
	w := withCluster(t, currentRelease)
	text, err := w.render("alerts: {enabled: true}", "-s templates/alerts.yaml")
	must(t, err)
	var resource struct{ Spec any }
	must(t, yaml.Unmarshal([]byte(text), &resource))
	rules, err := yaml.Marshal(resource.Spec)
	must(t, err)
	w.writeFile("rules.yaml", string(rules))
	w.shell("promtool check rules rules.yaml")
	w.shell(fmt.Sprintf("promtool test rules %q", rig.Root()+"/test/e2e/testdata/shim-alerts.yaml"))

	s := w.startShim("")
	w.awaitMetric(s, "muster_ccm_inventory_connected", 1)
	for _, series := range regexp.MustCompile(`muster_ccm_\w+(\{[^}]*\})?`).FindAllString(string(rules), -1) {
		if len(w.values(s, regexp.QuoteMeta(series)+`(\{.*\})?`)) == 0 {
			t.Errorf("the shim has no %s", series)
		}
	}
}
