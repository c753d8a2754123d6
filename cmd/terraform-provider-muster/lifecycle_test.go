package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// oneOfEach spells its values as the daemon does not. The machine and the token refer to what the same run creates.
const oneOfEach = `
resource "muster_subnet" "it" {
  name    = "lan"
  cidr    = "2001:DB8:0:0::/64"
  gateway = "2001:DB8::0001"
  dns     = []
  mtu     = 1500
}
resource "muster_boot_profile" "it" {
  name            = "worker"
  user_data       = "#cloud-config\npassword: first-secret\n"
  install_timeout = "1h30m"
  every_boot      = false
}
resource "muster_machine_pool" "it" {
  name         = "gpu"
  cluster      = "Prod"
  max_size     = 3
  force_off    = false
  boot_timeout = "15m"
  allocatable  = { cpu = "4000m", memory = "8Gi" }
}
resource "muster_address_pool" "it" {
  name     = "public"
  ranges   = ["198.51.100.10 - 198.51.100.20"]
  clusters = ["Prod"]
  hold     = "2h"
}
resource "muster_machine" "it" {
  name         = "N1"
  cluster      = "Prod"
  zone         = "fra-a"
  notes        = ""
  rack_unit    = 7
  pool         = muster_machine_pool.it.name
  boot_profile = muster_boot_profile.it.name
  addresses    = [{ address = "2001:DB8::0007/64" }, { type = "externalip", address = "203.0.113.7" }]
  hardware     = { system_uuid = "{4C4C4544-0037-3010-8058-B4C04F564431}", macs = ["00-00-5E-00-53-01", "0000.5e00.5302"] }
  labels       = { "example.com/tier" = "gold", unset = null }
  taints       = [{ key = "gpu", effect = "noschedule" }]
}
resource "muster_token" "it" {
  name     = "N1-boot"
  role     = "Boot"
  instance = muster_machine.it.name
  ttl      = "30d"
}
`

var paths = map[string]string{
	"subnet": "subnets/lan", "boot_profile": "bootProfiles/worker", "machine_pool": "machinePools/gpu",
	"address_pool": "addressPools/public", "machine": "instances/n1", "token": "tokens/n1-boot",
}

func (w *workspace) everything() (all string) {
	for _, path := range paths {
		all += w.rest("GET", path, "")
	}
	return all
}

func TestEachResourceIsCreatedChangedAndDestroyed(t *testing.T) {
	w := newWorkspace(t)
	w.configure(oneOfEach)
	before := w.changes()
	output := w.run("apply")
	w.contains(output, "6 added", "+ secret = (sensitive value)")
	w.lacks(output, "first-secret", "muster warns")
	w.contains(w.everything(), `"2001:db8::/64"`, "first-secret", `"bootTimeout":"900s"`, `"hold":"7200s"`,
		`"00:00:5e:00:53:02"`, `"source":"terraform"`, `"role":"boot"`)
	if made := w.changes() - before; made != 1 {
		t.Errorf("the apply is %d changes in the log", made)
	}
	w.planIsEmpty()

	id := w.machine("n1").Id
	w.configure(strings.NewReplacer("mtu     = 1500", "", "first-secret", "second-secret", "max_size     = 3", "max_size = 2",
		`"2h"`, `"3h"`, `"example.com/tier"`, "other", `"30d"`, `"60d"`).Replace(oneOfEach))
	w.contains(w.run("apply"), "1 added, 5 changed, 1 destroyed")
	w.contains(w.everything(), "second-secret", `"maxSize":2`, `"hold":"10800s"`, `"labels":{"other":"gold"}`, `"id":"`+id)
	w.lacks(w.rest("GET", paths["subnet"], ""), `"mtu":1500`)
	w.planIsEmpty()

	w.contains(w.run("destroy"), "6 destroyed")
	for kind, path := range paths {
		if answer, err := w.daemon.REST(t.Context(), "GET", "/v1/"+path, ""); kind != "machine" && err == nil {
			t.Errorf("%s is left: %s", path, answer)
		}
	}
	if state := w.machine(id).State; state != musterv1.Instance_RETIRED {
		t.Errorf("the machine is %s", state)
	}

	w.contains(w.run("apply"), "6 added")
	if back := w.machine("n1"); back.Id != id || back.State != musterv1.Instance_ACTIVE {
		t.Errorf("the machine has come back as %v", back)
	}
}

