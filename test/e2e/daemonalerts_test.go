package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const daemonAlerts = "deploy/prometheus/daemon-alerts.yaml"

func TestTheDaemonsAlertsFireOncePerInventory(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil {
		must(t, fmt.Errorf("promtool %w; it comes with Prometheus", rig.ErrMissing))
	}
	for _, args := range [][]string{
		{"check", "rules", filepath.Join(rig.Root(), daemonAlerts)},
		{"test", "rules", "testdata/daemon-alerts_test.yaml"},
	} {
		if output, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}

func TestTheDaemonsAlertsNameCommandsThatWork(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	for _, command := range regexp.MustCompile(`: muster ([^"]+)"`).FindAllStringSubmatch(w.read(filepath.Join(rig.Root(), daemonAlerts)), -1) {
		w.run(strings.Fields(command[1])...)
	}
}
