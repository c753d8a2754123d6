package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const daemonAlerts = "deploy/prometheus/daemon-alerts.yaml"

func TestTheDaemonsAlertsFireOncePerInventory(t *testing.T) {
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

func TestTheDaemonsAlertsUseMetricsAndCommandsThatExist(t *testing.T) {
	w := withDaemon(t)
	w.shell("printf 'name\\nn1\\n' | muster import - --source sheet") // a source has metrics only after its first import
	rules := w.read(filepath.Join(rig.Root(), daemonAlerts))
	metrics := strings.Split(w.rest("GET", "/metrics", ""), "\n")

	for _, selector := range regexp.MustCompile(`(muster_\w+)(\{[^}]*\})?`).FindAllStringSubmatch(rules, -1) {
		labels := regexp.MustCompile(`\w+="[^"]*"`).FindAllString(selector[2], -1)
		matches := func(series string) bool {
			lacks := func(label string) bool { return !strings.Contains(series, label) }
			return strings.HasPrefix(series, selector[1]) && !slices.ContainsFunc(labels, lacks)
		}
		if !slices.ContainsFunc(metrics, matches) {
			t.Errorf("the daemon has no %s", selector[0])
		}
	}
	for _, command := range regexp.MustCompile(`: muster ([^"]+)"`).FindAllStringSubmatch(rules, -1) {
		w.run(strings.Fields(command[1])...)
	}
}
