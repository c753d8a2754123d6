package console

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
)

// withTwoMachines is quicker than withFleet.
func withTwoMachines(t *testing.T) *browser {
	b := newBrowser(t)
	b.muster("add", "n1", "--cluster", "prod", "--notes", "first")
	b.muster("add", "n2", "--cluster", "prod")
	b.signIn()
	return b
}

// outlasts checks that a page shows some texts now, after a reload, and after coming back from another page.
// A page that a POST has left in the history would be a question or an error of the browser's.
func (b *browser) outlasts(texts ...string) {
	b.Helper()
	b.see(texts...)
	b.reload()
	b.see(texts...)
	b.open("/ui/static/console.css")
	b.back()
	b.see(texts...)
}

// confirm presses a button that makes a change. A reload and Back must show their pages, and change nothing more.
func (b *browser) confirm(button, result, afterBack string) {
	b.Helper()
	b.press(button)
	b.see(result)
	log := b.changeLog()
	b.reload()
	b.see(result)
	b.back()
	b.see(afterBack, "Sign out")
	if now := b.changeLog(); now != log {
		b.Errorf("after %s, the log\n%s\nbecame\n%s", button, log, now)
	}
}

func (b *browser) changeLog() string { return b.muster("history", "--actor", "admin", "-o", "json") }

func TestTwoTabsNeverEraseEachOthersSave(t *testing.T) {
	b := withTwoMachines(t)
	b.open("/ui/machines/n1/edit")
	first, second := b.tab, b.openSecondTab()
	b.switchTo(second)
	b.open("/ui/machines/n1/edit")

	b.switchTo(first)
	b.key("Labels", "a=first")
	b.key("Zone", "first")
	b.press("Save")
	b.see("Done.")

	b.switchTo(second)
	b.key("Labels", "b=second")
	b.key("Lowest unit", "x")
	b.press("Save")
	b.expectError("Lowest unit", "not a rack unit")
	b.key("Lowest unit", "7")
	b.press("Save")
	b.expectError("Labels", `changed it to "a=first"`)
	b.expectMuster(`^n1$`, "list", "-l", "a=first,!b", "-o", "name")
	b.key("Labels", "a=first b=second")
	b.press("Save")
	b.see("Done.")
	b.expectMuster(`^n1$`, "list", "-l", "a=first,b=second", "--zone", "first", "-o", "name")
}

// openSecondTab returns a tab that has the same cookies.
func (b *browser) openSecondTab() string {
	var tree struct {
		Contexts []struct{ UserContext string }
	}
	must(b, b.driver.call("browsingContext.getTree", object{"root": b.tab}, &tree))
	var tab struct{ Context string }
	must(b, b.driver.call("browsingContext.create", object{"type": "tab", "userContext": tree.Contexts[0].UserContext}, &tab))
	return tab.Context
}

func (b *browser) switchTo(tab string) {
	b.tab = tab
	b.command("browsingContext.activate", object{}, nil)
}

func TestBackToAFormKeepsItsTextAndItsEtag(t *testing.T) {
	b := withTwoMachines(t)
	b.open("/ui/machines/n1/edit")
	b.key("Rack", "mine")
	b.key("Labels", "b=mine")
	b.press("Changes")
	b.muster("set", "n1", "--notes", "theirs", "--label", "a=theirs")
	b.back()
	b.expectValue("Rack", "mine")
	b.reload()
	b.expectValue("Rack", "mine")
	b.expectValue("Labels", "b=mine")
	b.press("Save")
	b.outlasts("nothing was saved", `Notes is now "theirs"`, `changed it to "a=theirs"`)
	b.key("Labels", "a=theirs b=mine")
	b.confirm("Save", "Done.", "Edit n1")
	b.expectMuster(`,mine,.*a=theirs b=mine.*,theirs`, "export", "-o", "csv", "--rack", "mine")

	b.open("/ui/add")
	b.key("Name", "n1")
	b.press("Save")
	b.outlasts("Nothing was saved")
	b.expectValue("Name", "n1")
	b.key("Name", "n3")
	b.confirm("Save", "Done.", "Add a machine")
}

