package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTheChartsJobThinsOutBackupsOnlyAfterAGoodOne(t *testing.T) {
	w := bare(t)
	var err error
	w.cluster, err = w.rig.StartCluster(t.Context(), currentRelease)
	must(t, err)
	w.writeFile("values.yaml", "{daemon: {enabled: true, nodeName: a}, backup: {claim: kept, keepDays: 3}}")
	w.shell("helm install muster deploy/chart -n kube-system -f values.yaml")
	daemon, address := w.startInstalledDaemon()

	// This stands in for a kubelet and the cluster's DNS.
	job, err := w.cluster.BatchV1().CronJobs(system).Get(t.Context(), "muster-backup", metav1.GetOptions{})
	must(t, err)
	pod := job.Spec.JobTemplate.Spec.Template.Spec
	source := volumeOf(pod, pod.Containers[0].VolumeMounts[0]).Secret
	secret, err := w.cluster.CoreV1().Secrets(system).Get(t.Context(), source.SecretName, metav1.GetOptions{})
	must(t, err)
	w.writeFile(source.Items[0].Path, strings.Replace(string(secret.Data[source.Items[0].Key]), "muster.kube-system.svc:7440", address, 1))
	command := strings.Join(slices.Concat(pod.Containers[0].Command, pod.Containers[0].Args), " ")
	command = strings.NewReplacer("/backups", "backups", "/etc/muster/", "").Replace(command)

	dir := filepath.Join(w.rig.Dir, "backups")
	must(t, os.Mkdir(dir, 0o700))
	addOld := func() {
		for day := range 28 {
			w.writeFile(fmt.Sprintf("backups/muster-200102%02dT000000Z.backup", day+1), "an earlier backup")
		}
	}
	list := func() []string { return strings.Fields(w.shell("ls -A backups")) }
	addOld()
	must(t, daemon.Await(t.Context(), func() error {
		_, err := w.tryShell(command)
		return err
	}))
	kept := list()
	if len(kept) != 24 {
		t.Fatalf("the job has left %q", kept)
	}
	w.shell("muster restore --dry-run backups/" + kept[23])
	if _, err := w.tryShell("muster list --config client.yaml"); !strings.Contains(fmt.Sprint(err), "has the role backup") {
		t.Errorf("listing with the job's token: %v", err)
	}

	must(t, daemon.Stop())
	addOld()
	before := list()
	if _, err := w.tryShell(command); err == nil || !slices.Equal(list(), before) {
		t.Errorf("without a daemon the job ends with %v, and leaves %q", err, list())
	}
}

func TestTheChartScrapesWithAViewersTokenOnlyOverVerifiedTLS(t *testing.T) {
	t.Parallel()
	const values = "{daemon: {enabled: true, nodeName: a}, serviceMonitor: {enabled: true, withToken: true}}"
	w := bare(t)
	var secret v1.Secret
	w.rendered("secrets.yaml", values, &secret)
	var monitor struct {
		Spec struct {
			Endpoints []struct {
				Authorization struct{ Credentials v1.SecretKeySelector }
				TLSConfig     struct {
					InsecureSkipVerify bool
					CA                 struct{ Secret v1.SecretKeySelector }
				}
			}
		}
	}
	w.rendered("servicemonitor.yaml", values, &monitor)
	endpoint := monitor.Spec.Endpoints[1]
	token, ca := endpoint.Authorization.Credentials, endpoint.TLSConfig.CA.Secret
	if token.Name != secret.Name || ca.Name != secret.Name || len(secret.Data[ca.Key]) == 0 || endpoint.TLSConfig.InsecureSkipVerify {
		t.Errorf("the daemon's endpoint is %+v", endpoint)
	}
	if seeded := fmt.Sprintf("role: viewer\n  secret: %s\n", secret.Data[token.Key]); !strings.Contains(string(secret.Data["tokens.yaml"])+"\n", seeded) {
		t.Errorf("the daemon is not given that token:\n%s", secret.Data["tokens.yaml"])
	}
}
