package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/muster-ccm/muster/test/rig"
)

// A real kubelet registers, is initialised, and serves a certificate that muster
// approved and a real kube-controller-manager signed.
func TestRealKubelet(t *testing.T) {
	if !inNamespaces(t, "kubelet", "kube-controller-manager", "kube-apiserver") {
		return
	}
	for _, command := range []string{
		"ip link set lo up",
		"ip link add node type veth peer name switch", "ip address add 192.0.2.7/24 dev node", "ip link set node up", "ip link set switch up",
		"mount -t tmpfs none /run", "mount -t tmpfs none /var/lib", "mount -t tmpfs none /var/log",
	} {
		words := strings.Fields(command)
		if output, err := exec.Command(words[0], words[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", command, err, output)
		}
	}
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

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	ca, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "cluster"}, key)
	must(t, err)
	caPEM, err := cert.EncodeCertificates(ca)
	must(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	start("kube-controller-manager", "--kubeconfig="+w.cluster.Kubeconfig, "--controllers=csrsigning", "--leader-elect=false", "--secure-port=0",
		"--cluster-signing-cert-file="+file("ca", string(caPEM)), "--cluster-signing-key-file="+file("key", string(keyPEM)))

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

	roots := x509.NewCertPool()
	roots.AddCert(ca)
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

// inNamespaces runs the test again as an unprivileged user, in user, network,
// mount and process namespaces of its own, and reports whether this is that run.
// As real root, a kubelet would change the host's kernel settings.
func inNamespaces(t *testing.T, kubernetesPrograms ...string) bool {
	if os.Getenv(rig.ProgramsVariable) != "" && os.Getpid() == 1 {
		return true
	}
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	for _, name := range []string{"unshare", "containerd", "ip"} {
		if _, err := exec.LookPath(name); err != nil {
			must(t, fmt.Errorf("%s %w; install your distribution's package", name, rig.ErrMissing))
		}
	}

	// That user may be unable to reach the source tree, so it gets copies of the programs.
	dir, err := os.MkdirTemp("", "muster-namespaces-")
	must(t, err)
	defer os.RemoveAll(dir)
	must(t, os.Chmod(dir, 0o777))
	provide := func(path string, err error) string {
		must(t, err)
		program, err := os.ReadFile(path)
		must(t, err)
		path = filepath.Join(dir, filepath.Base(path))
		must(t, os.WriteFile(path, program, 0o755))
		return path
	}
	for _, name := range kubernetesPrograms {
		provide(rig.KubernetesProgram(currentRelease, name))
	}
	for _, pkg := range []string{"cmd/muster", "cmd/muster-ccm", "test/etcd"} {
		provide(rig.Build(pkg))
	}

	unshare := func(args ...string) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), "unshare", append([]string{"-Urnmupf", "--mount-proc", "--kill-child"}, args...)...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "CI=true", "TMPDIR=" + dir, rig.ProgramsVariable + "=" + dir}
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if os.Geteuid() == 0 {
			const nobody = 65534
			cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		}
		return cmd.CombinedOutput()
	}
	if output, err := unshare("true"); err != nil {
		must(t, fmt.Errorf("the right to make user namespaces %w: %s", rig.ErrMissing, output))
	}
	output, err := unshare(provide(os.Executable()), "-test.v", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v:\n%s", err, output)
	}
	return false
}
