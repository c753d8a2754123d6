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

// findClipped finds what reaches beyond the side of a card or of the window, or has more text than it shows.
const findClipped = `() => [...document.body.querySelectorAll("*")].filter((e) => {
	if (!e.checkVisibility() || e.closest(".hidden, .skip, svg, option")) return false
	const box = e.getBoundingClientRect(), frame = (e.parentElement.closest(".card") ?? document.documentElement).getBoundingClientRect()
	const hidesText = !e.matches("input, textarea, select") && getComputedStyle(e).overflowX != "visible" && e.scrollWidth > e.clientWidth + 1
	return hidesText || box.width > 0 && (box.left < frame.left - 1 || box.right > frame.right + 1)
}).map((e) => e.outerHTML.slice(0, 200))`

// check looks at the page that is open, on a desk and on a phone, each in one colour scheme.
func (b *browser) check(name string) {
	b.Helper()
	for _, look := range []struct {
		scheme string
		width  int
	}{{"dark", 360}, {"light", 1280}} {
		b.await(`(scheme) => document.documentElement.style.colorScheme = scheme`, look.scheme)
		b.checkLayout(name, look.width)
		if engine.name == "chromium" { // axe is slow, and judges the markup, which is the same in each browser
			b.checkAccessibility(fmt.Sprint(name, "-", look.width))
		}
	}
}

func (b *browser) checkLayout(name string, widths ...int) {
	b.Helper()
	for _, width := range widths {
		title := fmt.Sprint(name, "-", width)
		b.resize(width)
		if got, err := evaluate[int](b, `() => document.documentElement.scrollWidth`); err != nil || got > width {
			b.Errorf("%s is %d pixels wide (%v)", title, got, err)
		}
		clipped, err := evaluate[[]string](b, findClipped)
		must(b, err)
		if len(clipped) > 0 {
			b.Errorf("%s: %d elements are clipped, such as %s", title, len(clipped), clipped[0])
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
		must(b, fmt.Errorf("axe-core %w; make test-programs fetches it with npm", rig.ErrMissing))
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
	lists := []string{"overview", "", "machines", "machines", "racks", "racks?zone=fra-a", "nodes", "nodes", "pools", "pools", "addresses", "addresses", "changes", "changes",
		"access", "access?since=2020-03-01",
		"rolls", "rolls"}
	visit("empty-", lists...)
	b.fillWithRoll()
	visit("", lists...)
	visit("", "pending", "machines?state=pending&power=on", "faded-racks", "racks?zone=ams-a&colour=cluster&q=c01-n1", "machine", "machines/a01-n17",
		"error", "machines/none", "retire", "actions/retire?id=a01-n01+a01-n17+a03-n34", "power", "actions/power?id=a06-n01&filledIn=yes&action=OFF",
		"roll", "rolls/firmware", "draining-machine", "machines/b03-n08", "drain", "actions/drain?id=a01-n01&filledIn=yes",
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

func TestLongNamesAndReasonsAreNotClipped(t *testing.T) {
	const (
		cluster = "k8s-production-frankfurt-1-payments-and-settlement-platform-blue"
		zone    = "eu-central-frankfurt-equinix-fr5-building-2-hall-14-cage-0042"
		node    = "k8s-prod-fra1-worker-017.compute.internal.payments.frankfurt.example.com"
		reason  = "see https://tickets.example.com/secure/RapidBoard.jspa?rapidView=1234&selectedIssue=OPS123456789012345"
	)
	long := func(prefix string) string { return prefix + cluster[:63-len(prefix)-1] + "z" }
	b := newBrowser(t)
	b.signIn("--token", b.muster("token", "create", long("token"), "--role", "admin"))
	post := func(method, path, body string, args ...any) {
		t.Helper()
		_, err := b.daemon.REST(t.Context(), method, path, fmt.Sprintf(strings.ReplaceAll(body, "'", `"`), args...))
		must(t, err)
	}
	post("PUT", "/v1/machinePools/"+long("pool"), `{'cluster':%q}`, long(""))
	for i, name := range []string{"k8s-prod-fra1-worker-015", "k8s-prod-fra1-worker-016", node, "k8s-prod-fra1-blade-1", "k8s-prod-fra1-blade-2"} {
		post("POST", "/v1/instances", `{'id':'m%d','name':%q,'cluster':%q,'zone':%q,'rack':%q,'rackUnit':%d,'instanceType':%q,'pool':%q,
			'notes':%q,'addresses':[{'address':'2001:db8:1234:5678:9abc:def0:1234:567%[1]d'}]}`,
			i, name, long(""), zone, long("rack"), min(39+i, 42), long("type"), long("pool"), reason)
	}
	post("POST", "/v1/instances", `{'name':'quiet','cluster':%q}`, long("silent"))
	post("POST", "/v1/nodes:report", `{'cluster':%q,'shimVersion':'v1.2.3-0.20260101000000-0123456789ab','nodes':[
		{'name':'w15','instanceId':'m0','outcome':'MANAGED','ready':true}, {'name':%q,'instanceId':'m2','outcome':'FROZEN','reason':'Mismatch','message':%q},
		{'name':'other-%[2]s','outcome':'WAITING','message':%[3]q}]}`, long(""), node, reason)
	b.muster("address-pool", "set", long("lan"), "--range", "2001:db8:aaaa:bbbb:cccc:dddd::/112", "--cluster", long(""))
	post("POST", "/v1/addresses:reserve", `{'ip':'2001:db8:aaaa:bbbb:cccc:dddd:0:ffee','cluster':%q,'note':%q}`, long(""), reason)
	b.muster("maintenance", "start", "m0", "m2", "--reason", reason)

	widths := []int{360, 820, 1280} // the narrowest of each layout
	for pair := range slices.Chunk([]string{
		"overview", "", "machines", "machines", "machine", "machines/m2", "racks", "racks?q=worker", "racks-by-cluster", "racks?colour=cluster",
		"nodes", "nodes?withoutMachine=false", "pools", "pools", "addresses", "addresses", "edit", "machines/m2/edit",
		"retire", "actions/retire?id=m2", "retire-many", "actions/retire?id=m1+m2", "not-found", "machines?q=other-" + node, "changes", "changes",
	}, 2) {
		b.open("/ui/" + pair[1])
		b.checkLayout("long-"+pair[0], widths...)
	}
	b.press("Undo")
	b.checkLayout("long-undo", widths...)
	b.press("Cancel")
	b.checkLayout("long-change", widths...)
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
