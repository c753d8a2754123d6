package e2e

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const system = metav1.NamespaceSystem

// withOwnCluster is for a test that installs things, which its successors must not inherit.
func withOwnCluster(t testing.TB, release string) *world {
	w := withDaemon(t)
	var err error
	w.cluster, err = w.rig.StartCluster(context.Background(), release)
	must(t, err)
	return w
}

func (w *world) installedPod() v1.PodTemplateSpec {
	w.Helper()
	deployment, err := w.cluster.AppsV1().Deployments(system).Get(w.Context(), "muster-ccm", metav1.GetOptions{})
	must(w, err)
	return deployment.Spec.Template
}

func (w *world) tokenOf(account string) string {
	w.Helper()
	request, err := w.cluster.CoreV1().ServiceAccounts(system).CreateToken(w.Context(), account, new(authenticationv1.TokenRequest), metav1.CreateOptions{})
	must(w, err)
	return request.Status.Token
}

// startInstalledShim stands in for a kubelet: it runs the Deployment's own arguments with
// its Secret and its ServiceAccount's token. Only the paths and the port differ.
func (w *world) startInstalledShim() *shim {
	w.Helper()
	pod := w.installedPod().Spec
	secret, err := w.cluster.CoreV1().Secrets(system).Get(w.Context(), pod.Volumes[0].Secret.SecretName, metav1.GetOptions{})
	must(w, err)
	mount := w.TempDir()
	for key, content := range secret.Data {
		must(w, os.WriteFile(filepath.Join(mount, key), content, 0o600))
	}
	kubeconfig, err := w.cluster.KubeconfigWith(w.tokenOf(pod.ServiceAccountName))
	must(w, err)

	s, container := &shim{address: rig.FreeAddress()}, pod.Containers[0]
	_, port, _ := net.SplitHostPort(s.address)
	args := []string{"--kubeconfig=" + kubeconfig, "--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig}
	for _, arg := range container.Args {
		args = append(args, strings.NewReplacer(container.VolumeMounts[0].MountPath, mount, "=10268", "="+port).Replace(arg))
	}
	program, err := rig.Build("cmd/" + container.Command[0])
	must(w, err)
	s.Process, err = w.rig.Start(program, args...)
	must(w, err)
	return s
}

func (w *world) neverForbidden(s *shim) {
	w.Helper()
	if lines := regexp.MustCompile(`(?im)^.*(forbidden|may not read).*$`).FindAllString(s.Log(), 5); lines != nil {
		w.Errorf("the shim lacks a right:\n%s", strings.Join(lines, "\n"))
	}
}

func TestTheChartsRightsAreEnough(t *testing.T) {
	for _, release := range []string{oldestRelease, currentRelease} {
		t.Run(release, func(t *testing.T) {
			w := withOwnCluster(t, release)
			w.shell(`
				muster token create --role ccm --cluster prod -o cloud-config > cloud-config.yaml
				kubectl -n kube-system create secret generic muster-cloud-config --from-file=cloud-config.yaml
				helm install muster deploy/chart -n kube-system --set config.approveServingCerts=true,config.deletion.after=0s,extraArgs.node-monitor-period=100ms
				kubectl -n kube-system create serviceaccount prometheus
				kubectl create clusterrole scrape --verb=get --non-resource-url=/metrics
				kubectl create clusterrolebinding scrape --clusterrole=scrape --serviceaccount=kube-system:prometheus`)
			s := w.startInstalledShim()

			w.waits(w.join("n1"), "InstanceNotFound")
			w.register(`{"id": "a1", "name": "n1", "zone": "a", "addresses": [{"address": "192.0.2.1"}]}`)
			w.becomes("n1", "a1")
			for _, zone := range []string{"b", "a", "b"} { // the last repeats an Event
				w.run("set", "n1", "--zone", zone, "--ip", "192.0.2.2")
				w.awaitLabel("n1", zoneLabel, zone)
			}
			w.awaitAddresses("n1", "192.0.2.2")
			w.requestCert("serving", "n1", "n1", net.IP{192, 0, 2, 2})
			w.awaitEvent("n1", "ServingCertApproved")

			w.run("power", "n1", "--report", "off")
			w.edit("n1", notReady)
			w.awaitNode("n1", "was shut down", func(n *v1.Node) bool { return rig.HasTaint(n, shutdownTaint) })
			w.retire("n1")
			w.awaitDeleted("n1")
			w.awaitEvent("n1", "DeletingNode")
			w.awaitEvent("muster-ccm", "LeaderElection")
			w.awaitFleet("prod has 0 ready, 0 not, 0 without, 0 strange; none:", w.daemon)
			w.neverForbidden(s)

			for _, c := range []struct {
				path, token string
				want        int
			}{{"/healthz", "", 200}, {"/metrics", "", 403}, {"/metrics", w.tokenOf("prometheus"), 200}} {
				req, err := http.NewRequestWithContext(t.Context(), "GET", "https://"+s.address+c.path, nil)
				must(t, err)
				if c.token != "" {
					req.Header.Set("Authorization", "Bearer "+c.token)
				}
				resp, err := trusting.Do(req)
				must(t, err)
				if body, _ := io.ReadAll(resp.Body); resp.StatusCode != c.want {
					t.Errorf("%s: %s, want %d: %.200s", c.path, resp.Status, c.want, body)
				}
				resp.Body.Close()
			}
		})
	}
}

// The Nodes are as each distribution leaves them before a provider and a CNI run. The
// workers are larger, so that only the manifest's affinity can favour the control plane.
func TestTheManifestIsScheduledOnEveryDistribution(t *testing.T) {
	const role = "node-role.kubernetes.io/"
	kubeadm := machine{role + "control-plane=", role + "control-plane:NoSchedule"}
	distributions := map[string]struct{ controlPlane, other machine }{
		"kubeadm":     {controlPlane: kubeadm},
		"old-kubeadm": {controlPlane: machine{role + "master=", role + "master:NoSchedule"}},
		"k3s":         {controlPlane: machine{labels: role + "control-plane=true " + role + "etcd=true " + role + "master=true"}},
		"rke2": {
			machine{role + "control-plane=true " + role + "etcd=true", "CriticalAddonsOnly:NoExecute"},
			machine{role + "etcd=true " + role + "master=true", "CriticalAddonsOnly:NoExecute"}, // a server with no API server
		},
		"rke1":           {controlPlane: machine{role + "controlplane=true " + role + "etcd=true", role + "controlplane:NoSchedule " + role + "etcd:NoExecute"}},
		"kops":           {controlPlane: kubeadm},
		"talos":          {controlPlane: kubeadm},
		"k0s-controller": {controlPlane: machine{role + "control-plane=true", role + "master:NoSchedule"}},
		"k0s":            {},
		"cluster-api":    {controlPlane: machine{kubeadm.labels, kubeadm.taints + " node.cluster.x-k8s.io/uninitialized:NoSchedule"}},
	}

	w := withOwnCluster(t, currentRelease)
	w.shell("kubectl apply -f deploy/muster.yaml")
	pods := w.cluster.CoreV1().Pods(system)
	for name, d := range distributions {
		if d.controlPlane.labels != "" {
			w.join(name+"-control-plane", notReady, label("cluster", name), d.controlPlane.with("2", "2Gi"))
		}
		w.join(name+"-worker", notReady, label("cluster", name), d.other.with("64", "256Gi"))
		// One API server stands for all the clusters, so a selector keeps each pod to its own.
		template := w.installedPod()
		template.Name, template.Spec.NodeSelector = name, map[string]string{"cluster": name}
		_, err := pods.Create(t.Context(), &v1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{})
		must(t, err)
	}

	scheduler := w.startControl("kube-scheduler")
	for name := range distributions {
		var pod *v1.Pod
		must(t, scheduler.Await(t.Context(), func() (err error) {
			if pod, err = pods.Get(t.Context(), name, metav1.GetOptions{}); err != nil {
				return err
			}
			return unless(pod.Spec.NodeName != "", "%s: %v", name, pod.Status.Conditions)
		}))
		want := name + "-control-plane"
		if name == "k0s" {
			want = "k0s-worker"
		}
		if pod.Spec.NodeName != want {
			t.Errorf("the pod is on %s, want %s", pod.Spec.NodeName, want)
		}
	}
}

// A machine is a Node's labels as KEY=VALUE and taints as KEY:EFFECT, with spaces between.
type machine struct{ labels, taints string }

func (m machine) with(cpu, memory string) func(*v1.Node) {
	return func(n *v1.Node) {
		for pair := range strings.FieldsSeq(m.labels) {
			key, value, _ := strings.Cut(pair, "=")
			n.Labels[key] = value
		}
		for pair := range strings.FieldsSeq(m.taints + " node.kubernetes.io/not-ready:NoSchedule node.kubernetes.io/not-ready:NoExecute node.kubernetes.io/network-unavailable:NoSchedule") {
			key, effect, _ := strings.Cut(pair, ":")
			n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: key, Value: "true", Effect: v1.TaintEffect(effect)})
		}
		n.Status.Capacity = v1.ResourceList{v1.ResourceCPU: resource.MustParse(cpu), v1.ResourceMemory: resource.MustParse(memory), v1.ResourcePods: resource.MustParse("110")}
	}
}

