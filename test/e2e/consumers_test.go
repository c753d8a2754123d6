package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

func (w *world) needs(program, from string) {
	if _, err := exec.LookPath(program); err != nil {
		must(w, fmt.Errorf("%s %w; it comes with %s", program, rig.ErrMissing, from))
	}
}

func withConsumersMachines(t *testing.T) *world {
	w := withDaemon(t)
	w.run("add", "n1", "--cluster", "prod", "--zone", "fra-a", "--rack", "r1", "--instance-type", "R650.xs", "--pool", "gpu",
		"--ip", "192.0.2.1", "--bmc", "ipmi://198.51.100.1:624", "--serial", "{{ 6*7 }}", "--notes", "{% raw %}{{ lookup('pipe', 'id') }}",
		"--label", "example.com/gpu=a100")
	w.run("add", "n2", "--ip", "2001:db8::2")
	w.run("add", "n3")
	w.rest("POST", "/v1/instances:enroll", `{"name": "pending", "addresses": [{"address": "192.0.2.9"}], "hardware": {"serial": "SN-9"}}`)
	return w
}

func TestAnsibleReadsTheInventoryAndEvaluatesNothingInIt(t *testing.T) {
	t.Parallel()
	w := withConsumersMachines(t)
	w.needs("ansible-playbook", "ansible-core")
	const ansible = "export LC_ALL=C.UTF-8 ANSIBLE_INVENTORY_UNPARSED_FAILED=1; "
	graph := w.shell(ansible + "ansible-inventory -i deploy/ansible/muster --graph 2>&1")
	want := "@all: @cluster_prod: n1 @muster_machines: n1 n2 n3 @pool_gpu: n1 @rack_r1: n1 @type_R650_xs: n1 @ungrouped: @zone_fra_a: n1"
	for _, group := range strings.Split(want, " @")[1:] {
		if got := strings.Join(strings.Fields(strings.NewReplacer("|", "", "--", "").Replace(graph)), " "); !strings.Contains(got, "@"+group) {
			t.Errorf("the graph lacks %s: %s", group, got)
		}
	}
	if strings.Contains(graph, "pending") || strings.Contains(graph, "WARNING") {
		t.Errorf("the graph is:\n%s", graph)
	}

	// debug runs on the controller, so nothing connects to the machine.
	w.writeFile("play.yaml", `
- hosts: zone_fra_a
  gather_facts: false
  tasks:
    - debug: {msg: "seen {{ muster_serial }} {{ muster_notes | length }} {{ ansible_host }} {{ muster_labels['example.com/gpu'] }}"}`)
	if output := w.shell(ansible + "ansible-playbook -i deploy/ansible/muster play.yaml"); !strings.Contains(output, "seen {{ 6*7 }} 35 192.0.2.1 a100") {
		t.Errorf("the playbook printed:\n%s", output)
	}
}

func TestPrometheusDiscoversMachinesAndTheirBMCs(t *testing.T) {
	w := withConsumersMachines(t)
	w.needs("promtool", "Prometheus")
	w.writeFile("muster.token", w.run("token", "create", "--role", "viewer"))
	config, err := os.ReadFile(filepath.Join(rig.Root(), "deploy", "prometheus", "scrape-machines.yaml"))
	must(t, err)
	w.writeFile("prometheus.yaml", strings.NewReplacer("muster.example.com:7441", w.daemon.HTTPAddr,
		"/etc/prometheus/muster-ca.crt", w.daemon.CAFile(), "/etc/prometheus/", w.rig.Dir+"/").Replace(string(config)))

	// promtool only lists the targets, and scrapes none.
	for job, want := range map[string]string{
		"machines": "192.0.2.1:9100 n1 a100 , [2001:db8::2]:9100 n2  , ",
		"bmcs":     "127.0.0.1:9290 n1 a100 198.51.100.1, ",
	} {
		var targets []struct{ DiscoveredLabels, Labels map[string]string }
		w.await(func() error { // it waits out its whole timeout, which may be too short on a busy machine
			must(t, json.Unmarshal([]byte(w.shell("promtool check service-discovery --timeout 1s prometheus.yaml "+job+" 2>log")), &targets))
			return unless(len(targets) > 0, "promtool finds no target: %s", w.read(filepath.Join(w.rig.Dir, "log")))
		})
		var found []string
		for _, target := range targets {
			found = append(found, fmt.Sprintf("%s %s %s %s, ", target.Labels["__address__"], target.Labels["instance"],
				target.DiscoveredLabels["__meta_muster_label_example_com_gpu"], target.Labels["__param_target"]))
		}
		slices.Sort(found) // promtool lists them in any order
		if got := strings.Join(found, ""); got != want {
			t.Errorf("%s: got %q, want %q", job, got, want)
		}
	}

	if none := w.rest("GET", "/v1/discovery/prometheus?zone=other", ""); none != "[]\n" {
		t.Errorf("no targets are %q", none)
	}
	for _, query := range []string{"port=70000", "target=pdu", "zome=a"} {
		if _, err := w.daemon.REST(t.Context(), "GET", "/v1/discovery/prometheus?"+query, ""); err == nil || !strings.Contains(err.Error(), "400") {
			t.Errorf("%s gives %v", query, err)
		}
	}
}
