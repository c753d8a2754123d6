package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// fleet declares the machines n0, n1 and so on, in the cluster prod. zone is an expression.
func fleet(size int, zone string) string {
	return fmt.Sprintf(`
resource "muster_machine" "all" {
  for_each = toset([for n in range(%d) : "n${n}"])
  name     = each.key
  cluster  = "prod"
  zone     = %s
}`, size, zone)
}

func TestRunningMachinesAreDestroyedOnlyByName(t *testing.T) {
	w := newWorkspace(t)
	w.configure(fleet(3, `"a"`))
	w.run("apply")
	w.configure(fleet(2, `"a"`))
	w.run("plan", "-out=before-the-nodes")
	w.reportReady()
	w.refused("destroy", "it is not pruned", "was Ready", "the provider's force")

	output, err := w.try("apply", "before-the-nodes")
	if err == nil || w.machine("n2").State != musterv1.Instance_ACTIVE {
		t.Fatalf("an old plan has ended with %v: %s", err, output)
	}
	w.contains(output, "Cannot destroy it", "was Ready")

	w.settings = `force = ["n2"]`
	w.configure(fleet(1, `"a"`))
	w.refused("apply", "n1: it is not pruned")
	w.configure(fleet(2, `"a"`))
	w.contains(w.run("apply"), "force overrides this refusal", "1 destroyed")
	if state := w.machine("n2").State; state != musterv1.Instance_RETIRED {
		t.Errorf("n2 is %s", state)
	}
}

func TestTheGuardCountsTheWholeRun(t *testing.T) {
	w := newWorkspace(t)
	w.configure(fleet(20, `"a"`))
	w.run("apply")
	w.refused("destroy", "at least 6 of the 20 machines", "pruning", "the provider's confirm")

	w.reportReady()
	w.configure(fleet(20, `"b"`))
	w.refused("apply", "at least 6 of the 20 machines", "a change of zone")

	// The plan cannot know this zone, so the guard stops the apply.
	w.configure(`resource "terraform_data" "zone" { input = "b" }`, fleet(20, "terraform_data.zone.output"))
	output, err := w.try("apply")
	if moved := w.count(&musterv1.ListInstancesRequest{Zone: "b"}); err == nil || moved > 5 {
		t.Fatalf("%d machines have changed their zone, and the apply has ended with %v: %s", moved, err, output)
	}

	w.settings = `confirm = [for n in range(20) : "n${n}"]`
	w.configure(fleet(20, `"b"`))
	w.run("apply")
	if moved := w.count(&musterv1.ListInstancesRequest{Zone: "b"}); moved != 20 {
		t.Errorf("%d machines have changed their zone", moved)
	}
	w.refused("destroy", "was Ready") // a confirmation is no force
}

func TestAMachineKeepsItsRecord(t *testing.T) {
	w := newWorkspace(t)
	const first = `
resource "muster_machine" "old" {
  name    = "n1"
  cluster = "prod"
}
resource "muster_token" "old" {
  name = "shim"
  role = "ccm"
}`
	w.configure(first)
	w.run("apply")
	id := w.machine("n1").Id

	w.configure(strings.ReplaceAll(first, `"old"`, `"new"`))
	w.refused("apply", "n1 exists already", "the token shim exists already", "moved block")
	w.configure(strings.Replace(first, `cluster = "prod"`, `id = "other"`, 1))
	w.refused("apply", "never changes")

	w.configure(strings.NewReplacer(`machine" "old"`, `machine" "new"`, "n1", "n2", "prod", "edge").Replace(first),
		"moved {\nfrom = muster_machine.old\nto = muster_machine.new\n}")
	w.contains(w.run("apply", "-replace=muster_token.old"), "1 added, 1 changed, 1 destroyed")
	if machine := w.machine(id); machine.Name != "n2" || machine.Cluster != "edge" {
		t.Errorf("the record is %v", machine)
	}

	// A person's word that the machine is gone stands.
	w.muster("retire n2")
	w.contains(w.run("apply"), "it has been retired", "0 added, 0 changed, 0 destroyed")
	w.contains(w.run("destroy"), "2 destroyed")
}

func TestTwoResourcesCannotCreateOneMachine(t *testing.T) {
	w := newWorkspace(t)
	w.configure(`
resource "muster_machine" "twins" {
  count = 8
  name  = "n1"
  rack  = "r${count.index}"
}`)
	output, err := w.try("apply")
	if created := strings.Count(output, "Creation complete"); err == nil || created != 1 {
		t.Errorf("%d were created, and the apply has ended with %v: %s", created, err, output)
	}
}

