package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// releaseVersion is not the chart's own, to show that VERSION reaches everything.
const releaseVersion = "9.8.7"

// buildRelease runs make dist and make image for this machine's architecture.
var buildRelease = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(clusterRig.Dir, "dist")
	cmd := exec.Command("bash", "-euc", `
		# The lock keeps two test processes from compiling the same packages at once.
		mkdir -p .cache && flock .cache/release.lock make dist image DIST="$0" VERSION=$1 ARCHS=$(go env GOARCH)
		CGO_ENABLED=0 go build -o "$0/pause/" ./test/pause
		buildah build --file test/pause/Dockerfile --tag localhost/pause:1 "$0/pause"
		buildah push localhost/pause:1 "docker-archive:$0/pause.tar:localhost/pause:1"`, dir, releaseVersion)
	// buildah gets a store of its own, which needs no mount.
	storage, err := clusterRig.WriteFile("storage", fmt.Appendf(nil, "[storage]\ndriver = 'vfs'\ngraphroot = %[1]q\nrunroot = %[1]q\n", filepath.Join(clusterRig.Dir, "images")))
	if err != nil {
		return "", err
	}
	cmd.Dir, cmd.Env = rig.Root(), append(os.Environ(), "BUILDER=buildah", "CONTAINERS_STORAGE_CONF="+storage)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return dir, nil
})

// released returns the path of a file of the release, within namespaces or not.
func released(t *testing.T, name string) string {
	if withinNamespaces() {
		return filepath.Join(rig.Root(), name)
	}
	if os.Geteuid() != 0 {
		t.Skip("this needs root, to make a namespace with several users")
	}
	need(t, "buildah")
	dir, err := buildRelease()
	must(t, err)
	return filepath.Join(dir, name)
}

func TestTheReleaseIsWhole(t *testing.T) {
	need(t, "rpm")
	w := bare(t)
	got := w.shell(fmt.Sprintf(`
		(cd %[1]q && sha256sum --check SHA256SUMS && rpm --query --list --package *.rpm && grep image: muster.yaml)
		tar -xzf %[1]q/muster_*.tar.gz && ./muster --version && ./muster-ccm --version`, released(t, "")))
	for _, want := range []string{
		"terraform-provider-muster_9.8.7_linux_" + runtime.GOARCH + ".tar.gz: OK",
		".tar.gz: OK", ".deb: OK", ".rpm: OK", "muster-9.8.7.tgz: OK", "muster.yaml: OK", "kops-addon.yaml: OK",
		"/usr/bin/muster\n", "/usr/lib/systemd/system/muster.service", "localhost/muster:9.8.7", "muster version 9.8.7", "muster-ccm 9.8.7",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
	checkKopsAddon(t, released(t, "kops-addon.yaml"), released(t, "muster.yaml"))
	for _, name := range []string{"muster", "muster-ccm"} {
		program, err := elf.Open(filepath.Join(w.rig.Dir, name))
		must(t, err)
		defer program.Close()
		if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
			t.Errorf("%s is not static", name)
		}
	}
}

// The package goes onto a system that is this one's programs under an empty /etc and /var. There
// is no systemd there, so the test does what the unit says, apart from its confinement.
func TestThePackageInstallsAndServes(t *testing.T) {
	need(t, "dpkg", "systemd-analyze", "curl")
	deb := released(t, fmt.Sprintf("muster_%s_%s.deb", releaseVersion, runtime.GOARCH))
	if !inNamespaces(t, deb, "cmd/muster") {
		return
	}
	w := bare(t)
	w.writeFile("install", `
		dpkg --force-depends --install /tmp/muster.deb
		systemd-analyze verify --man=no /usr/lib/systemd/system/muster*
		systemd-analyze security --offline=true --threshold=20 muster.service

		unit() { sed -n "s/^$1=//p" /usr/lib/systemd/system/muster.service; }
		install -d -o "$(unit User)" -m "$(unit StateDirectoryMode)" "/var/lib/$(unit StateDirectory)"
		setpriv --reuid "$(unit User)" --regid "$(unit Group)" --clear-groups $(unit ExecStart) &
		for _ in $(seq 1200); do muster list && break; sleep 0.1; done
		curl --fail --cacert /var/lib/muster/ca.crt -H "Authorization: Bearer $(cat /var/lib/muster/admin.token)" https://127.0.0.1:7441/v1/instances -d '{"name": "n1"}'
		muster get n1
		curl --fail --cacert /var/lib/muster/ca.crt https://127.0.0.1:7441/ui/{sign-in,static/console.css} >/dev/null
		kill $! && wait $!

		dpkg --purge muster
		test ! -e /usr/bin/muster
		test -s /var/lib/muster/muster.db`)
	w.writeFile("system", `
		mkdir root && mount -t tmpfs -o mode=755 none root && cd root
		mkdir -p etc/pam.d dev proc run tmp usr var/{lib/dpkg/{info,updates},log} .{upper,work}
		mkdir -p .upper/{bin,lib/systemd/system,share/doc} # these must be ours to write to
		mount -t overlay -o lowerdir=/usr,upperdir=.upper,workdir=.work,userxattr none usr
		mount --rbind /dev dev && mount --rbind /proc proc
		for dir in bin sbin lib lib64; do ln -s usr/$dir $dir; done
		cp /etc/{passwd,group,login.defs} etc/ && sed -i '/^muster:/d' etc/{passwd,group} && touch var/lib/dpkg/status
		cp `+deb+` tmp/muster.deb && cp ../install tmp/
		env -i PATH=/usr/sbin:/usr/bin HOME=/root chroot . bash -eux /tmp/install`)
	w.shell("unshare --mount bash -eu system") // the mounts must be gone before the directory is removed
}

