package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// boot asks for files as a machine does.
func (d testDaemon) boot(machine string, files ...string) {
	for _, file := range files {
		resp, err := http.Get(d.bootURL + "/boot/any/" + machine + "/" + file)
		must(d.t, err)
		must(d.t, resp.Body.Close())
	}
}

// startBusyRack adds to startInstalledRack a machine in each state of an installation, which is named after it.
func startBusyRack(t *testing.T) testDaemon {
	d := startInstalledRack(t)
	d.putProfile(&musterv1.BootProfile{Name: "hasty", Ipxe: new("#!ipxe\nboot\n"), InstallTimeout: durationpb.New(time.Nanosecond)})
	for name, profile := range map[string]string{"wanted": "", "installing": "", "stuck": "", "blocked": "missing", "failed": "hasty"} {
		d.create(&musterv1.Instance{Id: name, Name: name, Cluster: "prod", BootProfile: profile})
	}
	d.boot("installing", "ipxe", "user-data")
	d.boot("stuck", "ipxe", "ipxe", "ipxe", "ipxe")
	d.boot("blocked", "ipxe")
	d.boot("failed", "ipxe")
	return d
}

func TestListAndDescribeShowHowFarAnInstallationHasCome(t *testing.T) {
	t.Parallel()
	d := startBusyRack(t)
	checkMatches(t, d.muster("", "list"), `^busy .* Ready$`, `^n1 .* NoNode$`, `^wanted .* NoNode,InstallWanted$`,
		`^installing .* NoNode,Installing$`, `^stuck .*,InstallStuck$`, `^blocked .*,InstallStuck$`, `^failed .*,InstallFailed$`)
	checkMatches(t, d.muster("", "describe", "installing"),
		`^Installation: +Installing, since \d+s ago$`, `^Boot requests:\n +TIME +FILE +ANSWER\n.* ipxe +served\n.* user-data +served$`)
	checkMatches(t, d.muster("", "describe", "failed"), `^Installation: +Failed, .*\n +it got its iPXE script and never fetched`)
}

func TestAFleetWithoutBootDataHearsNothingOfInstallations(t *testing.T) {
	t.Parallel()
	d := startTroubledFleet(t)
	shown := d.muster("", "list") + d.muster("", "describe", "absent") + d.muster("", "describe", "up") + d.muster("", "status") +
		textOf(d.openPage("/ui/machines/absent").main)
	if word := regexp.MustCompile(`Install|Reinstall|install(ed|ation) `).FindString(shown); word != "" {
		t.Errorf("%q is in:\n%s", word, shown)
	}
}

func TestStatusSuggestsACommandForEachKindOfInstallation(t *testing.T) {
	t.Parallel()
	d := startBusyRack(t)
	status := d.muster("", "status")
	for what, want := range map[string]string{
		"1 machine whose installation has failed":   "failed",
		"1 machine whose installation cannot begin": "blocked",
		"1 machine whose installation is stuck":     "stuck",
		"1 machine being installed":                 "installing",
		"6 machines without a Node":                 "blocked failed n1 n2 n3 wanted",
	} {
		suggested := regexp.MustCompile(what + ` +muster (.*)`).FindStringSubmatch(status)
		if suggested == nil {
			t.Fatalf("%q is not in:\n%s", what, status)
		}
		if got := strings.Fields(d.muster("", strings.Fields(suggested[1]+" -o name")...)); strings.Join(got, " ") != want {
			t.Errorf("muster %s lists %v, want %s", suggested[1], got, want)
		}
	}
}

func TestTheHistoryHasAReinstallAndAnUndoLeavesIt(t *testing.T) {
	t.Parallel()
	d := startInstalledRack(t)
	d.muster("", "reinstall", "n1", "--reason", "new disk")
	change := d.lastChange()
	d.boot("n1", "ipxe")
	checkMatches(t, d.muster("", "history", "--machine", "n1", "--automatic"),
		`booting machine +began the installation of n1 .*\n.* asked for the installation of n1 +new disk$`)
	if other := d.muster("", "history", "--machine", "n2"); strings.Contains(other, "installation") {
		t.Errorf("the history of n2 has:\n%s", other)
	}
	printed, _ := d.script("undo " + change)
	checkMatches(t, printed, `^Left +n1 +an undo neither takes back an installation`, `^error: not put back`)
}

func TestTheConsoleReinstallsOnlyAnIdleMachineAndOnlyOnceConfirmed(t *testing.T) {
	t.Parallel()
	d := startInstalledRack(t)
	for name, want := range map[string]bool{"n1": true, "busy": false} {
		if got := find(d.openPage("/ui/machines/"+name).main, "href", "/ui/actions/reinstall?id="+name) != nil; got != want {
			t.Errorf("the page of %s offers a reinstall: %t", name, got)
		}
	}
	refused := d.openPage("/ui/actions/reinstall?id=busy&force=on")
	if text := refused.answer().text; find(refused.main, "name", "confirm") != nil || !strings.Contains(text, "may have work on it") {
		t.Errorf("the page for a running machine says: %s", text)
	}

	preview := d.openPage("/ui/actions/reinstall?id=n1")
	confirm := func() {
		preview = preview.submit(map[string]string{"confirm": attribute(find(preview.main, "name", "confirm"), "value")})
	}
	d.muster("", "set", "n1", "--rack", "r2")
	confirm()
	if wanted := d.wanted(); wanted != "" {
		t.Fatalf("after a preview that is out of date, %q is wanted", wanted)
	}
	confirm()
	if wanted, text := d.wanted(), textOf(preview.main); wanted != "n1" || !strings.Contains(text, "Install wanted") {
		t.Errorf("%q is wanted, and the page says: %s", wanted, text)
	}
}