func TestARenamedSubnetMayKeepItsAddresses(t *testing.T) {
	w := newWorkspace(t)
	const subnet = "resource \"muster_subnet\" \"it\" {\nname = %q\ncidr = %q\n}"
	w.configure(fmt.Sprintf(subnet, "old", "192.0.2.0/24"))
	w.run("apply")
	w.configure(fmt.Sprintf(subnet, "new", "192.0.2.0/33"))
	w.refused("apply", "new: cidr:")
	w.configure(fmt.Sprintf(subnet, "new", "192.0.2.0/24"))
	w.contains(w.run("apply"), "1 added, 0 changed, 1 destroyed")
	w.lacks(w.rest("GET", "subnets", ""), `"old"`)
}

func TestIDsOutliveADaemonThatIsDownOrEmpty(t *testing.T) {
	w := newWorkspace(t)
	w.configure(fleet(1, `"a"`))
	w.run("apply")
	providerID := w.machine("n0").ProviderId

	must(t, w.daemon.Stop())
	output, err := w.try("apply")
	if err == nil {
		t.Fatal(output)
	}
	w.contains(output, "the daemon at ")

	w.startDaemon()
	w.contains(w.run("apply"), `state = "MISSING" ->`, "0 added, 1 changed, 0 destroyed")
	if machine := w.machine("n0"); machine.ProviderId != providerID || machine.Zone != "a" {
		t.Errorf("the record of %s is now %v", providerID, machine)
	}
	if state := w.machine("n0").Install.GetState(); state != musterv1.Install_INSTALLED {
		t.Errorf("a machine that may be running is %s", state)
	}
	w.planIsEmpty()
}

func TestTheTokensThatATokenMadeEndOnlyByForce(t *testing.T) {
	w := newWorkspace(t)
	const config = "resource \"muster_token\" \"it\" {\nname = \"ci\"\nrole = %q\n}\n" +
		`output "secret" { value = nonsensitive(muster_token.it.secret) }`
	w.configure(fmt.Sprintf(config, "admin"))
	w.run("apply")
	w.writeFile("ci.token", w.run("output", "-raw", "secret"))
	w.muster("token create shim --role ccm --token-file " + filepath.Join(w.rig.Dir, "ci.token"))

	w.configure(fmt.Sprintf(config, "viewer"))
	w.refused("plan", "the tokens that it made: shim", "the provider's force")
	w.configure()
	w.refused("plan", "the tokens that it made: shim")

	w.settings = `force = ["CI"]`
	w.configure()
	w.contains(w.run("apply"), "the tokens that it made: shim", "1 destroyed")
	w.lacks(w.rest("GET", "tokens", ""), `"shim"`)
}

func TestAPlanWarnsOfATokenThatARestoreHasSuspended(t *testing.T) {
	w := newWorkspace(t)
	w.configure("resource \"muster_token\" \"it\" {\nname = \"ci\"\nrole = \"viewer\"\n}")
	w.run("apply")
	file, restored := filepath.Join(w.rig.Dir, "backup"), w.rig.NewDaemon()
	w.muster("backup " + file)
	w.muster("restore " + file + " --data-dir " + restored.DataDir)
	secret, err := os.ReadFile(w.daemon.TokenFile())
	must(t, err)
	must(t, os.WriteFile(restored.TokenFile(), secret, 0o600))
	must(t, restored.Start(t.Context()))
	w.daemon = restored
	w.contains(w.run("plan", "-detailed-exitcode"), "muster token resume ci")
}

func TestAnEmptyIDOrTokenNameIsRefusedBeforeAnythingIsMade(t *testing.T) {
	w := newWorkspace(t)
	w.configure("resource \"muster_machine\" \"it\" {\nname = \"n1\"\nid = \"\"\n}",
		"resource \"muster_token\" \"it\" {\nname = \"\"\nrole = \"viewer\"\n}")
	w.refused("apply", "id: is empty", "name: is empty")
}

func TestUnknownSettingsLeadToNoOtherDaemon(t *testing.T) {
	w := newWorkspace(t)
	w.rest("POST", "instances", `{"name": "n0"}`) // the plan would be refused if the provider asked this daemon
	other := w.rig.NewDaemon()
	must(t, other.Start(t.Context()))
	w.settings = "config = terraform_data.config.output"
	w.configure(fmt.Sprintf(`resource "terraform_data" "config" { input = "%s/client.yaml" }`, other.DataDir), fleet(1, `"a"`))
	w.run("apply")
	_, err := other.REST(t.Context(), "GET", "/v1/instances/n0", "")
	must(t, err)
}

func TestAPlanWarnsOfAnInstallerThatTwoResourcesGiveTogether(t *testing.T) {
	w := newWorkspace(t)
	const config = `
resource "muster_boot_profile" "it" {
  name      = "worker"
  user_data = "#cloud-config"
  ipxe      = %s
}
resource "muster_machine" "it" {
  name         = "n1"
  boot_profile = %s ? muster_boot_profile.it.name : null
}`
	w.configure(fmt.Sprintf(config, "null", "false"))
	w.run("apply")
	w.configure(fmt.Sprintf(config, `"#!ipxe\nexit"`, "true"))
	w.contains(w.run("plan"), "their next network boot erases them: n1")
}
