package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

const joinValues = "export JOIN_TOKEN=abcdef.0123456789abcdef CA_CERT_HASH=sha256:" + "0000000000000000000000000000000000000000000000000000000000000000\n"

// withBootListener restarts the daemon with one, and returns its address.
func (w *world) withBootListener(address string) string {
	w.daemon.Kill()
	w.daemon.Args = append(w.daemon.Args, "--boot-listen", address)
	must(w, w.daemon.Start(w.Context()))
	return "http://" + address
}

func (w *world) fetch(url string) string {
	w.Helper()
	body, err := rig.Fetch(w.Context(), http.DefaultClient, http.MethodGet, url, "")
	must(w, err)
	return body
}

// writeSysfs makes the sysfs of a machine with two NICs, and returns its directory.
func (w *world) writeSysfs(serial string, macs ...string) string {
	dir := w.TempDir()
	files := map[string]string{"class/dmi/id/product_serial": serial}
	for i, mac := range macs {
		files[fmt.Sprintf("class/net/eth%d/address", i)], files[fmt.Sprintf("class/net/eth%d/device", i)] = mac, ""
	}
	for file, content := range files {
		must(w, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o755))
		must(w, os.WriteFile(filepath.Join(dir, file), []byte(content+"\n"), 0o644))
	}
	return dir
}

type cloudConfig struct {
	Files       []struct{ Path, Content string } `json:"write_files"`
	Autoinstall struct {
		Network  map[string]any
		UserData *cloudConfig `json:"user-data"`
	}
}

func (w *world) parseCloudConfig(text string) (config cloudConfig) {
	w.Helper()
	must(w, yaml.Unmarshal([]byte(text), &config))
	return config
}

// The machines are played by this test: each does what its user-data says.
func TestTheTutorialBringsUpARack(t *testing.T) {
	const machines = 40
	w := withCluster(t, currentRelease)
	boot := w.withBootListener(rig.FreeAddress())
	w.startShim("")
	w.writeFile("provisioner.yaml", w.run("token", "create", "--role", "provisioner", "-o", "cloud-config", "--advertise", w.daemon.GRPCAddr))
	w.writeFile("id_ed25519.pub", "ssh-ed25519 AAAA user@example.com\n")
	step := func(heading string) string {
		t.Helper()
		commands := strings.Join(w.commandsIn("docs/tutorials/new-rack.md", heading), "")
		return w.shell("unset MUSTER_DATA_DIR; export MUSTER_CONFIG=provisioner.yaml\n" + joinValues + commands)
	}
	macsOf := func(i int) []string {
		return []string{fmt.Sprintf("00:00:5e:00:53:%02x", i), fmt.Sprintf("00:00:5e:00:53:%02x", 0x80+i)}
	}

	step("1. Describe the network")
	step("2. Store the profile")
	boot += regexp.MustCompile(`/boot/[^/]+/`).FindString(step("3. Let unknown machines enrol"))

	sheet := "serial,name,ip,rackUnit,uplinks,bondMode\n"
	for i := 1; i <= machines; i++ {
		discovery := w.parseCloudConfig(w.fetch(boot + macsOf(i)[0] + "/user-data"))
		config, err := base64.StdEncoding.DecodeString(discovery.Files[0].Content)
		must(t, err)
		var enrol struct{ Token string }
		must(t, yaml.Unmarshal(config, &enrol))
		sysfs := w.writeSysfs(fmt.Sprintf("SN%04d", i), macsOf(i)...)
		// muster enroll would send this computer's MACs. The script reads them from sysfs.
		w.shell(fmt.Sprintf("SYSFS=%s MUSTER_TOKEN=%s deploy/hooks/enroll.sh %s %s", sysfs, enrol.Token, w.daemon.URL(), w.daemon.CAFile()))
		sheet += fmt.Sprintf("SN%04d,r12-n%02d,192.0.2.%d,%d,%s,802.3ad\n", i, i, 100+i, i, strings.Join(macsOf(i), " "))
	}
	if got := step("4. Switch the rack on"); strings.Count(got, "Pending") != machines {
		t.Fatalf("the pending machines:\n%s", got)
	}
	w.writeFile("rack12.csv", sheet)
	step("5. Name and approve them")

	var join string
	for i := 1; i <= machines; i++ {
		if script := w.fetch(boot + macsOf(i)[1] + "/ipxe"); !strings.Contains(script, " autoinstall ") {
			t.Fatalf("machine %d is not installed by:\n%s", i, script)
		}
		install := w.parseCloudConfig(w.fetch(boot + macsOf(i)[0] + "/user-data")).Autoinstall
		if network := fmt.Sprint(install.Network["vlans"]); !strings.Contains(network, fmt.Sprintf("192.0.2.%d/24", 100+i)) {
			t.Errorf("machine %d has the network %v", i, install.Network)
		}
		join = install.UserData.Files[len(install.UserData.Files)-1].Content
		var kubeadm struct {
			NodeRegistration struct {
				Name             string
				KubeletExtraArgs []struct{ Value string }
			}
		}
		must(t, yaml.Unmarshal([]byte(join), &kubeadm))
		w.join(kubeadm.NodeRegistration.Name, nodeIP(kubeadm.NodeRegistration.KubeletExtraArgs[1].Value), ready)
	}
	for i := 1; i <= machines; i++ {
		name := fmt.Sprintf("r12-n%02d", i)
		w.awaitAddresses(name, fmt.Sprint("192.0.2.", 100+i))
		w.awaitLabel(name, zoneLabel, "fra-a")
	}
	w.await(func() error {
		return unless(strings.Count(w.run("list", "--node", "ready", "-o", "name"), "\n") == machines, "not every Node is reported")
	})
	if got := step("6. Watch them join"); strings.Count(got, " Ready") != machines {
		t.Errorf("the rack:\n%s", got)
	}

	kubeadm, err := rig.KubernetesProgram(currentRelease, "kubeadm")
	must(t, err)
	w.writeFile("join.yaml", join)
	w.shell(kubeadm + " config validate --config join.yaml")
}

