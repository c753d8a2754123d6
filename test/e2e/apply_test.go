package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnApplyFitsEtcdsLimitsAndItsSourceSurvivesARestore(t *testing.T) {
	t.Parallel()
	w := bare(t)
	etcd, err := w.rig.StartEtcd(t.Context(), 1, "--unsafe-no-fsync")
	must(t, err)
	w.startReplicas([]string{"--etcd", etcd[0].URL})
	applies := func(w *world, manifests, want string) {
		t.Helper()
		if output, err := w.muster(manifests, "apply", "-f", "-", "--prune", "--yes"); err != nil || !strings.Contains(output, want) {
			t.Fatalf("want %s, got %v:\n%s", want, err, output)
		}
	}
	const subnet = "- {kind: Subnet, name: lan, cidr: 192.0.2.0/24}\n"
	all := subnet + "- {kind: BootProfile, name: web, userData: x}\n- {kind: MachinePool, name: gpus, cluster: prod}\n"
	for i := range 300 {
		all += fmt.Sprintf("- {kind: Machine, name: n%d, cluster: prod, bootProfile: web}\n", i)
	}
	applies(w, all, "303 created")
	backup := filepath.Join(w.rig.Dir, "muster.backup")
	w.run("backup", backup)

	for _, w := range []*world{w, w.restored(backup, w.daemon.TokenFile())} {
		applies(w, subnet, "1 unchanged, 302 pruned")
		applies(w, all, "2 created, 300 updated, 1 unchanged")
	}
}
