package server

import (
	"fmt"
	"strings"
	"testing"
)

func (r reader) expectText(path string, texts ...string) {
	r.t.Helper()
	page := textOf(r.open(path))
	for _, text := range texts {
		if !strings.Contains(page, text) {
			r.t.Errorf("%s lacks %q: %.1000s", path, text, page)
		}
	}
}

func TestNothingHidesThatANodeIsNotReady(t *testing.T) {
	r := withAwkwardFleet(t).reader()
	r.expectText("/ui/racks?zone=a", "down ■ , Not ready, Maintenance")
	r.expectText("/ui/racks?zone=b", "free-down ▼ , Not ready, Frozen", "m125 , Not ready", "Too many to draw")
	r.expectText("/ui/racks?zone=a&colour=cluster", "prod, Not ready, Maintenance", "edge, Unknown")
	r.expectText("/ui/machines?q=down", "Not ready ■ Maintenance", "Not ready ▼ Frozen")
	r.expectText("/ui/machines/old", "Retired ▲ Not ready")
	r.expectText("/ui/nodes?outcome=frozen", "Not ready ▼ Frozen")
}

func TestNoPageLooksAllClearWhileAClusterIsSilent(t *testing.T) {
	d := withAwkwardFleet(t)
	d.expectOK(`POST /v1/nodes:report {'digest':'1'}`) // a shim without a name, which never reports all of its Nodes
	r, confined := d.reader(), d.with(`'role':'viewer','cluster':'prod'`).reader()
	for _, path := range []string{"/ui/", "/ui/nodes", "/ui/nodes?outcome=waiting", "/ui/racks", "/ui/machines?node=notReady"} {
		r.expectText(path, "The cluster without a name is silent", "The cluster edge is silent")
		if page := textOf(confined.open(path)); strings.Contains(page, "edge is silent") {
			t.Errorf("%s names another cluster: %s", path, page)
		}
	}
}

func TestProblemsComeFirstAndEveryListPages(t *testing.T) {
	d := withAwkwardFleet(t)
	for i := range 21 {
		d.expectOK(fmt.Sprintf(`PUT /v1/machinePools/a%02d {'cluster':'prod'}`, i))
	}
	r := d.reader()
	r.expectText("/ui/pools", "1 failed", "the first of 125 machines", "1–20 of 22")
	for _, path := range []string{"/ui/pools", "/ui/pools?pool=gpu"} {
		if rows := r.rows(path); rows[0] != "m120" {
			t.Errorf("%s does not begin with the failed member: %v", path, rows)
		}
	}

	// A page after the end of a list shows the rows that are left.
	r.expectText("/ui/machines?rack=full&page=9", "101–125 of 125", "m125")
	r.expectText("/ui/pools?page=9", "21–22 of 22")
	r.expectText("/ui/pools?pool=gpu&page=9", "101–125 of 125")
	r.expectText("/ui/racks?zone=b&page=9", "Page 2 of 2", "s014")
	var nodes []string
	for i := range 101 {
		nodes = append(nodes, fmt.Sprintf(`{'name':'x%03d','outcome':'WAITING'}`, i))
	}
	d.expectOK(`POST /v1/nodes:report {'cluster':'big','nodes':[` + strings.Join(nodes, ",") + `]}`)
	next := linkTo(r.open("/ui/nodes?cluster=big"), "Next page")
	r.expectRows(next, "x100")
	d.expectOK(`POST /v1/nodes:report {'cluster':'big','deleted':['x100']}`)
	r.expectText(next, "x000", "x099")
}

func TestASearchFindsAThingOrSaysWhereItIs(t *testing.T) {
	d := withAwkwardFleet(t)
	r := d.reader()
	r.expectRows("/ui/machines?q=00+00+5e+00+53+07", "db")
	for _, c := range []struct{ search, link, want string }{
		{"machines?q=Worker-Seven", "Nodes", "kube-worker-seven"},
		{"machines?q=cz470xvd3", "retired machines", "old"},
		{"machines?q=free-idle&zone=a", "machines", "free-idle"},
		{"machines?q=192.0.2.8", "addresses of Services", "192.0.2.8"},
		{"addresses?q=198.51.100.7", "machines", "db"},
		{"nodes?q=free-idle", "machines", "free-idle"},
		{"nodes?q=worker-seven&withoutMachine=true", "Nodes", "kube-worker-seven"},
		{"racks?q=cz470xvd3", "retired machines", "old"},
		{"racks?zone=a&q=free-down", "1 machine", "free-down"},
	} {
		r.expectRows(linkTo(r.open("/ui/"+c.search), c.link), c.want)
	}
	r.expectText(linkTo(r.open("/ui/racks?zone=a&q=s014"), "Show its racks"), "single014")
	r.expectText(linkTo(r.open("/ui/racks?zone=b&q=s014"), "Page 2"), "single014")
	r.expectText("/ui/racks?zone=b&q=m124", "m124 , No Node") // although its rack has too many to draw

	confined := d.with(`'role':'viewer','cluster':'edge'`).reader()
	for _, q := range []string{"worker-seven", "cz470xvd3", "198.51.100.7", "192.0.2.5"} {
		if page := textOf(confined.open("/ui/machines?q=" + q)); strings.Contains(page, "finds something") {
			t.Errorf("it tells of another cluster's %s: %s", q, page)
		}
	}
}