func TestEveryActionOutlastsBackAndReload(t *testing.T) {
	b := withTwoMachines(t)
	for i, name := range []string{"new", "board", "unwanted"} {
		_, err := b.daemon.REST(t.Context(), "POST", "/v1/instances:enroll", fmt.Sprintf(`{"name": %q, "hardware": {"serial": "CZ12345%d"}}`, name, i))
		must(t, err)
	}
	for _, c := range []struct{ path, input, typed, button string }{
		{"approve?id=new", "New name", "n3", "Approve n3"},
		{"replace?id=board", "The existing machine", "n1", "Replace the hardware of n1"},
		{"reject?id=unwanted", "", "", "Reject unwanted"},
		{"start-maintenance?id=n1", "Reason", "fans", "Start maintenance of n1"},
		{"end-maintenance?id=n1", "", "", "End maintenance of n1"},
		{"match?name=other&cluster=prod", "Machine", "n1", "Match a Node to n1"},
		{"move?id=n2", "To the cluster", "edge", "Move n2"},
		{"retire?id=n2", "", "", "Retire n2"},
		{"reinstate?id=n2", "", "", "Reinstate n2"},
	} {
		b.open("/ui/actions/" + c.path)
		if c.input != "" {
			b.key(c.input, c.typed)
			b.press("Preview")
		}
		b.see("1 to change")
		b.reload()
		b.confirm(c.button, "Done.", strings.Fields(c.button)[0])
	}

	b.open("/ui/machines?cluster=prod")
	b.tick("Select n1")
	b.press("Edit")
	b.back()
	b.see("1 selected")
	b.press("Edit")
	b.key("Rack", "r1")
	b.press("Preview")
	b.outlasts("1 to change")
	b.confirm("Edit n1", "Done.", "1 with nothing to change")
	b.press("Cancel")
	b.expectValue("Cluster", "prod")

	b.press("Changes")
	b.press("Undo")
	b.muster("set", "n1", "--notes", "meanwhile")
	b.press("Undo for 1 machine")
	b.outlasts("Nothing was changed", "1 to change")
	b.confirm("Undo for 1 machine", "Done.", "Everything is already as it was")
}

func TestAnImportAndALongSelectionOutlastBackAndReload(t *testing.T) {
	b := withTwoMachines(t)
	file := "name,rack,notes\n"
	for i := range 150 {
		file += fmt.Sprintf("k8s-prod-fra1-worker-%03d,r1,\xcc\xee\xf1\xea\xe2\xe0\n", i)
	}
	b.open("/ui/import")
	b.chooseFile(file)
	b.expectError("Encoding", "line 2 is not valid")
	b.key("Encoding", "Cyr")
	b.press("Preview")
	b.outlasts("Москва", "1–100 of 150", "this is the copy of servers.csv")
	b.press("Next")
	b.see("101–150 of 150")
	b.confirm("Import 150 machines", "Done.", "150 with nothing to change")

	b.open("/ui/actions/retire")
	b.leave(func() { // as if each had been ticked
		b.await(`(names) => { const form = document.querySelector("main form"); form.elements.id.value = names; form.submit(); return true }`,
			b.muster("list", "--rack", "r1", "-o", "name"))
	})
	b.outlasts("Retire 150 machines", "150 to change")
	b.confirm("Retire 150 machines", "Done.", "150 with nothing to change")
}

func TestAPowerCommandIsFollowedToItsResult(t *testing.T) {
	b := withFleet(t)
	machine := b.fleet.Simulated["a06-n01"]
	machine.Ignore(bmcsim.Shutdown)
	b.open("/ui/actions/power?id=a06-n01")
	b.tick("Shut down")
	b.tick("Force")
	b.press("Preview")
	b.reload()
	b.confirm("Shut down a06-n01", "Sent, waiting", "Switch the power of a06-n01")
	b.open("/ui/machines/a06-n01")
	b.see("Sent, waiting")
	machine.SetPower(false)
	b.see("Done. The command was “Shut down”", "Off")
	if commands := machine.Commands(); len(commands) != 1 {
		t.Errorf("the BMC got %v", commands)
	}
}

func TestPoolsOutlastBackAndReload(t *testing.T) {
	b := withFleet(t)
	for page, pool := range map[string]string{"/ui/pools": "h100", "/ui/addresses?q=shop": "public"} {
		b.open("/ui/changes")
		b.open(page)
		for _, verbs := range [][2]string{{"Pause", "Resume"}, {"Resume", "Pause"}} {
			b.press(verbs[0] + " " + pool)
			b.reload()
			b.focus(verbs[1] + " " + pool)
			b.await(`(page) => location.pathname + location.search == page`, page)
		}
		b.back()
		b.see("Sign out")
	}
}

func TestSigningInAndOutKeepsTheFormAndTheFilters(t *testing.T) {
	b := withTwoMachines(t)
	signInAgain := func(name string) {
		b.key("Token", b.muster("token", "create", name, "--role", "editor"))
		b.press("Sign in")
	}
	b.press("Sign out")
	b.reload()
	b.back()
	b.key("Token", "muster_wrong")
	b.press("Sign in")
	b.expectError("Token", "")
	b.outlasts("paste a token")
	signInAgain("first")
	b.outlasts("Sign out")

	b.open("/ui/machines/n1/edit")
	b.key("Rack", "typed")
	b.muster("token", "revoke", "first")
	b.press("Save")
	b.outlasts("Your session had ended")
	signInAgain("second")
	b.see("not saved yet")
	b.expectValue("Rack", "typed")

	b.press("Machines")
	b.key("Search", "n2")
	b.see("1 machine")
	b.muster("token", "revoke", "second")
	b.press("Sign in again")
	signInAgain("third")
	b.expectValue("Search", "n2")
}
