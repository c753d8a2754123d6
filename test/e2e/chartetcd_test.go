package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// startEtcdWithUser returns the URL of an etcd that only serves those who log in.
func (w *world) startEtcdWithUser(name, password string) string {
	w.Helper()
	ctx := w.Context()
	members, err := w.rig.StartEtcd(ctx, 1, "--bcrypt-cost", "4")
	must(w, err)
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{members[0].URL}})
	must(w, err)
	defer etcd.Close()
	failure := func(_ any, err error) error { return err }
	must(w, errors.Join(
		failure(etcd.UserAdd(ctx, "root", "unused")), failure(etcd.UserGrantRole(ctx, "root", "root")),
		failure(etcd.UserAdd(ctx, name, password)), failure(etcd.RoleAdd(ctx, name)), failure(etcd.UserGrantRole(ctx, name, name)),
		failure(etcd.RoleGrantPermission(ctx, name, "/muster/", "/muster0", clientv3.PermissionType(clientv3.PermReadWrite))),
		failure(etcd.AuthEnable(ctx)),
	))
	return members[0].URL
}

func volumeOf(pod v1.PodSpec, mount v1.VolumeMount) v1.Volume {
	return pod.Volumes[slices.IndexFunc(pod.Volumes, func(v v1.Volume) bool { return v.Name == mount.Name })]
}

// startInstalledDaemon stands in for a kubelet: it runs the daemon's container with its own
// arguments and Secrets. Only the paths and the addresses differ. It returns the gRPC address.
func (w *world) startInstalledDaemon() (*rig.Process, string) {
	w.Helper()
	pod, root := w.installedPod().Spec, w.TempDir()
	container := pod.Containers[0]
	for _, mount := range container.VolumeMounts {
		dir := filepath.Join(root, mount.MountPath)
		must(w, os.MkdirAll(dir, 0o755))
		source := volumeOf(pod, mount).Secret
		if source == nil {
			continue
		}
		secret, err := w.cluster.CoreV1().Secrets(system).Get(w.Context(), source.SecretName, metav1.GetOptions{})
		must(w, err)
		for _, item := range source.Items {
			must(w, os.WriteFile(filepath.Join(dir, item.Path), secret.Data[item.Key], 0o600))
		}
	}

	address, args := rig.FreeAddress(), slices.Clone(container.Command[1:])
	onThisMachine := strings.NewReplacer("=/", "="+root+"/", "=:7440", "="+address, "=:7441", "="+rig.FreeAddress())
	for _, arg := range container.Args {
		args = append(args, onThisMachine.Replace(arg))
	}
	program, err := rig.Build("cmd/" + container.Command[0])
	must(w, err)
	daemon, err := w.rig.Start(program, args...)
	must(w, err)
	return daemon, address
}

func TestTheChartsDaemonLogsInToEtcd(t *testing.T) {
	const password = "a secret of etcd's"
	w := bare(t)
	var err error
	w.cluster, err = w.rig.StartCluster(t.Context(), currentRelease)
	must(t, err)
	w.writeFile("etcd-password.txt", password+"\n")
	w.shell("ETCD_URLS=" + w.startEtcdWithUser("muster", password) + "\n" + w.commandsIn("docs/guides/daemon-in-cluster.md", "On etcd")[0])

	daemon, address := w.startInstalledDaemon()
	w.shell(`kubectl -n kube-system get secret muster-daemon -o go-template='{{index .data "admin.yaml" | base64decode}}' > admin.yaml`)
	must(t, daemon.Await(t.Context(), func() error {
		_, err := w.tryShell("muster add n1 --config admin.yaml --servers " + address)
		return err
	}))

	pod := w.installedPod().Spec
	for _, mount := range pod.Containers[1].VolumeMounts {
		if secret := volumeOf(pod, mount).Secret; secret != nil && secret.SecretName == "muster-etcd" {
			t.Errorf("the shim has etcd's password too, in %s", mount.MountPath)
		}
	}
}

func TestTheChartRefusesAnIncompleteEtcdLogin(t *testing.T) {
	t.Parallel()
	w := bare(t)
	for daemon, want := range map[string]string{
		"etcd: {endpoints: [http://a:1], username: a}":                        "give both or neither",
		"etcd: {endpoints: [http://a:1], passwordSecret: a}":                  "give both or neither",
		"nodeName: a, etcd: {username: a, passwordSecret: a}":                 "no endpoints",
		"etcd: {endpoints: [http://a:1]}, extraArgs: {etcd-password-file: a}": "set daemon.etcd.passwordSecret",
	} {
		if _, err := w.render("daemon: {enabled: true, " + daemon + "}"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", daemon, err, want)
		}
	}
}

// helm upgrade --reuse-values gives the chart no defaults for the values that are new to a release.
func TestTheChartNeedsNoEtcdLogin(t *testing.T) {
	t.Parallel()
	pod := bare(t).renderPod("daemon: {enabled: true, etcd: {endpoints: [http://a:1], username: null, passwordSecret: null}}")
	if args := strings.Join(pod.Containers[0].Args, " "); strings.Contains(args, "--etcd-") {
		t.Errorf("the daemon's arguments are %s", args)
	}
}

// The daemon saves a backup there before it migrates a store, and its root file system is read-only.
func TestTheChartsDaemonOnEtcdCanWriteItsDataDirectory(t *testing.T) {
	t.Parallel()
	pod := bare(t).renderPod("daemon: {enabled: true, etcd: {endpoints: [http://a:1]}}")
	daemon := pod.Containers[0]
	i := slices.IndexFunc(daemon.VolumeMounts, func(m v1.VolumeMount) bool { return slices.Contains(daemon.Args, "--data-dir="+m.MountPath) })
	if i < 0 {
		t.Fatalf("no volume is mounted at the data directory: %v", daemon.Args)
	}
	if mount := daemon.VolumeMounts[i]; mount.ReadOnly || mount.Name != "data" || volumeOf(pod, mount).EmptyDir == nil {
		t.Errorf("the data directory is %+v, want a writable emptyDir named data", mount)
	}
}

func TestTheWayBackGivesTheEarlierChartANewPrefix(t *testing.T) {
	w := bare(t)
	var err error
	w.cluster, err = w.rig.StartCluster(t.Context(), currentRelease)
	must(t, err)
	earlier := filepath.Join(lastRelease(t).Source, "deploy", "chart")
	w.shell("helm install muster " + earlier + ` -n kube-system --set 'image.tag=earlier,daemon.enabled=true,daemon.etcd.endpoints={https://a.example:2379}'
		helm upgrade muster deploy/chart -n kube-system --reuse-values --set image.tag=later,backup.claim=kept`)

	steps := w.commandsIn("docs/guides/upgrade.md", "On etcd")
	w.shell(steps[0])
	w.shell(strings.ReplaceAll(steps[2], "EARLIER_CHART", earlier))
	daemon := w.installedPod().Spec.Containers[0]
	if !strings.HasSuffix(daemon.Image, ":earlier") || !slices.Contains(daemon.Args, "--etcd-prefix=/muster/restored/") {
		t.Errorf("the daemon is %s %q", daemon.Image, daemon.Args)
	}
}
