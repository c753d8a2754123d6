package e2e

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// installShim installs the chart with one replica and more values, and runs its shim.
func (w *world) installShim(values string) *shim {
	w.Helper()
	w.shell(`
		muster token create --role ccm --cluster prod -o cloud-config > cloud-config.yaml
		kubectl -n kube-system create secret generic muster-cloud-config --from-file=cloud-config.yaml
		kubectl create serviceaccount default
		helm install muster deploy/chart -n kube-system --set replicas=1,extraArgs.leader-elect=false,` + values)
	return w.startInstalledShim()
}

// bindPod makes a Ready pod on a Node. No kubelet runs it, so once it is evicted it is ending until endPod.
func (w *world) bindPod(node, name string, edits ...func(*v1.Pod)) {
	w.Helper()
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": name}},
		Spec:       v1.PodSpec{NodeName: node, Containers: []v1.Container{{Name: "app", Image: "app"}}},
		Status:     v1.PodStatus{Phase: v1.PodRunning, Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}},
	}
	for _, edit := range edits {
		edit(pod)
	}
	pods := w.cluster.CoreV1().Pods(pod.Namespace)
	_, err := pods.Create(w.Context(), pod, metav1.CreateOptions{})
	must(w, err)
	_, err = pods.UpdateStatus(w.Context(), pod, metav1.UpdateOptions{})
	must(w, err)
}

func ownedBy(kind string) func(*v1.Pod) {
	return func(p *v1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: "owner", UID: "owner", Controller: new(true)}}
	}
}

func withVolume(source v1.VolumeSource) func(*v1.Pod) {
	return func(p *v1.Pod) { p.Spec.Volumes = []v1.Volume{{Name: "data", VolumeSource: source}} }
}

func (w *world) endPod(namespace, name string) {
	w.Helper()
	must(w, w.cluster.CoreV1().Pods(namespace).Delete(w.Context(), name, *metav1.NewDeleteOptions(0)))
}

// awaitPods waits until a Node has these pods. A name ends in "-" if its pod has been evicted.
func (w *world) awaitPods(node, want string) {
	w.Helper()
	w.await(func() error {
		list, err := w.cluster.CoreV1().Pods("").List(w.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		must(w, err)
		var got []string
		for _, pod := range list.Items {
			if pod.DeletionTimestamp != nil {
				pod.Name += "-"
			}
			got = append(got, pod.Name)
		}
		return unless(strings.Join(got, " ") == want, "%s has the pods %v, want %s", node, got, want)
	})
}

func (w *world) awaitReportedNode(name string, check func(*musterv1.Node) bool) {
	w.Helper()
	w.await(func() error {
		list := new(musterv1.ListNodesResponse)
		must(w, protojson.Unmarshal([]byte(w.rest("GET", "/v1/nodes?instance="+name, "")), list))
		return unless(len(list.Nodes) == 1 && check(list.Nodes[0]), "%s is reported as %v", name, list)
	})
}

// awaitDrain waits for a status, which is written as its flags, its number of pods and its message.
func (w *world) awaitDrain(name, want string) {
	w.Helper()
	w.awaitReportedNode(name, func(n *musterv1.Node) bool {
		got := fmt.Sprint(n.Drain.GetPods(), ": ", n.Drain.GetMessage())
		if n.Drain.GetNeedsPermission() {
			got = "needs permission, " + got
		}
		if n.Drain.GetBlocked() {
			got = "blocked, " + got
		}
		if n.Drain.GetDrained() {
			got = "drained, " + got
		}
		return n.Drain != nil && got == want
	})
}

const nothingLeft = "drained, 0: "

func (w *world) createBudget(app string) (allow func(disruptions int)) {
	w.Helper()
	budgets := w.cluster.PolicyV1().PodDisruptionBudgets("default")
	_, err := budgets.Create(w.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: app + "-budget"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(2)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
		},
	}, metav1.CreateOptions{})
	must(w, err)
	return func(disruptions int) {
		patch := fmt.Appendf(nil, `{"status": {"observedGeneration": 1, "desiredHealthy": 2, "currentHealthy": %d, "disruptionsAllowed": %d}}`,
			2+disruptions, disruptions)
		_, err := budgets.Patch(w.Context(), app+"-budget", types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		must(w, err)
	}
}

