package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

// addBondedMachine registers n1, with both families on a VLAN over a bond, and with texts that would break a careless template.
func (w *world) addBondedMachine() {
	const macs = "00:00:5e:00:53:01,00:00:5e:00:53:02"
	w.run("subnet", "set", "v4", "--cidr", "192.0.2.0/24", "--gateway", "192.0.2.1", "--dns", "192.0.2.53", "--vlan", "112", "--mtu", "9000")
	w.run("subnet", "set", "v6", "--cidr", "2001:db8::/64", "--gateway", "2001:db8::1", "--vlan", "112", "--mtu", "9000")
	w.run("add", "n1", "--id", "i-1", "--ip", "192.0.2.7,2001:db8::7", "--mac", macs, "--uplink", macs, "--bond-mode", "802.3ad",
		"--cluster", "prod", "--serial", `a": {'b' #$(c)`, "--variable", `disk=/dev/"x": y`)
}

func (w *world) storeExample(name, example string, args ...string) {
	w.Helper()
	dir := filepath.Join(rig.Root(), "deploy/hooks/profiles", example)
	files, err := os.ReadDir(dir)
	must(w, err)
	for _, file := range files {
		args = append(args, "--"+file.Name(), filepath.Join(dir, file.Name()))
	}
	w.run(append([]string{"profile", "set", name}, args...)...)
}

// cloudInit runs Python with cloud-init's modules.
func (w *world) cloudInit(args ...string) string {
	w.Helper()
	python := func(args ...string) ([]byte, error) {
		cmd := exec.Command("/usr/bin/python3", args...)
		cmd.Dir, cmd.Env = w.rig.Dir, append(w.rig.Environment(), "PYTHONPATH="+os.Getenv("CLOUD_INIT_PATH"))
		return cmd.CombinedOutput()
	}
	if output, err := python("-c", "import cloudinit.util"); err != nil {
		must(w, fmt.Errorf("cloud-init %w; make test-programs fetches it, or set CLOUD_INIT_PATH: %s", rig.ErrMissing, output))
	}
	output, err := python(args...)
	if err != nil {
		w.Fatalf("%v: %s", err, output)
	}
	return string(output)
}

func TestCloudInitConvertsABondWithAVLAN(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	w.addBondedMachine()
	w.storeExample("default", "k3s", "--template", "--generate-network-config")
	w.writeFile("network-config", w.run("profile", "render", "n1", "network-config"))
	const convert = "from cloudinit.cmd.devel import net_convert as c; c.handle_args('', c.get_parser().parse_args())"
	for _, c := range []struct {
		kind, distro string
		want         []string
	}{
		{"netplan", "ubuntu", []string{"macaddress: 00:00:5e:00:53:02", "mode: 802.3ad", "link: bond0", "- 192.0.2.7/24", "via: 2001:db8::1"}},
		{"eni", "debian", []string{"bond-master bond0", "bond-mode 802.3ad", "vlan-raw-device bond0", "address 2001:db8::7/64", "gw 192.0.2.1", "mtu 9000"}},
		{"network-manager", "rhel", []string{"mac-address=00:00:5E:00:53:01", "mode=802.3ad", "id=112", "address1=192.0.2.7/24", "dns=192.0.2.53"}},
	} {
		w.cloudInit("-c", convert, "-p", "network-config", "-k", "yaml", "-d", c.kind, "-D", c.distro, "-O", c.kind)
		got := w.shell("find " + c.kind + " -type f -exec cat {} +")
		for _, want := range c.want {
			if !strings.Contains(got, want) {
				t.Errorf("%s lacks %q:\n%s", c.kind, want, got)
			}
		}
	}
}

func TestCloudInitKeepsItsInstanceWhileTheDaemonIsDown(t *testing.T) {
	t.Parallel()
	w := withDaemon(t)
	boot := w.withBootListener(rig.FreeAddress()) + "/boot/" + strings.TrimSpace(w.run("token", "create", "--role", "boot"))
	w.addBondedMachine()
	w.shell(`grep -v '{{.*\.Join\.' deploy/hooks/profiles/k3s/user-data > k3s # no shim runs here
		muster profile set default --template --user-data k3s`)
	w.writeFile("bare", "#cloud-config\nssh_pwauth: false\n")
	w.run("profile", "set", "bare", "--user-data", "bare")
	w.run("add", "n2", "--id", "i-2", "--boot-profile", "bare")
	expect := func(machine, want string) {
		t.Helper()
		got := w.cloudInit(filepath.Join(rig.Root(), "test/e2e/testdata/boot.py"), machine, boot+"/"+machine+"/")
		if !strings.HasSuffix(got, want+"\n") {
			t.Errorf("%s: got %s, want %s", machine, got, want)
		}
	}
	expect("n1", "i-1 new")
	expect("n2", "i-2 new")
	w.daemon.Kill()
	expect("n1", "i-1 known")
	expect("n2", "iid-datasource-none new") // so it is the example that keeps n1 as it is
}

