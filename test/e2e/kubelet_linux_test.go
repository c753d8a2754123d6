package e2e

import (
	"crypto/tls"
	"os"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// startKubelet runs containerd and a kubelet, within inNamespaces, and waits for the Node.
func (w *world) startKubelet(name string, args ...string) *rig.Process {
	t := w.TB.(*testing.T)
	giveAddress(t)
	setUp(t, "mount -t tmpfs none /run", "mount -t tmpfs none /var/lib", "mount -t tmpfs none /var/log")
	w.writeFile("containerd.toml", containerdConfig)
	w.writeFile("kubelet.yaml", kubeletConfig)

	containerd, err := w.rig.Start("containerd", "--config=containerd.toml")
	must(t, err)
	must(t, containerd.Await(t.Context(), func() error { _, err := os.Stat("/run/containerd/containerd.sock"); return err }))
	kubeconfig, err := w.cluster.KubeconfigAs("system:node:"+name, "system:nodes")
	must(t, err)
	kubelet := w.startKubernetes("kubelet", append(args, "--kubeconfig="+kubeconfig, "--config=kubelet.yaml", "--hostname-override="+name, "--cloud-provider=external")...)
	must(t, kubelet.Await(t.Context(), func() error { return unless(w.exists(name), "the Node is not registered") }))
	return kubelet
}

// A real kubelet registers, is initialised, and serves a certificate that muster
// approved and a real kube-controller-manager signed.
func TestRealKubelet(t *testing.T) {
	need(t, "containerd")
	// As real root, a kubelet would change the host's kernel settings.
	if !inNamespaces(t, "kubelet", "kube-controller-manager", "kube-apiserver", "test/etcd", "cmd/muster", "cmd/muster-ccm") {
		return
	}
	w := withCluster(t, currentRelease)
	ca, key := w.selfSigned()
	w.startControl("kube-controller-manager", "--controllers=csrsigning", "--cluster-signing-cert-file="+ca, "--cluster-signing-key-file="+key)
	kubelet := w.startKubelet("r12-n07", "--node-ip=192.0.2.7")
	if !rig.HasTaint(w.node("r12-n07"), cloudTaint) {
		t.Fatal("the kubelet registered without the cloud taint")
	}
	w.register(`{"id": "a7", "name": "r12-n07", "zone": "fra-a", "addresses": [{"address": "192.0.2.7"}]}`)
	w.startShim("approveServingCerts: true\n")
	w.becomes("r12-n07", "a7")

	roots, err := cert.NewPool(ca)
	must(t, err)
	must(t, kubelet.Await(t.Context(), func() error {
		conn, err := tls.Dial("tcp", "127.0.0.1:10250", &tls.Config{RootCAs: roots, ServerName: "192.0.2.7"})
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	w.awaitEvent("r12-n07", "ServingCertApproved")
	if node := w.node("r12-n07"); node.Labels[v1.LabelTopologyZone] != "fra-a" || addresses(node) != "192.0.2.7 r12-n07" {
		t.Errorf("the Node is %v", node)
	}
}

const containerdConfig = `
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  disable_cgroup = true
  disable_hugetlb_controller = true
  disable_apparmor = true
  restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd]
  snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".cni]
  conf_dir = "/var/lib/cni"
`

const kubeletConfig = `
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 127.0.0.1
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
featureGates: {KubeletInUserNamespace: true}
serverTLSBootstrap: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
`
