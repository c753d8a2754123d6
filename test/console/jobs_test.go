package console

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

func TestFindingMachines(t *testing.T) {
	b := withFleet(t)
	b.press("2 machines whose Node is not Ready")
	b.see("2 machines", "a01-n17")

	b.press("Machines")
	b.see("403 machines", "1–50 of 403")
	b.key("Next", enterKey)
	b.see("51–100 of 403")
	b.key("Search", "10.20.2.")
	b.see("38 machines")
	// The text without its last dot finds the same machines, so wait until the page is for all of it.
	b.await(`() => new URL(document.querySelector("th.address a").href).searchParams.get("q") == "10.20.2."`)
	b.key("Address", enterKey)
	b.await(`() => document.querySelector("[aria-sort=ascending]")?.innerText.includes("Address")`)
	b.key("Address", enterKey)
	const lastComesFirst = `() => document.querySelector("td.name").innerText == "a02-n38"`
	b.await(lastComesFirst)
	b.reload() // it is all in the address
	b.await(lastComesFirst)
	b.expectValue("Search", "10.20.2.")

	for filter, shown := range map[string]string{
		"region=nowhere": "No machine matches", "maintenance=yes": "use true or false", "zoen=a": "did you mean", "state=pending&state=active": "403 machines",
	} {
		b.open("/ui/machines?" + filter)
		b.see(shown)
	}
	b.open("/ui/machines")
	b.tick("Select a01-n03")
	b.key("Search", "c02-n05")
	b.see("1 selected, 1 of them not on this page")
	b.key("Clear selection", enterKey)
	b.await(`() => document.querySelector("#actions button").disabled`)

	b.open("/ui/machines?state=pending")
	b.see("3 machines", "10.20.99.101", "CZ", "02:")

	b.press("Racks")
	b.key("Zone", "fra-a")
	b.see("a06", "Maintenance")
	b.key("Search", "a01-n1")
	b.await(`() => document.querySelectorAll(".slot:not(.faded)").length == 10`)
	b.await(`() => document.querySelector("[data-key=asset-a06-n02]").parentElement.previousSibling.innerText == "5"`)
	b.key("Colour by", "Cluster")
	b.await(`() => /A\s*74\s*batch/.test(document.querySelector(".legend").innerText)`)
}

func TestAPageFollowsTheFleetAndKeepsWhatYouDo(t *testing.T) {
	b := withFleet(t)
	b.open("/ui/machines")
	b.key("Search", "a01-n0")
	b.see("9 machines")
	b.tick("Select a01-n03")
	b.focus("Select a01-n05")
	b.muster("add", "a01-n00")
	b.see("10 machines", "1 selected")
	b.await(`() => document.activeElement.ariaLabel == "Select a01-n05" && document.querySelector(".tick :checked").ariaLabel == "Select a01-n03"`)
	b.expectValue("Search", "a01-n0")

	b.daemon.Kill()
	b.see("The connection to the daemon is lost")
	must(t, b.daemon.Start(t.Context()))
	b.muster("retire", "a01-n00")
	b.see("9 machines", "1 selected")
	b.await(`() => document.getElementById("lost").hidden`)

	b.muster("token", "rotate", "admin", "--grace", "0")
	b.see("Your session has ended")
}

