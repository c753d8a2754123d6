package e2e

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/fleet/fields"
	"github.com/muster-ccm/muster/internal/testing/netboxsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A source is a simulated NetBox, with the command that follows it.
type source struct {
	*world
	*netboxsim.Server
	command []string
}

func (w *world) startNetBox(version string) *source {
	n := &source{world: w, Server: netboxsim.Start(version)}
	w.Cleanup(n.Close)
	w.writeFile("netbox.token", map[string]string{"3.7": netboxsim.TokenV1, "4.6": netboxsim.TokenV2}[version]+"\n")
	w.writeFile("netbox.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.Certificate().Raw})))
	n.command = []string{"sync", "netbox", n.URL, "--source", "netbox", "--netbox-token-file", "netbox.token", "--netbox-ca-file", "netbox.crt"}
	n.Edit(func(s *netboxsim.State) { s.Regions, s.MaxPageSize = map[string]string{"fra-a": "fra", "fra-b": ""}, 3 })
	return n
}

// add gives NetBox the server nID, after any edits.
func (n *source) add(id int, edits ...func(*netboxsim.Machine)) {
	m := &netboxsim.Machine{
		ID: id, Name: fmt.Sprint("n", id), Role: "server", Site: "fra-a", Type: "PowerEdge R650", Serial: fmt.Sprint("SN-", id),
		Rack: "r1", Position: float64(id) + 0.5, IPv4: fmt.Sprintf("192.0.2.%d/24", id),
		MACs: []string{fmt.Sprintf("00:00:5e:00:53:%02x", id)}, CustomFields: map[string]any{"k8s": "prod", "team": nil},
	}
	for _, edit := range edits {
		edit(m)
	}
	n.Edit(func(s *netboxsim.State) { s.Machines = append(s.Machines, m) })
}

func (n *source) change(name string, edit func(*netboxsim.Machine)) {
	n.Edit(func(s *netboxsim.State) {
		edit(s.Machines[slices.IndexFunc(s.Machines, func(m *netboxsim.Machine) bool { return m.Name == name })])
	})
}

func (n *source) remove(names ...string) {
	n.Edit(func(s *netboxsim.State) {
		s.Machines = slices.DeleteFunc(s.Machines, func(m *netboxsim.Machine) bool { return slices.Contains(names, m.Name) })
	})
}

// syncs runs the command, and checks what it prints. It must fail exactly if the pattern begins with "error",
// or counts invalid rows.
func (n *source) syncs(pattern string, args ...string) {
	n.Helper()
	output, err := n.muster("", slices.Concat(n.command, args)...)
	mustFail := strings.HasPrefix(pattern, "error") || strings.Contains(pattern, " invalid")
	if !regexp.MustCompile("(?s)"+pattern).MatchString(output) || (err != nil) != mustFail || strings.Contains(output, "hunter2") {
		n.Fatalf("sync %q printed, with the error %v:\n%s\nwant %s", args, err != nil, output, pattern)
	}
}

// has checks some fields of a record, each as COLUMN=TEXT.
func (n *source) has(name string, want ...string) {
	n.Helper()
	in := new(musterv1.Instance)
	must(n, protojson.Unmarshal([]byte(n.rest("GET", "/v1/instances/"+name, "")), in))
	for _, f := range fields.Columns {
		got := f.Column + "=" + f.Cell(in)
		if i := slices.IndexFunc(want, func(w string) bool { return strings.HasPrefix(w, f.Column+"=") }); i >= 0 && want[i] != got {
			n.Errorf("%s has %s, want %s", name, got, want[i])
		}
	}
}

func TestRecordsAndNodesFollowNetBox(t *testing.T) {
	for _, version := range []string{"3.7", "4.6"} {
		t.Run(version, func(t *testing.T) {
			w := withCluster(t, currentRelease)
			n := w.startNetBox(version)
			n.command = append(n.command, "--filter", "role=server", "--map", "cluster=cf_k8s", "--map", "labels=tags",
				"--map", "labels.team=cf_team", "--prune", "--retire-status", "decommissioning")
			n.add(1, func(m *netboxsim.Machine) {
				m.IPv6, m.OutOfBandIP, m.ManagementMAC = "2001:db8::1/64", "198.51.100.1/24", "00:00:5e:00:53:f1"
				m.MACs, m.Tags, m.CustomFields["team"] = append(m.MACs, "00:00:5e:00:53:a1"), []string{"gpu"}, "Platform Team"
			})
			n.add(2, func(m *netboxsim.Machine) { m.Name = "n2.example.com" })
			n.add(3)
			n.add(4)
			n.add(5, func(m *netboxsim.Machine) { m.Status = "planned" })
			n.add(6, func(m *netboxsim.Machine) { m.Role = "switch" })
			n.add(7, func(m *netboxsim.Machine) { m.Name = "not a name" })
			n.add(8, func(m *netboxsim.Machine) { m.Name = "" })
			n.add(9, func(m *netboxsim.Machine) { m.Virtual, m.ID, m.Name, m.Cluster = true, 1, "vm", "vsan" })

			w.join("n2", running("192.0.2.2"), providerID("k3s://n2"), systemUUID("4c4c4544-0037-3010-8058-b4c04f560002"), ready)
			w.shell("kubectl get nodes -o json | muster import - --set cluster=prod")
			w.startShim("deletion: {after: 0s}\n")
			n.syncs("invalid: device/7 not a name: name:.*4 created, 1 updated, 1 invalid")
			n.syncs(`\n5 unchanged, 1 invalid`)
			n.remove("not a name")
			n.has("n1", "externalId=device/1", "cluster=prod", "region=fra", "zone=fra-a", "rack=r1", "rackUnit=1", "instanceType=PowerEdge-R650",
				"ip=192.0.2.1 2001:db8::1", "serial=SN-1", "macs=00:00:5e:00:53:01 00:00:5e:00:53:a1", "bmc=redfish://198.51.100.1",
				"labels=tags.netbox/gpu=true team=Platform-Team")
			n.has("n2", "externalId=device/2", "providerId=k3s://n2", "serial=SN-2")
			n.has("vm", "externalId=vm/1", "cluster=prod", "ip=192.0.2.9")
			for _, name := range []string{"n1", "n3", "n4"} {
				w.join(name, ready)
				w.awaitInitialised(name)
			}

			// A rename, new addresses and cleared fields, beside values that people have set.
			w.run("set", "n1", "--label", "own=yes", "--notes", "loud", "--bmc", "ipmi://198.51.100.1:624")
			w.run("set", "vm", "--rack", "r9")
			n.change("n1", func(m *netboxsim.Machine) {
				m.Name, m.Serial, m.IPv4, m.IPv6, m.OutOfBandIP = "renamed", "", "192.0.2.101/24", "", "198.51.100.101/24"
				m.Site, m.Rack, m.Position, m.Tags, m.CustomFields["team"] = "fra-b", "", 0, nil, nil
			})
			n.syncs("1 updated")
			n.has("renamed", "externalId=device/1", "ip=192.0.2.101", "serial=", "region=", "zone=fra-b", "rack=", "rackUnit=",
				"labels=own=yes", "notes=loud", "bmc=ipmi://198.51.100.101:624")
			n.has("vm", "rack=r9")
			w.awaitAddresses("n1", "192.0.2.101")
			w.awaitLabel("n1", "tags.netbox/gpu", "")

			// A board is swapped, and NetBox hears of it later.
			w.run("set", "n2", "--uuid", "4c4c4544-0037-3010-8058-b4c04f560022", "--serial", "NEW", "--mac", "00:00:5e:00:53:b2")
			n.syncs("warning: n2: its board has been replaced")
			n.has("n2", "serial=NEW", "macs=00:00:5e:00:53:b2")

			// A move waits for the Node to go.
			w.awaitFleet("prod has 4 ready, 0 not, 1 without, 0 strange; none: vm", w.daemon)
			n.change("n2.example.com", func(m *netboxsim.Machine) {
				m.CustomFields["k8s"], m.Serial, m.MACs = "edge", "NEW", []string{"00:00:5e:00:53:c2"}
			})
			n.syncs(`cluster: its Node n2 in the cluster "prod" was Ready.*1 invalid`)
			w.deleteNode("n2")
			w.awaitFleet("prod has 3 ready, 0 not, 2 without, 0 strange; none: n2 vm", w.daemon)
			n.syncs("1 updated")
			n.has("n2", "cluster=edge", "macs=00:00:5e:00:53:c2")
			if record := w.rest("GET", "/v1/instances/n2", ""); strings.Contains(record, "k3s://") {
				t.Errorf("it keeps the old cluster's providerID: %s", record)
			}

			// None of these is a reason to retire a machine.
			n.change("n3", func(m *netboxsim.Machine) { m.Status = "offline" })
			n.change("n4", func(m *netboxsim.Machine) { m.Role = "storage" })
			n.change("renamed", func(m *netboxsim.Machine) { m.ID = 50 }) // it is deleted, and entered again
			n.syncs("stay as they are.*1 updated, 3 unchanged")
			n.has("renamed", "externalId=device/50", "state=ACTIVE", "notes=loud")

			n.change("n3", func(m *netboxsim.Machine) { m.Status = "decommissioning" })
			n.remove("n4")
			n.syncs("error: the daemon has held back 1 machine")
			n.has("n4", "state=ACTIVE")
			n.syncs("1 retired", "--force")
			w.edit("n3", notReady)
			w.awaitDeleted("n3")
			w.awaitEvent("n4", "InstanceRetired")
			if !w.exists("n4") || !w.exists("n1") {
				t.Error("a Ready Node was deleted")
			}
			n.add(30, func(m *netboxsim.Machine) { m.Name, m.IPv4 = "n3", "192.0.2.3/24" }) // its successor
			n.syncs("1 created")
		})
	}
}

func TestNoFailureOfNetBoxRetiresOrClearsAnything(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3.7", "4.6"} {
		t.Run(version, func(t *testing.T) { checkFailures(withDaemon(t).startNetBox(version)) })
	}
}