func TestTheExampleProfilesAreValid(t *testing.T) {
	t.Parallel()
	need(t, "ignition-validate")
	w := withDaemon(t)
	w.addBondedMachine()
	w.run("subnet", "set", "untagged", "--cidr", "198.51.100.0/24", "--gateway", "198.51.100.1")
	w.run("add", "n2", "--ip", "198.51.100.7", "--mac", "00:00:5e:00:53:03", "--cluster", "prod", "--variable", "disk=/dev/sda")
	for _, example := range []string{"ubuntu-kubeadm", "k3s", "flatcar", "talos"} {
		w.storeExample("default", example, "--template")
		for _, machine := range []string{"n1", "n2"} {
			file := w.run("profile", "render", machine)
			var document map[string]any
			if err := yaml.UnmarshalStrict([]byte(file), &document); err != nil || strings.Contains(file, "{{") {
				t.Errorf("%s for %s: %v\n%s", example, machine, err, file)
			}
			if example == "flatcar" {
				w.writeFile("config.ign", file)
				if warnings := w.shell("ignition-validate config.ign 2>&1"); warnings != "" {
					t.Errorf("%s: %s", machine, warnings)
				}
			}
		}
	}
}

func TestCloudInitAndKubeadmAcceptTheExampleProfiles(t *testing.T) {
	t.Parallel()
	kubeadm, err := rig.KubernetesProgram(currentRelease, "kubeadm")
	must(t, err)
	w := withDaemon(t)
	boot := w.withBootListener(rig.FreeAddress()) + "/boot/" + strings.TrimSpace(w.run("token", "create", "--role", "boot", "--cluster", "prod"))
	w.addBondedMachine()
	w.storeExample("discovery", "discovery", "--template")
	w.writeFile("discovery", w.fetch(boot+"/00:00:5e:00:53:99/user-data"))
	for _, example := range []string{"k3s", "ubuntu-kubeadm"} {
		w.storeExample("default", example, "--template")
		w.writeFile(example, w.run("profile", "render", "n1"))
	}
	w.cloudInit("-c", `
import yaml
from cloudinit.config.schema import get_schema, validate_cloudconfig_schema
discovery, k3s, ubuntu = (yaml.safe_load(open(name)) for name in ("discovery", "k3s", "ubuntu-kubeadm"))
installed = ubuntu["autoinstall"]["user-data"]
for config in discovery, k3s, installed:
    validate_cloudconfig_schema(config, get_schema(), strict=True)
    # Newer releases of cloud-init refuse a key that they do not know.
    known = {key for part in get_schema()["$defs"].values() for key in part.get("properties", ())}
    assert set(config) <= known, set(config) - known
open("join.yaml", "w").write(installed["write_files"][-1]["content"])`)
	w.shell(kubeadm + " config validate --config join.yaml")
}

func TestDHCPServersAcceptTheReservations(t *testing.T) {
	t.Parallel()
	need(t, "dnsmasq", "kea-dhcp4")
	w := withDaemon(t)
	w.addBondedMachine()
	w.run("add", "12h", "--ip", "192.0.2.8", "--mac", "00:00:5e:00:53:08,00:00:5e:00:53:ff") // the name of a lease time
	w.run("add", "n3.example.com", "--ip", "192.0.2.9", "--mac", "00:00:5e:00:53:ff,00:00:5e:00:53:09")
	w.run("add", "elsewhere", "--ip", "198.51.100.7", "--mac", "00:00:5e:00:53:0a")
	w.run("add", "no-mac", "--ip", "192.0.2.11")
	w.run("add", strings.Repeat("x", 64), "--ip", "192.0.2.12", "--mac", "02:00:5e:10:00:00:00:01,00:00:5e:00:53:0c")
	w.run("add", "infiniband", "--ip", "192.0.2.13", "--mac", strings.Repeat("80:", 19)+"01")

	const want = "dhcp-host=00:00:5e:00:53:08,192.0.2.8\n" + "dhcp-host=00:00:5e:00:53:0a,198.51.100.7,elsewhere\n" +
		"dhcp-host=00:00:5e:00:53:01,00:00:5e:00:53:02,192.0.2.7,n1\n" + "dhcp-host=00:00:5e:00:53:09,192.0.2.9,n3\n" +
		"dhcp-host=00:00:5e:00:53:0c,192.0.2.12\n"
	if got := w.shell("muster export -o dnsmasq | tee hosts.conf; dnsmasq --test --conf-file=hosts.conf"); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	w.writeFile("kea.json", `{"Dhcp4": {"subnet4": [{"id": 1, "subnet": "192.0.2.0/24", "reservations": <?include "reservations.json"?>}]}}`)
	got := w.shell("muster export -o kea --cidr 192.0.2.0/24 | tee reservations.json; KEA_LOCKFILE_DIR=none kea-dhcp4 -t kea.json >&2")
	if strings.Count(got, "hw-address") != 4 {
		t.Errorf("Kea's reservations: %s", got)
	}
}
