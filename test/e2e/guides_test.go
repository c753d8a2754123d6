package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/testing/netboxsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
)

// withGuidesFleet makes the fleet that the guides show: two racks of three machines, and all but the last have a Node.
func withGuidesFleet(t *testing.T) *world {
	w := withCluster(t, currentRelease)
	w.startShim("drain: {enabled: true}\n", "--leader-elect=false")
	sheet := "name,rack,ip,serial,mac,uuid\n"
	var names []string
	for i := range 6 {
		rack := fmt.Sprint("r", 12+i/3)
		names = append(names, fmt.Sprintf("%s-n%02d", rack, 1+i%3))
		sheet += fmt.Sprintf("%s,%s,192.0.2.%[3]d,470XVD%[3]d,00:00:5e:00:53:0%[3]d,4c4c4544-0037-3010-8058-b4c04f56443%[3]d\n", names[i], rack, i+1)
	}
	w.writeFile("fleet.csv", sheet)
	w.run("import", "fleet.csv", "--set", "cluster=prod", "--set", "zone=fra-a")
	for _, name := range names[:5] {
		w.join(name, func(n *v1.Node) { n.Status.NodeInfo.KubeletVersion = "v1.34.3" })
	}
	w.await(func() error {
		ready := w.run("list", "--node", "ready", "-o", "name")
		return unless(ready == "r12-n01\nr12-n02\nr12-n03\nr13-n01\nr13-n02\n" && w.run("nodes", "--outcome", "waiting", "-o", "name") == "", "Ready are: %s", ready)
	})
	for _, name := range names[:5] {
		w.awaitInitialised(name)
	}
	return w
}

func TestTheGuidesShowWhatTheCommandsPrint(t *testing.T) {
	guides := map[string]func(*reader){
		"guides/find-machines":    func(*reader) {},
		"guides/rack-maintenance": func(*reader) {},
		"guides/move-a-machine":   func(*reader) {},
		"guides/manage-from-git":  func(*reader) {},
		"guides/undo-a-mistake":   func(*reader) {},
		"guides/import-machines":  func(r *reader) { r.writeFile("servers.csv", r.page.Blocks("csv")[0]) },
		"guides/decommission": func(r *reader) {
			r.until("kubectl drain")
			r.awaitNode("r13-n02", "was cordoned", func(n *v1.Node) bool { return n.Spec.Unschedulable })
			r.until("muster retire")
			r.edit("r13-n02", notReady)
		},
		"guides/replace-a-board": func(r *reader) {
			r.rest("POST", "/v1/instances:enroll", `{"name": "ubuntu", "hardware": {"serial": "9BRD092",
				"systemUuid": "4c4c4544-0039-3010-8058-b4c04f560092", "macs": ["00:00:5e:00:53:92"]}}`)
		},
		"guides/bring-up-a-rack": func(r *reader) {
			r.next()
			// muster enroll would send this computer's MACs, so the machines use curl.
			for i := 1; i <= 2; i++ {
				r.shell(fmt.Sprintf(`curl --fail --cacert %s --oauth2-bearer "$(sed -n 's/^token: //p' enroll.yaml)" %s/v1/instances:enroll \
					-d '{"name": "host-%d", "hardware": {"serial": "7XK2M9%d", "macs": ["00:00:5e:00:53:4%[3]d"]}}'`, r.daemon.CAFile(), r.daemon.URL(), i, i+2))
			}
			r.until("muster list --rack")
			r.join("r14-n01")
			r.join("r14-n02")
		},
		"guides/follow-netbox": func(r *reader) {
			netbox := r.startNetBox("4.6")
			r.actual["https://netbox.example.com"] = netbox.URL
			netbox.add(1, func(m *netboxsim.Machine) { m.Name, m.Rack, m.Serial = "r12-n01", "r12", "470XVD1" })
			netbox.add(41, func(m *netboxsim.Machine) { m.Name, m.Rack, m.Position = "r14-n01", "r14", 1 })
		},
		"guides/back-up-and-restore": func(r *reader) { r.actual["/var/lib/muster"] = filepath.Join(r.rig.Dir, "restored") },
		"tutorials/first-node":       func(r *reader) { r.shell(r.page.Blocks("sh")[1]) },
	}
	for name, prepare := range guides {
		t.Run(name, func(t *testing.T) {
			r := withGuidesFleet(t).reader("docs/" + name + ".md")
			prepare(r)
			r.finish()
		})
	}
}

// TestTheFirstStepsStartADaemon starts the daemon as this tutorial does. Here it needs other ports.
func TestTheFirstStepsShowWhatTheCommandsPrint(t *testing.T) {
	t.Parallel()
	w := bare(t)
	w.daemon = w.rig.NewDaemon()
	muster, err := rig.Build("cmd/muster")
	must(t, err)
	address := rig.FreeAddress()
	daemon, err := w.rig.Start(muster, "serve", "--dev", "--data-dir", w.daemon.DataDir, "--grpc-listen", rig.FreeAddress(), "--http-listen", address)
	must(t, err)
	must(t, daemon.Await(t.Context(), func() error {
		_, err := w.tryShell("curl --fail " + address + "/readyz && test -f $MUSTER_DATA_DIR/client.yaml")
		return err
	}))
	r := w.reader("docs/tutorials/first-steps.md")
	r.actual["localhost:7441"] = address
	r.finish()
	w.fetch("http://" + address + "/ui/")
}

func TestTheGuideToAutoscalingShowsWhatTheCommandsPrint(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.allowControl()
	for i := 1; i <= 3; i++ {
		w.newHost(fmt.Sprint("gpu-", i), "redfish")
	}
	a := w.startScalingShim()
	r := w.reader("docs/guides/autoscale.md")
	r.until("muster pool list")
	w.run("pool", "set", "gpu", "--min-off-time", "0s")
	w.run("maintenance", "start", "gpu-3")
	w.awaitGroup(a, "gpu", "0-2, 0:")
	w.run("maintenance", "start", "gpu-2") // so that the first is started
	must(t, a.Increase(t.Context(), "gpu", 1))
	w.awaitGroup(a, "gpu", "0-1, 1: gpu-1 running")
	w.run("maintenance", "end", "gpu-2")
	r.finish()
}

func TestTheGuideToLoadBalancersShowsWhatTheCommandsPrint(t *testing.T) {
	w := withOwnCluster(t, currentRelease)
	w.startServiceShim("prod")
	w.reader("docs/guides/load-balancers.md").finish()
}

func TestTheGuideToUpgradingShowsWhatTheCommandsPrint(t *testing.T) {
	w := withSample(t, filepath.Join(rig.Root(), "test", "e2e", "testdata", "format2"))
	w.writeFile("journal", w.daemon.Log())
	r := w.reader("docs/guides/upgrade.md")
	r.actual["journalctl -u muster -o cat"], r.actual["/var/lib/muster"] = "cat journal", w.daemon.DataDir
	r.finish()
}
