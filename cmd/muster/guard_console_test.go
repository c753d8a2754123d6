package main

import (
	"bytes"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A consoleForm is a page, and what to type into its inputs.
type consoleForm struct {
	path  string
	typed map[string]string
}

var tickForce = map[string]string{"force": "on"}

// previewInConsole fills in a form that has a preview. With force or a confirmation, it presses the button that confirms.
func (d testDaemon) previewInConsole(f consoleForm, o options) answer {
	p := d.openPage(f.path)
	if f.typed != nil {
		p = p.submit(f.typed)
	}
	if o.force {
		p = p.submit(tickForce)
	}
	button := find(p.main, "name", "confirm")
	switch {
	case o.preview:
	case (o.confirm || o.force) && button != nil:
		p = p.submit(map[string]string{"confirm": attribute(button, "value")})
	default:
		p = p.submit(nil)
	}
	return p.answer()
}

func (d testDaemon) saveInConsole(f consoleForm, o options) answer {
	p := d.openPage(f.path).submit(f.typed)
	if o.force {
		p = p.submit(tickForce)
	}
	return p.answer()
}

// impactOnPage returns the words with which a page shows an impact.
func impactOnPage(im *musterv1.Impact) string {
	text := fmt.Sprint(im.Machines, " to change")
	if im.Refused > 0 {
		text += fmt.Sprintf(", %d refused", im.Refused)
	}
	if im.Machines > 1 {
		text += fmt.Sprintf(" %d in cluster %s, zone %s", im.Places[0].Machines, im.Places[0].Cluster, im.Places[0].Zone)
	}
	if im.Running > 0 {
		text += " This affects " + words.Count(im.Running, "Ready Node") + ", where pods may be running."
	}
	for _, d := range im.Disturbances {
		text += fmt.Sprintf(" It disturbs %d of the %d machines of the cluster %s, by %s. That is more than a tenth of the cluster.",
			d.Machines, d.ClusterMachines, d.Cluster, d.Causes[0])
	}
	return text
}

func comparePage(a answer, want *musterv1.Impact) string {
	shown, _, _ := strings.Cut(a.impactText, ";") // an import goes on to count its rows
	if shown == impactOnPage(want) {
		return ""
	}
	return fmt.Sprintf("it is %q, want %q", a.impactText, impactOnPage(want))
}

// A consolePage is what a browser without JavaScript has loaded.
type consolePage struct {
	d    testDaemon
	url  *url.URL
	main *html.Node
}

func (d testDaemon) openPage(path string) consolePage {
	return d.loadPage(http.MethodGet, d.url+path, "", nil)
}

func (d testDaemon) loadPage(method, address, contentType string, body io.Reader) consolePage {
	req, err := http.NewRequestWithContext(d.t.Context(), method, address, body)
	must(d.t, err)
	req.Header.Set("Content-Type", contentType)
	resp, err := http.DefaultClient.Do(req)
	must(d.t, err)
	defer resp.Body.Close()
	document, err := html.Parse(resp.Body)
	must(d.t, err)
	main := find(document, "id", "main")
	if main == nil {
		d.t.Fatalf("%s %s: %s: %s", method, address, resp.Status, textOf(document))
	}
	return consolePage{d, resp.Request.URL, main}
}

// answer takes the change for stopped as long as the page has the form that asks for it.
func (p consolePage) answer() answer {
	a := answer{text: textOf(p.main), impactText: textOf(find(p.main, "id", "impact"))}
	if strings.Contains(a.text, "--") {
		p.d.t.Errorf("%s names a flag: %s", p.url, a.text)
	}
	a.text = strings.ReplaceAll(a.text, "tick Force", "use --force") // so that its advice compares with the other interfaces'
	a.isStopped = find(p.main, "method", "post") != nil
	if warnings := find(p.main, "id", "warnings"); warnings != nil {
		for warning := range warnings.ChildNodes() {
			a.warnings = append(a.warnings, strings.TrimPrefix(textOf(warning), "Warning: "))
		}
	}
	return a
}

// submit sends the page's form with the values that it has, and those that are typed. It fails if an input is missing.
func (p consolePage) submit(typed map[string]string) consolePage {
	t, form := p.d.t, find(p.main, "method", "post")
	values := url.Values{}
	for n := range form.Descendants() {
		name, isCheckbox := attribute(n, "name"), attribute(n, "type") == "checkbox"
		switch {
		case n.Data == "textarea" && n.FirstChild != nil:
			values.Set(name, n.FirstChild.Data)
		case n.Data != "input" || name == "file":
		case !isCheckbox:
			values.Set(name, attribute(n, "value"))
		case slices.ContainsFunc(n.Attr, func(a html.Attribute) bool { return a.Key == "checked" }):
			values.Set(name, "on")
		}
	}
	for name, value := range typed {
		if find(form, "name", name) == nil {
			t.Fatalf("%s has no input %s:\n%s", p.url, name, textOf(p.main))
		}
		values.Set(name, value)
	}
	target, err := p.url.Parse(attribute(form, "action"))
	must(t, err)
	if attribute(form, "enctype") == "" {
		return p.d.loadPage(http.MethodPost, target.String(), "application/x-www-form-urlencoded", strings.NewReader(values.Encode()))
	}

	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	for name := range values {
		if name != "file" {
			must(t, parts.WriteField(name, values.Get(name)))
			continue
		}
		file, err := parts.CreateFormFile(name, "machines.csv")
		must(t, err)
		fmt.Fprint(file, values.Get(name))
	}
	must(t, parts.Close())
	return p.d.loadPage(http.MethodPost, target.String(), parts.FormDataContentType(), &body)
}

// find returns the first element that has an attribute with that value, or nil.
func find(within *html.Node, key, value string) *html.Node {
	for n := range within.Descendants() {
		if attribute(n, key) == value {
			return n
		}
	}
	return nil
}

func attribute(n *html.Node, key string) string {
	for _, a := range n.Attr {
		if a.Key == key {
			return a.Val
		}
	}
	return ""
}

// textOf returns an element's text, with single spaces.
func textOf(element *html.Node) string {
	if element == nil {
		return ""
	}
	var text strings.Builder
	for n := range element.Descendants() {
		if n.Type == html.TextNode {
			text.WriteString(n.Data)
		}
	}
	return strings.Join(strings.Fields(text.String()), " ")
}