func TestChangingManyMachinesAndUndoingIt(t *testing.T) {
	b := withFleet(t)
	b.open("/ui/machines?zone=fra-b")
	b.tick("Select all 160")
	b.press("Edit")
	b.key("Labels", "tier=no good")
	b.press("Preview")
	b.expectError("Labels", "is not KEY=VALUE")
	b.key("Labels", "tier=gold")
	b.key("Taints", "x=y:NoExecute")
	b.press("Preview")
	b.see("evicts every pod")
	b.key("Taints", backspaceKey)
	b.press("Preview")
	b.see("160 to change", "80 in cluster web, zone fra-b")
	b.expectMuster(`^$`, "list", "-l", "tier", "-o", "name")

	// What was not previewed is not done.
	b.key("Labels", "tier=silver")
	b.press("Edit 160 machines")
	b.see("Nothing was changed")
	b.muster("add", "late", "--zone", "fra-b")
	b.press("Edit 160 machines")
	b.see("Nothing was changed", "161 to change")
	b.muster("set", "late", "--zone", "elsewhere")
	b.press("Edit 161 machines")
	b.see("Nothing was changed", "160 to change")
	b.muster("set", "b01-n01", "--notes", "meanwhile")
	b.press("Edit 160 machines")
	b.see("Nothing was changed")
	b.expectMuster(`^$`, "list", "-l", "tier", "-o", "name")
	b.key("Reason", "a new tier")
	b.press("Edit 160 machines")
	b.see("160 machines", "a new tier")
	b.expectMuster(`^(b0\S+\n){159}b04-n40$`, "list", "-l", "tier=silver", "-o", "name")

	b.press("Changes")
	b.press("Undo")
	b.see("160 to change")
	b.press("Undo for 160 machines")
	b.expectMuster(`^$`, "list", "-l", "tier", "-o", "name")

	for _, c := range []struct{ button, confirm, filter, want string }{
		{"Start maintenance", "Start maintenance of 2 machines", "--maintenance", "^c01-n01\nc01-n02$"},
		{"End maintenance", "End maintenance of 2 machines", "--maintenance", "^$"},
		{"Retire", "Retire 2 machines", "--state=retired", "^c01-n01\nc01-n02$"},
	} {
		b.open("/ui/machines?rack=c01")
		b.tick("Select c01-n01")
		b.tick("Select c01-n02")
		b.press(c.button)
		b.key("Reason", "a test"+enterKey) // which confirms nothing, and previews the start of a maintenance
		b.see("This affects 2 Ready Nodes")
		b.press(c.confirm)
		b.expectMuster(c.want, "list", "--rack=c01", c.filter, "-o", "name")
	}
}

func TestAddingEditingAndApproving(t *testing.T) {
	b := withFleet(t)
	b.open("/ui/machines")
	b.press("Add a machine")
	b.key("Name", "d01-n01")
	b.key("External IPs", "203.0.113.999")
	b.key("MACs", "nonsense")
	b.press("Save")
	b.expectError("External IPs", "203.0.113.999")
	b.expectError("MACs", "not a MAC")
	b.key("External IPs", "203.0.113.9")
	b.key("MACs", backspaceKey)
	b.press("Save")
	b.see("Done.", "203.0.113.9")

	b.press("Edit")
	b.key("Rack", "mine")
	b.key("Notes", "typed")
	b.muster("set", "d01-n01", "--rack", "theirs", "--zone", "theirs")
	b.press("Save")
	b.see("nothing was saved", `Zone is now "theirs"`)
	b.expectError("Rack", `changed it to "theirs"`)
	b.expectValue("Notes", "typed")
	b.press("Save")
	b.expectMuster(`d01-n01,.*,theirs,mine,.*203.0.113.9.*typed`, "export", "-o", "csv", "--zone", "theirs")

	pending := strings.Fields(b.muster("list", "--state", "pending", "-o", "name"))
	b.open("/ui/machines/" + pending[0])
	b.press("Use as a replacement")
	b.key("The existing machine", "a01-n01")
	b.press("Preview")
	b.see("This affects 1 Ready Node")
	b.key("The existing machine", "d01-n01")
	b.press("Preview")
	b.muster("set", "d01-n01", "--notes", "meanwhile")
	b.press("Replace the hardware of d01-n01")
	b.see("Nothing was changed")
	b.press("Replace the hardware of d01-n01")
	b.see("d01-n01", "CZ")
	b.muster("subnet", "set", "new", "--cidr", "198.51.100.0/24", "--allocate", "198.51.100.10-198.51.100.19")
	b.open("/ui/machines?state=pending")
	b.tick("Select all 2")
	b.press("Approve")
	b.key("New name", "new-{seq:02}")
	b.key("Address from the subnet", "new")
	b.press("Preview")
	b.see("new-01", "198.51.100.10", "new-02", "198.51.100.11")
	b.press("Approve 2 machines")
	b.expectMuster(`new-02 +Active .* 198.51.100.11`, "get", "new-02")
	b.expectMuster(`^$`, "list", "--state", "pending", "-o", "name")

	b.press("Nodes")
	b.press("Register edge-spare-1")
	b.press("Save")
	b.expectMuster(`edge-spare-1 +Active +edge .* 10.20.12.200`, "get", "edge-spare-1")
	b.see("InstanceNotFound") // why its Node waits, until its shim reports again
	b.press("Nodes")
	b.press("Match worker-c02-28")
	b.muster("add", "gone")
	b.muster("retire", "gone")
	for machine, problem := range map[string]string{"a03-n33": "belongs to the cluster", "c02-n01": "already has a Node", "gone": "is retired"} {
		b.key("Machine", machine)
		b.press("Preview")
		b.see("1 refused", problem)
	}
	b.key("Machine", "nobody")
	b.press("Preview")
	b.expectError("Machine", "no machine has the id or name")
	b.key("Machine", "c02-n28")
	b.press("Preview")
	b.press("Match a Node to c02-n28")
	b.press("Nodes")
	b.see("No shim reports such a Node")
}