func TestOnlyAChangeToAGivenValueIsDrift(t *testing.T) {
	w := newWorkspace(t)
	w.configure(oneOfEach)
	w.run("apply")
	w.muster("set n1 --label team=ml --serial 470XVD1 --rack r12")
	w.muster("maintenance start n1 --reason fan")
	w.rest("POST", "machinePools/gpu:pause", "{}")
	w.planIsEmpty()

	w.muster("set n1 --zone fra-b --label example.com/tier=tin --mac 00:00:5e:00:53:09")
	w.muster("subnet set lan --mtu 9000")
	w.rest("PATCH", paths["boot_profile"], `{"userData": "other-secret"}`)
	w.muster("pool set gpu --force-off")
	w.rest("DELETE", paths["address_pool"], "")
	w.rest("DELETE", paths["token"], "")
	output := w.run("apply")
	w.contains(output, "2 added, 4 changed, 0 destroyed", `zone = "fra-b" -> "fra-a"`, `"tin" -> "gold"`, "00:00:5e:00:53:09",
		"mtu = 9000 -> 1500", "~ user_data = (sensitive value)", "force_off = true -> false")
	w.lacks(output, "other-secret", "team", "470XVD1", "system_uuid", "2001:db8::7")
	w.contains(w.everything(), `"zone":"fra-a"`, `"mtu":1500`, "first-secret", `"team":"ml"`, "470XVD1", `"reason":"fan"`, `"paused":true`)
	w.lacks(w.everything(), `"forceOff":true`)
	w.planIsEmpty()
}

func TestEachResourceIsImportedByNameAndTakenOver(t *testing.T) {
	w := newWorkspace(t)
	w.settings = `source_name = "former"`
	w.configure(oneOfEach)
	w.run("apply")
	w.muster("set n1 --serial 470XVD1")
	id, token := w.machine("n1").Id, w.rest("GET", paths["token"], "")
	must(t, os.Remove(filepath.Join(w.rig.Dir, "terraform.tfstate")))

	w.settings = ""
	w.configure(oneOfEach)
	w.refused("apply", "lan exists already", "import it")

	var imports string
	for kind, path := range paths {
		imports += fmt.Sprintf("import {\nto = muster_%s.it\nid = %q\n}\n", kind, filepath.Base(path))
	}
	w.configure(oneOfEach, imports)
	w.contains(w.run("apply"), "6 imported, 0 added, 6 changed, 0 destroyed", `source = "former" -> "terraform"`,
		"muster keeps them", "hardware.serial")
	w.contains(w.everything(), token, `"id":"`+id, "470XVD1")
	w.planIsEmpty()
}

func TestTheExampleRunsWithTheProviderFromItsArchive(t *testing.T) {
	w := newWorkspace(t)
	install := exec.Command("bash", "-euc", `"$0/scripts/pack-provider" "$1" . 1.2.3 "$2"
		mkdir mirror && tar -xzf terraform-provider-muster_1.2.3_*.tar.gz -C mirror
		cp "$0"/examples/terraform/*.tf .`, rig.Root(), w.provider, runtime.GOOS+"_"+runtime.GOARCH)
	install.Dir = w.rig.Dir
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	w.installFrom(fmt.Sprintf("filesystem_mirror {\npath = %q\n}", filepath.Join(w.rig.Dir, "mirror")))
	w.writeFile("deployer.yaml", w.muster("token create terraform --role deployer -o cloud-config --advertise "+w.daemon.GRPCAddr))
	w.env = []string{"MUSTER_CONFIG=deployer.yaml"}
	w.writeFile("one.tf", `
		data "muster_machine" "one" { name = upper(muster_machine.r12["r12-n01"].name) }
		output "one" { value = "${data.muster_machine.one.state} ${data.muster_machine.one.hardware.macs[0]}" }`)

	w.contains(w.run("init"), "muster v1.2.3")
	output := w.run("apply")
	w.contains(output, `"r12-n02" = "`+w.machine("r12-n02").ProviderId, `one = "ACTIVE 00:00:5e:00:53:01"`)
	w.lacks(output, "Warning")
	w.planIsEmpty()
	w.contains(w.run("destroy"), "5 destroyed")
}

func TestTheBlockOverridesTheVariablesAndTheyOverrideTheFile(t *testing.T) {
	w := newWorkspace(t)
	const machine = `resource "muster_machine" "it" { name = "n1" }`
	w.configure(machine)
	w.env = []string{"MUSTER_TOKEN=" + strings.TrimSpace(w.muster("token create --role viewer"))}
	w.refused("apply", "Plan: 1 to add", "viewer")

	// With a server of its own, the provider takes nothing from the daemon on this machine.
	w.settings = fmt.Sprintf("servers = [%q]", w.daemon.GRPCAddr)
	w.configure(machine)
	w.refused("plan", "Cannot use muster", "x509")

	w.settings += fmt.Sprintf("\nca_file = %q\ntoken_file = %q\nreason = \"rack 12\"", w.daemon.CAFile(), w.daemon.TokenFile())
	w.configure(machine)
	w.run("apply")
	w.contains(w.muster("history n1 -o json"), "rack 12")
}