func checkFailures(n *source) {
	for id := 1; id <= 10; id++ {
		n.add(id)
	}
	n.add(11, func(m *netboxsim.Machine) { m.Virtual = true })
	n.command = append(n.command, "--prune")
	n.syncs("11 created")
	before := n.run("export")
	var all []*netboxsim.Machine
	n.Edit(func(s *netboxsim.State) { all = s.Machines })

	onLaterPage := func(do func(http.ResponseWriter, *http.Request) bool) func(*netboxsim.State) {
		return func(s *netboxsim.State) {
			s.Intercept = func(w http.ResponseWriter, r *http.Request) bool { return r.URL.Query().Has("id__gt") && do(w, r) }
		}
	}
	answers := func(code int, body string) func(http.ResponseWriter, *http.Request) bool {
		return func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(code)
			fmt.Fprint(w, body)
			return true
		}
	}
	asksAfter := func(id string) func(http.ResponseWriter, *http.Request) bool {
		return func(_ http.ResponseWriter, r *http.Request) bool {
			r.URL.RawQuery = regexp.MustCompile(`id__gt=\d+`).ReplaceAllString(r.URL.RawQuery, "id__gt="+id)
			return false
		}
	}
	hides := func(paths ...string) func(*netboxsim.State) { return func(s *netboxsim.State) { s.Hidden = paths } }
	for _, c := range []struct {
		failure func(*netboxsim.State)
		args    string
		want    string
	}{
		{onLaterPage(answers(500, `{"error": "no"}`)), "", "error: nothing was changed: NetBox answers 500"},
		{onLaterPage(answers(200, `{"count": 7, "results": [`)), "", "error: .*not NetBox's JSON"},
		{onLaterPage(answers(200, `{"count": 0, "next": null, "results": []}`)), "", "error: .*pages do not add up"},
		{onLaterPage(asksAfter("0")), "", "error: .*pages do not add up"},
		{onLaterPage(asksAfter("8")), "", "error: .*pages do not add up"},
		{hides("dcim/devices", "virtualization/virtual-machines"), "", "error: .*lists no machine"},
		{hides("dcim/devices"), "--force", "10 records of this source are not in the listing.*1 unchanged"},
		{hides("dcim/interfaces", "dcim/sites"), "--force", "regions stay as they are.*MACs stay as they are.*11 unchanged"},
		{func(s *netboxsim.State) { s.Machines = all[8:] }, "", "error: nothing was changed, because this disturbs many machines"},
		{func(s *netboxsim.State) {
			s.Machines = all[1:]
			s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
				return strings.HasSuffix(r.URL.Path, "/1/") && answers(404, "<html>the proxy</html>")(w, r)
			}
		}, "", "error: .*not NetBox's JSON"},
		{func(s *netboxsim.State) {
			s.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
				http.Redirect(w, r, "/login/", http.StatusFound)
				return true
			}
		}, "", "error: .*redirects to"},
		{hides(), "--filter rolle=server", `error: .*ignores the filter "rolle=server"`},
		{func(s *netboxsim.State) { // a machine is added just after they have been counted
			s.Machines = all[1:]
			s.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
				if r.URL.Query().Has("rolle") {
					s.Machines = all
				}
				return false
			}
		}, "--filter rolle=server", `error: .*ignores the filter "rolle=server" for devices`},
		{hides(), "--retire-status decomissioning", "error: .*--retire-status: .*not one of the available choices"},
		{hides(), "--filter has_primary_ip=yes", "error: .*ignores the filter"},
		{hides(), "--filter status=gone", "error: .*not one of the available choices"},
		{hides(), "--filter role=sever", "error: .*lists no machine"},
		{hides(), "--filter role=server --filter has_primary_ip=true --filter name__n=x", "11 unchanged"},
		{hides(), "--filter serial=SN-1", "no virtual machine is read.*1 unchanged"},
		{hides(), "--where role=sever", `error: .*--where takes no row; the column "role" has "server"`},
		{hides(), "--map zone=cf_typo", "error: .*there is no column"},
		{hides(), "--every 1m --force", "error: --force does not go with --every"},
		{hides(), "--netbox-ca-file=", "error: .*cannot verify NetBox"},
		{hides(), "--netbox-token-file netbox.crt", "error: NetBox's token must be one word"},
	} {
		n.Edit(func(s *netboxsim.State) {
			s.Machines, s.Hidden, s.Intercept = all, nil, nil
			c.failure(s)
		})
		n.syncs(c.want, strings.Fields(c.args)...)
		if after := n.run("export"); after != before {
			n.Fatalf("after %q the records are:\n%s", c.want, after)
		}
	}
}