// One helm install, on a cluster of one tainted Node with no CNI, DNS, kube-proxy or storage
// driver. Everything is real: the scheduler, the controllers, the kubelet and the image.
func TestTheChartBootstrapsAnEmptyCluster(t *testing.T) {
	need(t, "containerd", "runc")
	helm, err := rig.Tool("helm")
	must(t, err)
	image, pause, chart := released(t, "muster-image-"+runtime.GOARCH+".tar"), released(t, "pause.tar"), released(t, "muster-"+releaseVersion+".tgz")
	if !inNamespaces(t, helm, image, pause, chart, "kubelet", "kubectl", "kube-scheduler", "kube-controller-manager", "kube-apiserver", "test/etcd", "cmd/muster") {
		return
	}
	w := bare(t)
	w.cluster, err = w.rig.StartCluster(t.Context(), currentRelease)
	must(t, err)
	w.startControl("kube-scheduler")
	w.startControl("kube-controller-manager", "--controllers=deployment,replicaset,root-ca-cert-publisher", "--root-ca-file="+w.cluster.CAFile())
	w.startKubelet("cp-1", "--register-with-taints=node-role.kubernetes.io/control-plane:NoSchedule")
	w.shell(fmt.Sprintf("for file in %s %s; do ctr -n k8s.io images import --snapshotter native $file; done", image, pause))
	defer func() {
		if t.Failed() {
			report, _ := w.tryShell("kubectl -n kube-system describe pods; tail -n 20 /var/log/pods/*/*/*")
			t.Log(report)
		}
	}()

	// Only the API server's port is not as on a real control plane.
	install := "helm upgrade --install muster " + chart + " -n kube-system --set daemon.enabled=true,daemon.nodeName=cp-1" +
		" --set-file daemon.seedInventory=machines.csv --set 'apiServer.fallbacks={127.0.0.1:6443," + w.cluster.Address() + "}'"
	w.writeFile("machines.csv", "id,name,zone,ip\nasset-1,cp-1,fra-a,192.0.2.7\n")
	w.shell(install)
	w.becomes("cp-1", "asset-1")
	first := w.awaitReadyPod("")

	const admin = "muster --config admin.yaml "
	w.shell(`kubectl -n kube-system get secret muster-daemon -o go-template='{{index .data "admin.yaml" | base64decode}}' > admin.yaml`)
	w.shell(admin + "--servers 192.0.2.7 set cp-1 --zone fra-b")
	w.awaitLabel("cp-1", zoneLabel, "fra-b")

	for _, stray := range []string{install + " --set daemon.nodeName=n2", "helm upgrade muster " + chart + " -n kube-system --set replicas=0"} {
		if _, err := w.tryShell(stray); err == nil || !strings.Contains(err.Error(), "would leave it behind") {
			t.Errorf("%s: %v", stray, err)
		}
	}

	// An upgrade keeps the credentials and the change, and adds the new machine.
	w.writeFile("machines.csv", "id,name,zone,ip\nasset-1,cp-1,fra-a,192.0.2.7\nasset-2,n2,fra-a,192.0.2.8\n")
	w.shell(install + " --set 'daemon.tlsSANs={192.0.2.7}'")
	w.awaitReadyPod(first)
	if got := w.shell(admin + "--servers 192.0.2.7 --server-name 192.0.2.7 list"); !strings.Contains(got, "fra-b") || !strings.Contains(got, "n2") {
		t.Errorf("after the upgrade:\n%s", got)
	}

	// The image serves the console.
	w.shell(`kubectl -n kube-system get secret muster-daemon -o go-template='{{index .data "ca.crt" | base64decode}}' > ca.crt
		curl --fail --cacert ca.crt https://192.0.2.7:7441/ui/{sign-in,static/console.css}`)
}

// awaitReadyPod returns the name of a pod, other than the old one, whose probes pass and which never crashed.
func (w *world) awaitReadyPod(old string) (name string) {
	w.Helper()
	w.await(func() error {
		pods, err := w.cluster.CoreV1().Pods(system).List(w.Context(), metav1.ListOptions{})
		must(w, err)
		for _, pod := range pods.Items {
			unwell := func(c v1.ContainerStatus) bool { return !c.Ready || c.RestartCount > 0 }
			if name = pod.Name; name != old && pod.Status.Phase == v1.PodRunning && !slices.ContainsFunc(pod.Status.ContainerStatuses, unwell) {
				return nil
			}
		}
		return fmt.Errorf("none of %d pods is ready", len(pods.Items))
	})
	return name
}

func TestKubeadmAcceptsItsFiles(t *testing.T) {
	if !inNamespaces(t, "kubeadm", "cmd/muster") { // it needs a default route, and must not use this machine's
		return
	}
	giveAddress(t)
	bare(t).shell(`
		kubeadm config validate --config deploy/distributions/kubeadm/join.yaml
		# Without a version, it would ask the internet for one.
		printf -- '---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: %s\n' $(kubeadm version -o short) |
			cat deploy/distributions/kubeadm/init.yaml - > init.yaml
		kubeadm config validate --config init.yaml`)
}