// createClaim makes a claim of this name, bound to a CSI volume that has it as its handle.
func (w *world) createClaim(name string) v1.VolumeSource {
	w.Helper()
	size, modes := v1.ResourceList{v1.ResourceStorage: resource.MustParse("1Gi")}, []v1.PersistentVolumeAccessMode{v1.ReadWriteOnce}
	_, err := w.cluster.CoreV1().PersistentVolumes().Create(w.Context(), &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "pv-" + name},
		Spec: v1.PersistentVolumeSpec{Capacity: size, AccessModes: modes, PersistentVolumeSource: v1.PersistentVolumeSource{
			CSI: &v1.CSIPersistentVolumeSource{Driver: "csi.example.com", VolumeHandle: name},
		}},
	}, metav1.CreateOptions{})
	must(w, err)
	_, err = w.cluster.CoreV1().PersistentVolumeClaims("default").Create(w.Context(), &v1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1.PersistentVolumeClaimSpec{VolumeName: "pv-" + name, AccessModes: modes, Resources: v1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	must(w, err)
	return v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
}

func attached(handles ...string) func(*v1.Node) {
	return func(n *v1.Node) {
		n.Status.VolumesAttached = nil
		for _, handle := range handles {
			name := v1.UniqueVolumeName("kubernetes.io/csi/csi.example.com^" + handle)
			n.Status.VolumesAttached = append(n.Status.VolumesAttached, v1.AttachedVolume{Name: name})
		}
	}
}

func TestTheShimDrainsWithTheChartsRights(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	w.allowControl()
	s := w.installShim("config.drain.enabled=true")
	managed := ownedBy("ReplicaSet")
	drain := func(w *world, node string, flags ...string) {
		w.Helper()
		w.run(append([]string{"maintenance", "start", node, "--drain", "--force"}, flags...)...)
	}

	w.subtest("a cordon alone evicts nothing, and its status ends with it", func(w *world) {
		w.serving("kept", label("node-role.kubernetes.io/etcd", "true"))
		w.bindPod("kept", "stays", managed)
		w.run("maintenance", "start", "kept", "--force")
		w.awaitDrain("kept", "1: default/stays is still there")
		w.awaitReportedNode("kept", func(n *musterv1.Node) bool { return n.GetCordonedByShim() && n.GetControlPlane() })
		w.awaitEvent("kept", "Cordoned", "its pods stay")
		w.run("maintenance", "end", "kept")
		w.awaitReportedNode("kept", func(n *musterv1.Node) bool { return !n.Cordoned && n.Drain == nil && !n.GetCordonedByShim() })
		w.awaitPods("kept", "stays")
	})

	w.subtest("a pod that would be lost blocks every eviction until that is allowed", func(w *world) {
		w.serving("mixed")
		w.bindPod("mixed", "agent", ownedBy("DaemonSet"), withVolume(v1.VolumeSource{EmptyDir: new(v1.EmptyDirVolumeSource)}))
		w.bindPod("mixed", "bare")
		w.bindPod("mixed", "cache", managed, withVolume(v1.VolumeSource{EmptyDir: new(v1.EmptyDirVolumeSource)}))
		w.bindPod("mixed", "done", func(p *v1.Pod) { p.Status.Phase = v1.PodSucceeded })
		w.bindPod("mixed", "static", func(p *v1.Pod) { p.Annotations = map[string]string{v1.MirrorPodAnnotationKey: "hash"} })
		w.bindPod("mixed", "web", managed)
		const cache = "default/cache has an emptyDir (allow that with --delete-emptydir-data)"

		drain(w, "mixed")
		w.awaitDrain("mixed", "blocked, needs permission, 4: default/bare has no controller (allow that with --delete-unmanaged-pods); "+cache)
		w.awaitEvent("mixed", "DrainBlocked", "default/bare", "default/cache")
		drain(w, "mixed", "--delete-unmanaged-pods")
		w.awaitDrain("mixed", "blocked, needs permission, 4: "+cache)
		w.awaitPods("mixed", "agent bare cache done static web")

		drain(w, "mixed", "--delete-emptydir-data")
		w.awaitPods("mixed", "agent bare- cache- static web-")
		w.awaitDrain("mixed", "3: default/bare is ending; default/cache is ending; default/web is ending")
		for _, name := range []string{"bare", "cache", "web"} {
			w.endPod("default", name)
		}
		w.awaitDrain("mixed", nothingLeft)
		w.awaitEvent("mixed", "Draining")
		w.awaitEvent("mixed", "Drained")
		w.awaitPods("mixed", "agent static")
	})

	w.subtest("a budget holds only its own pod, which is tried again", func(w *world) {
		w.serving("budget")
		allow := w.createBudget("db")
		w.bindPod("budget", "db", managed)
		w.bindPod("budget", "free", managed)
		drain(w, "budget")
		w.awaitDrain("budget", "blocked, 2: default/db cannot be evicted: The disruption budget db-budget is still being processed by the server.")
		allow(0)
		w.awaitEvent("budget", "DrainBlocked", "default/db", "db-budget needs 2 healthy pods")
		w.awaitPods("budget", "db free-")
		allow(1)
		w.awaitPods("budget", "db- free-")
		w.awaitDrain("budget", "2: default/db is ending; default/free is ending")
	})

	w.subtest("volumes must be detached, but for those of the pods that stay", func(w *world) {
		w.serving("disks", attached("logs", "tables"))
		w.bindPod("disks", "logger", ownedBy("DaemonSet"), withVolume(w.createClaim("logs")))
		drain(w, "disks")
		w.awaitDrain("disks", "0: the volume kubernetes.io/csi/csi.example.com^tables is still attached")
		w.edit("disks", attached("logs"))
		w.awaitDrain("disks", nothingLeft)
	})

	w.subtest("a pod that is bound to a drained Node keeps its machine on", func(w *world) {
		machine, bmc := bmcsim.NewMachine(machineUUID, true), bmcsim.NewRedfish(w, nil)
		bmc.Attach(machine)
		w.serving("late")
		w.run("set", "late", "--cluster", "prod", "--uuid", machineUUID, "--bmc", "redfish+http://"+bmc.Address(), "--bmc-credentials", "lab")
		drain(w, "late")
		w.awaitDrain("late", nothingLeft)
		w.bindPod("late", "intruder")
		_, err := w.daemon.REST(w.Context(), "POST", "/v1/instances/late:setPower", `{"action": "OFF"}`)
		if !strings.Contains(fmt.Sprint(err), "default/intruder") || len(machine.Commands()) > 0 {
			w.Fatalf("the machine got %v, and the answer is %v", machine.Commands(), err)
		}
		w.endPod("default", "intruder")
		w.rest("POST", "/v1/instances/late:setPower", `{"action": "OFF"}`)
		if got := machine.Commands(); len(got) != 1 || got[0] != bmcsim.Off {
			w.Errorf("the machine got %v", got)
		}
	})

	w.subtest("the shim's own pod goes last, and its successor ends the drain", func(w *world) {
		w.serving("own")
		w.serving("spare")
		w.bindPod("own", "work", managed)
		w.bindPod("own", "shim", managed, func(p *v1.Pod) {
			template := w.installedPod()
			p.Namespace, p.Labels, p.Spec = system, template.Labels, template.Spec
			p.Spec.NodeName = "own"
		})
		drain(w, "own")
		w.awaitDrain("own", "2: default/work is ending; kube-system/shim is still there")
		w.endPod("default", "work")
		w.awaitPods("own", "shim-")
		s.Kill()
		w.endPod(system, "shim")
		w.bindPod("own", "meanwhile", managed)
		successor := w.startInstalledShim()
		w.awaitPods("own", "meanwhile-")
		w.endPod("default", "meanwhile")
		w.awaitDrain("own", nothingLeft)
		w.neverForbidden(successor)
	})
	w.neverForbidden(s)
}

func TestAFenceWorksWithTheChartsDefaultRights(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	s := w.installShim("extraArgs.node-monitor-period=100ms")
	fence := func(name string) {
		w.serving(name)
		w.edit(name, notReady)
		w.awaitReportedNode(name, func(n *musterv1.Node) bool { return n.NotReadyTime != nil })
		w.run("fence", name, "--reason", "smoke", "--yes", "--timeout", "0")
	}
	w.keepRenewingLease("alive", 0)
	fence("alive")
	w.createLease("dead", 0, 2)
	fence("dead")

	w.awaitEvent("dead", "OutOfService", "fenced dead (smoke)")
	w.awaitReportedNode("dead", (*musterv1.Node).GetOutOfService)
	w.edit("dead", ready)
	w.awaitReportedNode("dead", func(n *musterv1.Node) bool { return !n.GetOutOfService() && n.NotReadyTime == nil })

	w.awaitEvent("alive", "FenceHeld", "still renews its Lease")
	w.awaitReportedNode("alive", func(n *musterv1.Node) bool { return strings.Contains(n.Message, "still renews its Lease") })
	w.run("fence", "alive", "--withdraw")
	w.awaitReportedNode("alive", func(n *musterv1.Node) bool { return n.Message == "" })
	if rig.HasTaint(w.node("alive"), outOfService) {
		t.Error("a Node with a living kubelet was taken out of service")
	}
	w.neverForbidden(s)
}