func TestASyncThatRepeatsGoesOnThroughOutages(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	n := w.startNetBox("4.6")
	program, err := rig.Build("cmd/muster")
	must(t, err)
	sync, err := w.rig.Start(program, append(n.command, "--every", "1s", "--data-dir", w.daemon.DataDir)...)
	must(t, err)
	logs := func(words string) {
		t.Helper()
		must(t, sync.Await(t.Context(), func() error { return unless(strings.Contains(sync.Log(), words), "it has not said %q", words) }))
	}
	logs("NetBox lists no machine")
	w.daemon.Kill()
	n.add(1)
	logs("no daemon answers")
	must(t, w.daemon.Start(t.Context()))
	logs("1 unchanged")
	must(t, sync.Stop())

	w.says("status", "Last successful import: netbox ")
	w.says("history", "created n1")
	if metrics := w.rest("GET", "/metrics", ""); !regexp.MustCompile(`muster_source_last_success_timestamp_seconds{source="netbox"} 1`).MatchString(metrics) {
		t.Error("the metrics lack the source's last success")
	}
}

// NetBox's own client must find the simulator's paging, filters and objects as it expects them.
func TestPynetboxReadsTheSimulator(t *testing.T) {
	t.Parallel()
	if exec.Command("/usr/bin/python3", "-c", "import pynetbox").Run() != nil {
		must(t, fmt.Errorf("pynetbox %w; install python3-pynetbox", rig.ErrMissing))
	}
	for _, version := range []string{"3.7", "4.6"} {
		w := bare(t)
		n := w.startNetBox(version)
		for id := 1; id <= 7; id++ {
			n.add(id, func(m *netboxsim.Machine) { m.Virtual, m.Tags = id == 7, []string{"gpu"} })
		}
		w.writeFile("read.py", `
import pynetbox, sys
nb = pynetbox.api(sys.argv[1], token=sys.argv[2])
nb.http_session.verify = "netbox.crt"
d = nb.dcim.devices.get(2)
print(nb.version, len(list(nb.dcim.devices.all())), len(list(nb.dcim.devices.filter(unknown="x"))), nb.dcim.devices.count(name="n3"),
      nb.dcim.devices.get(99), d.site.slug, d.site.region.slug, d.primary_ip4, d.device_type.model, d.status.value, d.tags[0].slug,
      [i.mac_address for i in nb.dcim.interfaces.filter(device_id=2)], [v.name for v in nb.virtualization.virtual_machines.all()])`)
		got := w.shell("/usr/bin/python3 read.py " + n.URL + " " + netboxsim.TokenV1)
		if want := version + " 6 6 1 None fra-a fra 192.0.2.2/24 PowerEdge R650 active gpu ['00:00:5E:00:53:02'] ['n7']\n"; got != want {
			t.Errorf("pynetbox reads\n%swant\n%s", got, want)
		}
	}
}

