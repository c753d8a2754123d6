package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/scaling"
)

// The autoscaler has the chart's arguments and rights. Only its paths, its port and its delays differ.
func TestTheRealAutoscalerWakesAndParksMachines(t *testing.T) {
	program := os.Getenv("CLUSTER_AUTOSCALER")
	if program == "" {
		t.Skip("set CLUSTER_AUTOSCALER to the path of that program")
	}
	w := withOwnCluster(t, currentRelease)
	w.allowControl()
	w.shell(`
		helm install muster deploy/chart -n kube-system --set autoscaler.enabled=true,autoscaler.image=unused
		kubectl create serviceaccount default`)
	hosts := w.newPool("gpu", "redfish", "ipmi", "redfish")
	for _, h := range hosts {
		h.Observe(func(command string) {
			if command != bmcsim.On && !rig.HasTaint(w.node(h.Name), drainTaint) {
				t.Errorf("%s got %s before it was drained", h.Name, command)
			}
		})
	}
	w.join("control", running("192.0.2.1"), ready) // the autoscaler does nothing in a cluster without Nodes
	a := w.startScalingShim()
	w.startControl("kube-scheduler")

	pod := w.installedPod().Spec
	kubeconfig, err := w.cluster.KubeconfigWith(w.tokenOf(pod.ServiceAccountName))
	must(t, err)
	w.writeFile("autoscaler.yaml", "address: "+a.socket)
	ca, err := w.rig.Start(program, append(pod.Containers[1].Args, "--cloud-config=autoscaler.yaml", "--kubeconfig="+kubeconfig,
		"--address="+rig.FreeAddress(), "--scan-interval=1s", "--scale-down-unneeded-time=2s", "--scale-down-delay-after-add=0s",
		"--unremovable-node-recheck-timeout=1s", "--node-delete-delay-after-taint=0s",
		"--scale-down-unready-time=2s", "--max-node-startup-time=1s")...)
	must(t, err)

	pods := w.cluster.CoreV1().Pods(metav1.NamespaceDefault)
	scaleUp := func() {
		w.awaitGroup(a, "gpu", "0-3, 0:")
		for _, name := range []string{"a", "b", "c"} {
			_, err := pods.Create(t.Context(), scaling.NewPod(name), metav1.CreateOptions{})
			must(t, err)
		}
		must(t, ca.Await(t.Context(), func() error {
			waiting, err := pods.List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
			must(t, err)
			return unless(len(waiting.Items) == 0, "%d pods still wait", len(waiting.Items))
		}))
		w.awaitGroup(a, "gpu", "0-3, 3: gpu-1 running, gpu-2 running, gpu-3 running")
	}
	deletePods := func(selector string, graceSeconds int64) {
		must(t, pods.DeleteCollection(t.Context(), metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds}, metav1.ListOptions{FieldSelector: selector}))
	}

	scaleUp()
	deletePods("", 0)
	for _, h := range hosts {
		w.awaitDeleted(h.Name)
	}

	// Two Nodes become unreachable, and their pods stay Terminating. One machine has died, and the other runs on.
	scaleUp()
	unreachable, dead, idle := hosts[0], hosts[2], hosts[1]
	w.edit(unreachable.Name, notReady)
	deletePods("spec.nodeName="+unreachable.Name, 1)
	w.awaitNode(unreachable.Name, "was kept", isKept)
	dead.SetPower(false)
	deletePods("spec.nodeName="+dead.Name, 1)
	// The autoscaler has found these two unneeded later, so by now it would have removed the first.
	w.awaitDeleted(dead.Name)
	deletePods("spec.nodeName="+idle.Name, 0)
	w.awaitDeleted(idle.Name)
	w.got(unreachable, bmcsim.On, bmcsim.Shutdown, bmcsim.On)
	if strings.Contains(ca.Log(), "not switched off") || rig.HasTaint(w.node(unreachable.Name), drainTaint) {
		t.Error("the autoscaler has drained the unreachable Node")
	}

	w.edit(unreachable.Name, ready)
	deletePods("", 0)
	w.awaitDeleted(unreachable.Name)
	w.got(unreachable, bmcsim.On, bmcsim.Shutdown, bmcsim.On, bmcsim.Shutdown)
	w.got(idle, bmcsim.On, bmcsim.Shutdown, bmcsim.On, bmcsim.Shutdown)
	w.got(dead, bmcsim.On, bmcsim.Shutdown, bmcsim.On)
	if lines := regexp.MustCompile(`(?im)^.*forbidden.*$`).FindAllString(ca.Log(), 5); lines != nil {
		t.Errorf("the autoscaler lacks a right:\n%s", strings.Join(lines, "\n"))
	}
}