func TestMigrationByTheGuide(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	follow := func(heading string) {
		t.Helper()
		w.shell(strings.Join(w.commandsIn("docs/guides/take-over-a-cluster.md", heading), "\n"))
	}
	var before []*v1.Node
	for i, name := range []string{"server-1", "agent-1", "agent-2"} {
		before = append(before, w.join(name, providerID("rke2://"+name), running(fmt.Sprint("192.0.2.", i+1)), label(v1.LabelInstanceTypeStable, "rke2")))
	}
	w.edit("agent-2", notReady)
	w.writeFile("machines.csv", "name,zone,ip\nserver-1,fra-a,\nagent-1,fra-a,198.51.100.1\nagent-2,fra-a,\n")
	same := func(old, now *v1.Node) {
		t.Helper()
		if now.UID != old.UID || now.Spec.ProviderID != old.Spec.ProviderID || addresses(now) != addresses(old) || len(now.Spec.Taints) > 0 || now.Labels[zoneLabel] != "fra-a" {
			t.Errorf("the Node was\n%v\nand is\n%v", old, now)
		}
	}

	w.reader("docs/guides/take-over-a-cluster.md").finish()
	follow("3. Install the shim")
	s := w.startInstalledShim()
	for _, old := range before {
		same(old, w.awaitLabel(old.Name, zoneLabel, "fra-a"))
	}
	w.neverForbidden(s)

	s.Kill()
	w.startControl("kube-controller-manager", "--controllers=garbagecollector")
	follow("Going back")
	for _, old := range before {
		now := w.node(old.Name)
		if same(old, now); now.Annotations[note] != "" {
			t.Errorf("%s keeps its note", old.Name)
		}
	}
}