func TestTheChartsSyncRunsWithItsArguments(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	n := w.startNetBox("4.6")
	n.add(1)
	text, err := w.render(fmt.Sprintf("syncNetBox: {url: %q, secret: s, privateCA: true, args: [--filter=role=server]}", n.URL), "-s templates/sync-netbox.yaml")
	must(t, err)
	var deployment appsv1.Deployment
	must(t, yaml.UnmarshalStrict([]byte(text), &deployment))
	w.shell("muster token create sync-netbox --role editor -o cloud-config > client.yaml; cp netbox.crt netbox-ca.crt")

	container := deployment.Spec.Template.Spec.Containers[0]
	args := container.Command[1:]
	for _, arg := range container.Args {
		args = append(args, strings.Replace(arg, container.VolumeMounts[0].MountPath, w.rig.Dir, 1))
	}
	program, err := rig.Build("cmd/" + container.Command[0])
	must(t, err)
	sync, err := w.rig.Start(program, args...)
	must(t, err)
	must(t, sync.Await(t.Context(), func() error { return unless(strings.Contains(sync.Log(), "1 created"), "it has created nothing") }))

	if _, err := w.render("syncNetBox: {url: 'https://a', secret: s, args: [--every=1s]}"); err == nil || !strings.Contains(err.Error(), "set syncNetBox.every") {
		t.Errorf("a flag that the chart owns gives %v", err)
	}
}