func TestApprovingAFileIsAllOrNothing(t *testing.T) {
	w := withDaemon(t)
	w.run("add", "running", "--ip", "192.0.2.1", "--serial", "RUN")
	for i, serial := range []string{"S1", "S2", "TWIN", "TWIN"} {
		w.rest("POST", "/v1/instances:enroll", fmt.Sprintf(
			`{"name": "new%d", "addresses": [{"address": "2001:db8::%d"}], "hardware": {"serial": %q, "macs": ["00:00:5e:00:53:0%d"]}}`, i, i+1, serial, i))
	}
	w.run("subnet", "set", "lan", "--cidr", "192.0.2.0/24", "--gateway", "192.0.2.254")
	w.run("profile", "set", "default", "--generate-network-config")
	const start = "serial,mac,name,ip,uplinks\nS1,,n1,192.0.2.11\n"
	before := w.run("export", "--state", "active,pending")
	for row, want := range map[string]string{
		"S9,,n2,192.0.2.12":                   "no machine has enrolled",
		"TWIN,,n2,192.0.2.12":                 "fits several machines",
		"S2,00:00:5e:00:53:03,n2,192.0.2.12":  "correct the row",
		",,new1,192.0.2.12":                   "no serial, MAC or UUID",
		"RUN,,n2,192.0.2.12":                  "which is in service",
		"S2,,running,192.0.2.12":              "running",
		"S2,,n2,192.0.2.1":                    "192.0.2.1",
		"S2,,n2,192.0.2.11":                   "192.0.2.11",
		"S2,,n2,192.0.20.12":                  "lies in no subnet",
		"S2,,n2,192.0.2.254":                  "is the gateway",
		"S2,,n2,192.0.2.12,00:00:5e:00:53:00": "is not one of the MACs",
		"S1,,n2,192.0.2.12":                   "line 2",
	} {
		if got, err := w.muster(start+row+"\n", "approve", "-f", "-"); err == nil || !strings.Contains(got, want) {
			t.Errorf("%s: got %s (%v), want %q", row, got, err, want)
		}
	}
	if after := w.run("export", "--state", "active,pending"); after != before {
		t.Fatalf("a file that was refused has changed the records:\n%s", after)
	}

	for range 2 {
		_, err := w.muster(start+"TWIN,00:00:5e:00:53:03,n2,192.0.2.12\n", "approve", "-f", "-")
		must(t, err)
	}
	if got := w.run("export", "-o", "csv", "--state", "active"); strings.Contains(got, "2001:db8") || !regexp.MustCompile(`n2,.*192.0.2.12,.*53:03`).MatchString(got) {
		t.Errorf("the active machines:\n%s", got)
	}
	if got := w.run("list", "--state", "pending", "-o", "name"); got != "new1\nnew2\n" {
		t.Errorf("still pending: %s", got)
	}
}
