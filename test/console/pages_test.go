package console

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/rig"
)

var screenshots = flag.String("screenshots", "", "save a picture of every page in this `directory`")

const runAxe = `async () => (await axe.run()).violations.flatMap((v) => v.nodes.slice(0, 2).map((n) => v.id + ": " + n.html + ": " + n.failureSummary))`

// check looks at the page that is open, on a desk and on a phone, each in one colour scheme.
func (b *browser) check(name string) {
	b.Helper()
	for _, look := range []struct {
		scheme string
		width  int
	}{{"dark", 360}, {"light", 1280}} {
		title := fmt.Sprint(name, "-", look.width)
		b.resize(look.width)
		b.await(`(scheme) => document.documentElement.style.colorScheme = scheme`, look.scheme)
		if width, err := evaluate[int](b, `() => document.documentElement.scrollWidth`); err != nil || width > look.width {
			b.Errorf("%s is %d pixels wide (%v)", title, width, err)
		}
		if engine.name == "chromium" { // it is slow, and judges the markup, which is the same in each browser
			b.checkAccessibility(title)
		}
		if *screenshots != "" {
			dir := filepath.Join(*screenshots, engine.name)
			must(b, errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, title+".png"), b.picture(), 0o644)))
		}
	}
}

func (b *browser) checkAccessibility(title string) {
	b.Helper()
	axe, err := os.ReadFile(filepath.Join(rig.Root(), ".cache/tools/axe.js"))
	if err != nil {
		must(b, fmt.Errorf("axe-core %w; make test fetches it with npm", rig.ErrMissing))
	}
	isLoaded, err := evaluate[bool](b, `() => "axe" in window`)
	must(b, err)
	if !isLoaded {
		_, err := b.runScript(string(axe) + ";true")
		must(b, err)
	}
	violations, err := evaluate[[]string](b, runAxe)
	must(b, err)
	for _, violation := range violations {
		b.Errorf("%s: %s", title, violation)
	}
}

func TestEveryPageIsAccessibleAndFitsAPhone(t *testing.T) {
	b := newBrowser(t)
	b.open("/ui/")
	b.check("sign-in")
	b.signIn()
	visit := func(prefix string, namesAndPaths ...string) {
		for pair := range slices.Chunk(namesAndPaths, 2) {
			b.open("/ui/" + pair[1])
			b.check(prefix + pair[0])
		}
	}
	lists := []string{"overview", "", "machines", "machines", "racks", "racks?zone=fra-a", "nodes", "nodes", "pools", "pools", "addresses", "addresses", "changes", "changes"}
	visit("empty-", lists...)
	b.fill()
	visit("", lists...)
	visit("", "pending", "machines?state=pending&power=on", "faded-racks", "racks?zone=ams-a&colour=cluster&q=c01-n1", "machine", "machines/a01-n17",
		"error", "machines/none", "retire", "actions/retire?id=a01-n01+a01-n17+a03-n34", "power", "actions/power?id=a06-n01&filledIn=yes&action=OFF",
		"edit-many", "actions/edit?id=a01-n01+a01-n02&filledIn=yes&zone=fra-c",
		"evict", "actions/edit?all=on&filters=rack%3Da01&filledIn=yes&taints=x:NoExecute",
		"refused", "actions/move?id=a01-n17+a01-n01&filledIn=yes&cluster=wbe")

	b.open("/ui/machines/a01-n17/edit")
	b.key("Internal IPs", "10.20.1.11")
	b.press("Save")
	b.expectError("Internal IPs", "belongs to a01-n01")
	b.check("edit")
	b.open("/ui/import")
	b.chooseFile("Hostname,IP,Rack\na01-n01,10.20.1.11,a07\nd01-n01,10.20.13.11,d01\n")
	b.check("import")
	b.press("Import 2 machines")
	b.check("change")
	b.press("Undo")
	b.check("undo")
}

func TestTabReachesEveryControlAndShowsWhereItIs(t *testing.T) {
	b := withFleet(t)
	for _, path := range []string{"", "machines?rack=a06", "machines/a06-n01", "add", "nodes", "pools", "addresses", "changes", "import", "actions/retire?id=a01-n01"} {
		b.open("/ui/" + path)
		controls, err := evaluate[int](b, `() => {
			window.unreached = new Set([...document.querySelectorAll("a, button, input, select, textarea, summary")].filter((e) => e.checkVisibility() && !e.disabled))
			addEventListener("focusin", ({target}) => getComputedStyle(target).outlineStyle != "none" && unreached.delete(target))
			return unreached.size
		}`)
		must(t, err)
		b.sendKeys(strings.Repeat(tabKey, controls))
		if left, err := evaluate[[]string](b, `() => [...unreached].map((e) => e.outerHTML)`); err != nil || len(left) > 0 || controls == 0 {
			t.Errorf("/ui/%s: of %d controls, Tab does not show %q (%v)", path, controls, left, err)
		}
	}
}
