package server

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

// A reader is signed in, and reads pages as a browser would.
type reader struct {
	*daemon
	cookie string
}

func (d *daemon) reader() reader { return reader{d.browser(), d.signIn("code=" + d.linkCode())} }

// open returns a page's main element.
func (r reader) open(path string) *html.Node {
	r.t.Helper()
	document, err := html.Parse(strings.NewReader(r.expect("GET "+path, 200, "", r.cookie)))
	must(r.t, err)
	return elements(document, "main")[0]
}

func elements(within *html.Node, tag string) (found []*html.Node) {
	for n := range within.Descendants() {
		if n.Type == html.ElementNode && n.Data == tag {
			found = append(found, n)
		}
	}
	return found
}

func attribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val
		}
	}
	return ""
}

func textOf(n *html.Node) string {
	var all []string
	for each := range n.Descendants() {
		if each.Type == html.TextNode {
			all = append(all, strings.Fields(each.Data)...)
		}
	}
	return strings.Join(all, " ")
}

// linkTo returns the address of the first link that has a text, or "".
func linkTo(within *html.Node, text string) string {
	for _, a := range elements(within, "a") {
		if strings.HasSuffix(textOf(a), text) {
			return attribute(a, "href")
		}
	}
	return ""
}

// rows returns the first word of each row of a list, through all of its pages.
func (r reader) rows(path string) (names []string) {
	r.t.Helper()
	for path != "" {
		page := r.open(path)
		for _, body := range elements(page, "tbody") {
			for _, row := range elements(body, "tr") {
				names = append(names, strings.Fields(textOf(row))[0])
			}
		}
		path = cmp.Or(linkTo(page, "Next"), linkTo(page, "Next page"))
	}
	return names
}

func (r reader) expectRows(path, want string) {
	r.t.Helper()
	if got := strings.Join(r.rows(path), " "); got != want {
		r.t.Errorf("%s lists %q, want %q", path, got, want)
	}
}

// importMachines takes the fields of each machine, in which %d is its number.
func (d *daemon) importMachines(count int, fields string) {
	d.t.Helper()
	var all []string
	for i := range count {
		all = append(all, "{"+strings.ReplaceAll(fields, "%d", fmt.Sprintf("%03d", i+1))+"}")
	}
	d.expectOK("POST /v1/instances:import {'instances':[" + strings.Join(all, ",") + "]}")
}

// withAwkwardFleet has machines without a cluster, a zone or a rack, one rack's name in several zones, a silent cluster,
// and an address pool that two clusters share.
func withAwkwardFleet(t *testing.T) *daemon {
	d := startSecure(t)
	d.expectOK(`PUT /v1/machinePools/gpu {'cluster':'prod'}`)
	for _, fields := range []string{
		`'id':'up','name':'up','cluster':'prod','zone':'a','rack':'r1'`,
		`'id':'down','name':'down','cluster':'prod','zone':'a','rack':'r1','maintenance':{}`,
		`'id':'free-down','name':'free-down','zone':'b','rack':'r1'`,
		`'id':'free-idle','name':'free-idle','rack':'r1'`,
		`'id':'quiet','name':'quiet','cluster':'edge','zone':'a'`,
		`'id':'old','name':'old','cluster':'prod','zone':'a','rack':'r1','hardware':{'serial':'CZ470XVD3'}`,
		`'id':'db','name':'db','cluster':'prod','addresses':[{'address':'198.51.100.7'}],'hardware':{'macs':['00:00:5e:00:53:07']}`,
	} {
		d.expectOK("POST /v1/instances {" + fields + "}")
	}
	d.expectOK(`DELETE /v1/instances/old`)
	d.with(`'role':'enroll','cluster':'prod'`).expectOK(`POST /v1/instances:enroll {'name':'new','hardware':{'serial':'CZ470XVD4'}}`)
	d.importMachines(125, `'id':'m%d','name':'m%d','cluster':'prod','zone':'b','rack':'full','pool':'gpu'`)
	d.importMachines(14, `'name':'s%d','cluster':'prod','zone':'b','rack':'single%d'`)
	d.expectOK(`POST /v1/nodes:report {'cluster':'prod','nodes':[
		{'name':'kube-worker-seven','instanceId':'up','outcome':'MANAGED','ready':true},
		{'name':'down','instanceId':'down','outcome':'MANAGED'}, {'name':'free-down','instanceId':'free-down','outcome':'FROZEN'},
		{'name':'m125','instanceId':'m125','outcome':'MANAGED'}, {'name':'old','instanceId':'old','outcome':'RETIRED'},
		{'name':'stray','outcome':'WAITING'}]}`,
		`PUT /v1/addressPools/lan {'ranges':['192.0.2.0/27','2001:db8::/120'],'clusters':['prod','edge']}`,
		`POST /v1/addresses:reserve {'ip':'192.0.2.5','cluster':'prod'}`, `POST /v1/addresses:reserve {'ip':'2001:db8::5','cluster':'edge'}`)
	for _, use := range [][2]string{{"prod", "7"}, {"edge", "7"}, {"edge", "8"}} {
		d.expectOK(fmt.Sprintf(`POST /v1/addresses:assign {'cluster':'%s','clusterUid':'%[1]s',
			'service':{'service':'web/s%[2]s','current':['192.0.2.%[2]s'],'families':['IPV4']}}`, use[0], use[1]))
	}
	var member struct{ Etag string }
	must(t, json.Unmarshal([]byte(d.expect("GET /v1/instances/m120", 200, "")), &member))
	d.expectOK(`POST /v1/machinePools/gpu:advance {'observation':{'id':'m120','justRead':true,'etag':'` + member.Etag + `'}}`)
	return d
}