func TestPendingMachinesDoNotCountTowardsTheGuard(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	n := w.startNetBox("4.6")
	for id := 1; id <= 8; id++ {
		w.rest("POST", "/v1/instances:enroll", fmt.Sprintf(`{"name": "n%d", "addresses": [{"address": "198.51.100.%[1]d"}], "hardware": {"serial": "SN-%[1]d"}}`, id))
		n.add(id)
	}
	n.syncs("8 updated")
	n.has("n8", "ip=192.0.2.8", "state=PENDING")
}

func TestASyncGivesNoRecordToAnotherMachine(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	n := w.startNetBox("4.6")
	n.command = append(n.command, "--retire-status", "decommissioning")

	// Two sites have an n1, and the record is that of the second. n3 has nothing but its name in common with its record.
	w.run("add", "n1", "--ip", "192.0.2.2")
	w.run("add", "n3", "--ip", "198.51.100.3", "--serial", "OTHER")
	w.run("add", "gone", "--source", "netbox")
	n.add(1)
	n.add(2, func(m *netboxsim.Machine) { m.Name, m.Site = "n1", "fra-b" })
	n.add(3)
	n.add(4, func(m *netboxsim.Machine) { m.Serial = "" })
	n.add(5)
	n.syncs("device/1 n1: only its name.*device/3 n3: only its name.*2 created, 1 updated, 2 invalid.*retire them: gone")
	n.has("n1", "externalId=device/2", "ip=192.0.2.2")
	n.Edit(func(s *netboxsim.State) {
		s.Machines = slices.DeleteFunc(s.Machines, func(m *netboxsim.Machine) bool { return m.ID == 1 || m.ID == 3 })
	})

	swapIDs := func() {
		n.Edit(func(s *netboxsim.State) { s.Machines[0].ID, s.Machines[2].ID = s.Machines[2].ID, s.Machines[0].ID })
	}
	swapIDs()
	n.syncs("its id is that of n1, but its name and serial are those of n5.*1 unchanged, 2 invalid")
	swapIDs()

	// A successor takes the name of a machine that NetBox still has.
	n.change("n4", func(m *netboxsim.Machine) { m.Name, m.Status = "n4-old", "decommissioning" })
	n.add(6, func(m *netboxsim.Machine) { m.Name, m.Serial = "n4", "" })
	n.syncs("1 created.*1 retired", "--where", "status=active")

	// The sync made this record, so its first board has no UUID.
	w.rest("POST", "/v1/instances:enroll", `{"name": "fresh", "hardware": {"systemUuid": "4c4c4544-0037-3010-8058-b4c04f560022", "serial": "NEW"}}`)
	w.run("approve", "fresh", "--replaces", "n5")
	n.syncs("n5: its board has been replaced")
	n.has("n5", "serial=NEW", "macs=")
	n.change("n5", func(m *netboxsim.Machine) { m.Serial = "NEW" }) // its network card has stayed
	n.syncs("1 updated")
	n.has("n5", "serial=NEW", "macs=00:00:5e:00:53:05")
}

func TestReplaceClearsOnlyWhatAFileSpeaksOf(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	n := &source{world: w}
	w.run("add", "edge-n1", "--cluster", "edge", "--alias", "n1", "--ip", "192.0.2.1,2001:db8::1", "--serial", "A", "--bmc", "ipmi://198.51.100.1")
	for _, file := range []string{
		"kind: BareMetalHost\nmetadata: {name: n1}",
		"kind: Hardware\napiVersion: tinkerbell.org/v1alpha1\nmetadata: {name: n1}",
		"name,aliases,IPv4\nn1,,192.0.2.1\n",
	} {
		w.writeFile("machines", file)
		w.run("import", "machines", "--replace", "--name-prefix", "edge-", "--set", "cluster=edge")
		n.has("edge-n1", "aliases=n1", "ip=192.0.2.1 2001:db8::1", "serial=A", "bmc=ipmi://198.51.100.1")
	}
}
