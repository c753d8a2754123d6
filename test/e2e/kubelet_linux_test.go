package e2e

import (
	"crypto/tls"
	"os"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/test/rig"
)

// A real kubelet registers, is initialised, and serves a certificate that muster
// approved and a real kube-controller-manager signed.
func TestRealKubelet(t *testing.T) {
	need(t, "containerd")
	// As real root, a kubelet would change the host's kernel settings.
	if !inNamespaces(t, "kubelet", "kube-controller-manager", "kube-apiserver", "test/etcd", "cmd/muster", "cmd/muster-ccm") {
		return
	}
	setUp(t, "ip link add node type veth peer name switch", "ip address add 192.0.2.7/24 dev node", "ip link set node up", "ip link set switch up",
		"mount -t tmpfs none /run", "mount -t tmpfs none /var/lib", "mount -t tmpfs none /var/log")
	w := withCluster(t, currentRelease)
	file := func(name, content string) string {
		path, err := w.rig.WriteFile(name, []byte(content))
		must(t, err)
		return path
	}
	start := func(name string, args ...string) *rig.Process {
		program, err := rig.KubernetesProgram(currentRelease, name)
		must(t, err)
		p, err := w.rig.Start(program, args...)
		must(t, err)
		return p
	}

	ca, key := w.selfSigned()
	start("kube-controller-manager", "--kubeconfig="+w.cluster.Kubeconfig, "--controllers=csrsigning", "--leader-elect=false", "--secure-port=0",
		"--cluster-signing-cert-file="+ca, "--cluster-signing-key-file="+key)

	containerd, err := w.rig.Start("containerd", "--config", file("containerd", containerdConfig))
	must(t, err)
	must(t, containerd.Await(t.Context(), func() error { _, err := os.Stat("/run/containerd/containerd.sock"); return err }))
	kubeconfig, err := w.cluster.KubeconfigAs("system:node:r12-n07", "system:nodes")
	must(t, err)
	kubelet := start("kubelet", "--kubeconfig="+kubeconfig, "--config="+file("kubelet", kubeletConfig),
		"--hostname-override=r12-n07", "--cloud-provider=external", "--node-ip=192.0.2.7")

	must(t, kubelet.Await(t.Context(), func() error { return unless(w.exists("r12-n07"), "the Node is not registered") }))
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
  disable_cgroup = true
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