func TestPowerPoolsAndAddresses(t *testing.T) {
	b := withFleet(t)
	machine := b.fleet.Simulated["a06-n01"]
	b.open("/ui/machines/a06-n01")
	b.press("Switch power")
	b.tick("Cut the power")
	b.press("Preview")
	b.see("1 refused")
	if b.offers("Cut the power of a06-n01") {
		t.Error("it offers to switch off a machine that has a Ready Node")
	}
	b.tick("Force")
	b.press("Preview")
	b.see("Cut the power (forced)", "This affects 1 Ready Node")
	if commands := machine.Commands(); len(commands) > 0 {
		t.Fatalf("a preview has sent %v", commands)
	}
	b.press("Cut the power of a06-n01")
	if b.see("Done."); machine.IsOn() {
		t.Error("the machine is still on")
	}

	// A confirmation that is sent three times, two of them at once, cycles the power once.
	b.open("/ui/actions/power?id=a06-n02&action=CYCLE&force=on&filledIn=yes")
	b.await(`() => {
		const button = document.querySelector("[name=confirm]");
		const send = () => fetch("?", {method: "POST", body: new URLSearchParams(new FormData(button.form, button))});
		window.sending ??= Promise.all([send(), send()]).then(() => window.isSent = true);
		return window.isSent === true;
	}`)
	b.press("Power-cycle a06-n02")
	b.see("it was not done again")
	if commands := b.fleet.Simulated["a06-n02"].Commands(); len(commands) != 2 || b.offers("Undo") {
		t.Errorf("the BMC got %v, or an undo is offered", commands)
	}

	for _, c := range []struct{ page, pool, command, shown string }{
		{"Pools", "h100", "pool", "Serving"}, {"Addresses", "public", "address-pool", "shop/storefront"},
	} {
		b.press(c.page)
		b.see(c.shown)
		b.press("Pause " + c.pool)
		b.expectMuster(`"paused": true`, c.command, "get", c.pool, "-o", "json")
		b.press("Resume " + c.pool)
		b.expectMuster(`"paused": false`, c.command, "get", c.pool, "-o", "json")
	}
}

func (b *browser) chooseFile(content string) {
	b.Helper()
	b.attach("servers.csv", content)
	b.press("Preview")
}