var (
	wholeNumber = regexp.MustCompile(`(?:^| )(\d+)(?: |$)`)
	// notCounts are the numbers that stand for no rows, and those of the list that is open.
	notCounts = regexp.MustCompile(`\d+ of \d+ free|keeps \d+ to \d+ of|spent \d+ h|\d+ min ago|and \d+ more|unit \d+|` +
		`\d+–\d+ of \d+|Page \d+( of \d+)?|Select all \d+`)
)

// checkCounts fails unless every count on a page is in a link to that many rows. It returns how many counts there are.
func (r reader) checkCounts(path string) (counts int) {
	r.t.Helper()
	page := r.open(path)
	for _, n := range slices.Collect(page.Descendants()) {
		list := attribute(n, "href")
		if attribute(n, "id") == "total" {
			list = path
		}
		if list == "" && attribute(n, "class") != "number" {
			continue
		}
		n.Parent.RemoveChild(n)
		numbers := wholeNumber.FindAllStringSubmatch(notCounts.ReplaceAllString(textOf(n), ""), -1)
		if list == "" || len(numbers) == 0 {
			continue
		}
		counts++
		want := 0
		for _, number := range numbers { // a change's summary may have several
			value, _ := strconv.Atoi(number[1])
			want += value
		}
		if rows := r.rows(list); len(rows) != want {
			r.t.Errorf("%s: %q leads to %s, which has %d rows: %.100v", path, textOf(n), list, len(rows), fmt.Sprint(rows))
		}
	}
	rest := notCounts.ReplaceAllString(textOf(page), "")
	for _, at := range wholeNumber.FindAllStringIndex(rest, -1) {
		r.t.Errorf("%s has a count that is no link: %.60q", path, rest[at[0]:])
	}
	return counts
}

func TestEveryCountIsALinkToExactlyItsRows(t *testing.T) {
	d := withAwkwardFleet(t)
	paths := []string{"", "machines", "machines?node=none", "pools", "pools?pool=gpu", "addresses", "changes", "racks?zone=b&page=2", "racks?q=down"}
	for _, zone := range []string{"a", "b", "-"} {
		for _, colour := range []string{"", "power", "cluster", "pool"} {
			paths = append(paths, "racks?zone="+zone+"&colour="+colour)
		}
	}
	for _, r := range []reader{d.reader(), d.with(`'role':'viewer','cluster':'prod'`).reader()} {
		for _, path := range paths {
			if r.checkCounts("/ui/"+path) == 0 {
				t.Errorf("/ui/%s has no count", path)
			}
		}
		r.checkCounts("/ui/nodes?withoutMachine=false")
		r.checkCounts("/ui/machines/up")
	}

	r := d.reader()
	overview := r.open("/ui/")
	r.expectRows(linkTo(overview, "3 not ready"), "down free-down m125")
	r.expectRows(linkTo(overview, "No cluster"), "free-idle")
	r.expectRows(linkTo(overview, "1 failed"), "m120")
	r.expectRows(linkTo(r.open("/ui/machines/free-idle"), "r1"), "free-idle")
	if names := r.rows(linkTo(overview, "prod")); slices.Contains(names, "new") || !slices.Contains(names, "free-down") {
		t.Errorf("a cluster's name must lead to the machines that its counts are of, and leads to %v", names)
	}
}