func TestImportingIntoAnEmptyInventory(t *testing.T) {
	b := newBrowser(t)
	b.signIn()
	b.see("There are no machines yet")
	b.press("Import a spreadsheet")
	b.chooseFile("[workers]\nn1 ansible_host=192.0.2.1\n") // the daemon must not run Ansible
	b.expectError("Spreadsheet", "use muster import")
	b.chooseFile("Hostname;IP Address;Site\nn1;192.0.2.1;fra-a\nn2;192.0.2.1;fra-b\n")
	b.see("It cannot be done like this", "line 3")
	b.chooseFile("Hostname;IP Address;Site\nn1;192.0.2.1;fra-a\nn2;192.0.2.2;fra-b\n")
	b.key("Columns", "zone=Nope")
	b.press("Preview")
	b.expectError("Columns", "no column")
	b.key("Columns", "zone=Site")
	b.press("Preview")
	b.see("How the file was read", "Site", "2 of them new")
	b.expectMuster(`^$`, "list", "-o", "name")
	b.press("Import 2 machines")
	b.expectMuster(`n1 .* fra-a +192.0.2.1 .*\nn2 .* fra-b`, "list")
}

func TestEachRoleSeesOnlyItsActions(t *testing.T) {
	b := withFleet(t)
	const writers = "admin operator provisioner editor"
	for _, role := range strings.Fields(writers + " viewer") {
		b.press("Sign out")
		b.key("Token", b.muster("token", "create", "--role", role))
		b.press("Sign in")
		for _, c := range []struct{ path, control, roles string }{
			{"/ui/machines", "Add a machine", writers}, {"", "Select all 403", writers}, {"", "Import", writers},
			{"/ui/machines/a06-n01", "Retire", writers}, {"", "Switch power", "admin operator"},
			{"/ui/pools", "Pause h100", "admin operator"}, {"/ui/addresses", "Pause public", "admin operator"},
			{"/ui/changes", "Undo", writers}, {"/ui/nodes", "Register edge-spare-1", writers},
		} {
			if c.path != "" {
				b.open(c.path)
			}
			if got := b.offers(c.control); got != strings.Contains(c.roles, role) {
				t.Errorf("%s is offered %q: %v", role, c.control, got)
			}
		}
	}
	b.open("/ui/actions/retire?id=a01-n01")
	b.see("has the role viewer")

	b.signIn("--token", b.muster("token", "create", "--role", "editor", "--cluster", "edge"))
	for _, path := range []string{"/ui/", "/ui/machines", "/ui/racks?zone=fra-a", "/ui/pools", "/ui/changes", "/ui/nodes?withoutMachine=false"} {
		b.open(path)
		if text := b.text(); regexp.MustCompile(`fra-[ab]|batch|a0\d-n`).MatchString(text) {
			t.Errorf("%s shows another cluster:\n%s", path, text)
		}
	}
	b.open("/ui/machines/a01-n01")
	b.see("no machine has the id or name")
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `"'></textarea><img src=x id=planted>{{.}}`
	b := newBrowser(t)
	b.signIn()
	b.muster("add", "n1", "--zone", "a", "--rack", "r1")
	b.muster("set", "n1", "--notes", markup, "--serial", markup, "--variable", "v="+markup, "--reason", markup)
	_, err := b.daemon.REST(t.Context(), "POST", "/v1/instances:enroll", fmt.Sprintf(`{"name": "n2", "hardware": {"serial": %q}}`, markup+"2"))
	must(t, err)
	for _, path := range []string{"/ui/", "/ui/machines", "/ui/machines/n1", "/ui/machines/n1/edit", "/ui/racks", "/ui/changes", "/ui/machines?q=" + url.QueryEscape(markup)} {
		b.open(path)
		b.await(`(markup) => !document.getElementById("planted") && [...document.querySelectorAll("main, main *")].some((e) =>
			[e.innerText, e.value, e.title].some((text) => String(text).includes(markup)))`, markup)
	}
}
