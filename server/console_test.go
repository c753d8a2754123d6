package server

import (
	"bytes"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// browser returns the daemon with a client that has no token, and follows no redirect.
func (d *daemon) browser() *daemon {
	b := d.as("")
	b.web = &http.Client{Transport: d.web.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return b
}

// signIn returns the header with the session's cookie.
func (d *daemon) signIn(form string) string {
	d.t.Helper()
	resp := d.browser().send("POST /ui/sign-in " + form)
	defer resp.Body.Close()
	cookies := resp.Cookies()
	if len(cookies) != 1 || !cookies[0].Secure || !cookies[0].HttpOnly || cookies[0].SameSite != http.SameSiteLaxMode {
		d.t.Fatalf("got %s with the cookies %v", resp.Status, cookies)
	}
	return "Cookie: " + cookies[0].Name + "=" + cookies[0].Value
}

func (d *daemon) linkCode() string {
	var link struct{ Path string }
	must(d.t, json.Unmarshal([]byte(d.expect("POST /v1/console:signIn {}", 200, "")), &link))
	_, code, _ := strings.Cut(link.Path, "#")
	return code
}

// confirmationOf returns the value of a preview's button, or "" if it has none.
func confirmationOf(page string) string {
	_, value, _ := strings.Cut(page, `name="confirm" value="`)
	value, _, _ = strings.Cut(value, `"`)
	return value
}

func TestASessionOpensOnlyTheConsole(t *testing.T) {
	d := startSecure(t)
	d.expectOK(`POST /v1/instances {'name':'n1'}`, `PUT /v1/machinePools/p {'cluster':'a'}`)
	b, code := d.browser(), d.linkCode()
	b.expect("GET /ui/machines", 303, "/ui/sign-in?next=")
	b.expect("GET /ui/machines", 303, "", "Cookie: __Host-muster="+code)
	b.expect("GET /ui/machines", 303, "", "Authorization: Bearer "+d.secret)
	b.expect("GET /ui/events", 401, "")
	cookie := d.signIn("code=" + code)
	b.expect("POST /ui/sign-in code="+code, 401, "has been used")
	b.expect("GET /ui/machines", 200, "n1", cookie)

	_, id, _ := strings.Cut(cookie, "=")
	b.expect("GET /v1/instances", 401, "", cookie)
	b.expect("GET /v1/instances", 401, "", "Authorization: Bearer "+id)
	b.expect("POST /ui/sign-in code="+id, 401, "")
	b.expect("POST /ui/sign-in token="+d.with(`'role':'ccm'`).secret, 403, "has the role ccm")
	for _, header := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: https://example.com"} {
		b.expect("POST /ui/pools/p/pause", 403, "", cookie, header)
	}
	b.expect("GET /ui/pools/p/pause", 404, "", cookie)
	b.expect("POST /ui/pools/p/pause", 403, "", d.signIn("token="+d.with(`'role':'editor'`).secret))
	d.expect("GET /v1/machinePools/p", 200, "'paused':false")

	// A GET with the right digest confirms nothing.
	digest := confirmationOf(b.expect("GET /ui/actions/retire?id=n1", 200, "", cookie))
	b.expect("GET /ui/actions/retire?id=n1&confirm="+digest, 200, "", cookie)
	d.expect("GET /v1/instances/n1", 200, "ACTIVE")
	b.expect("POST /ui/actions/retire id=n1&confirm="+digest, 303, "", cookie)
	d.expect("GET /v1/instances/n1", 200, "RETIRED")

	resp := b.send("GET /ui/", cookie)
	defer resp.Body.Close()
	if policy := resp.Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'; script-src 'self';") {
		t.Errorf("the policy is %q", policy)
	}
	if logs := d.logs.String(); strings.Contains(logs, id) || strings.Contains(logs, code) || !strings.Contains(logs, "method=EditInstances protocol=console caller=admin") {
		t.Errorf("the log:\n%s", logs)
	}
}

func TestASessionEndsWithItsSecret(t *testing.T) {
	d := startSecure(t)
	b := d.browser()
	for name, end := range map[string]func(cookie string){
		"revoked":    func(string) { d.expectOK("DELETE /v1/tokens/revoked") },
		"rotated":    func(string) { d.expectOK("POST /v1/tokens/rotated:rotate {'grace':'0s'}") },
		"signed-out": func(cookie string) { b.expect("POST /ui/sign-out", 303, "", cookie) },
	} {
		cookie := d.signIn("code=" + d.with(`'role':'viewer','name':'`+name+`'`).linkCode())
		b.expect("GET /ui/", 200, name, cookie)
		events := b.send("GET /ui/events", cookie)
		end(cookie)
		b.expect("GET /ui/", 303, "/ui/sign-in", cookie)
		b.expect("GET /ui/sign-in?unsaved=yes", 200, "nothing was changed")
		_, err := io.ReadAll(events.Body) // it ends
		must(t, err)
		events.Body.Close()
	}

	d.signIn("token=" + d.secret)
	stream, err := musterv1.NewBackupServiceClient(d.conn).StreamBackup(t.Context(), new(musterv1.StreamBackupRequest))
	must(t, err)
	if part, err := stream.Recv(); err != nil || bytes.Contains(part.Data, []byte("sessions")) || !bytes.Contains(part.Data, []byte("tokens")) {
		t.Errorf("a backup must have the tokens, and no session (%v)", err)
	}
}

func TestTheConsoleCanBeTurnedOff(t *testing.T) {
	d := startWith(t, Config{Store: openStore(t), DisableConsole: true}, defaultTimeouts)
	d.expect("GET /ui/sign-in", 404, "there is no route")
	d.expect("POST /v1/console:signIn {}", 409, "turned off")

	dev := startDev(t, openStore(t))
	dev.expect("GET /ui/", 200, "There are no machines yet")
	dev.expect("GET /ui/", 403, "", "Host: example.com")
}

// withRunningMachine has n1, whose Node is Ready, and n2, which has none. It also returns a signed-in browser and its cookie.
func withRunningMachine(t *testing.T) (d, browser *daemon, cookie string) {
	d = startSecure(t)
	d.expectOK(`POST /v1/instances {'id':'n1','name':'n1','cluster':'prod'}`, `POST /v1/instances {'id':'n2','name':'n2','cluster':'prod'}`,
		`POST /v1/nodes:report {'cluster':'prod','nodes':[{'name':'n1','instanceId':'n1','outcome':'MANAGED','ready':true}]}`)
	return d, d.browser(), d.signIn("code=" + d.linkCode())
}

func TestTheConsoleOffersForceOnlyWhereTheGuardRefuses(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	const move, force = "POST /ui/actions/move id=n2+n1&cluster=edge&filledIn=yes", `name="force"`
	page := b.submit(move, force, cookie)
	if strings.Index(page, "was Ready when last reported") > strings.Index(page, "<ins>edge") {
		t.Errorf("the refused row does not come first:\n%s", page)
	}
	// Ticking Force does not extend a confirmation to what its preview refused.
	page = b.submit(move+"&force=on&confirm="+confirmationOf(page), "Nothing was changed", cookie)
	d.expect("GET /v1/instances?cluster=edge", 200, `"totalSize":0`)
	b.expect(move+"&force=on&confirm="+confirmationOf(page), 303, "", cookie)
	d.expect("GET /v1/instances?cluster=edge", 200, `"totalSize":2`)

	b.submit("POST /ui/actions/replace id=n2&filledIn=yes", "name a machine", cookie)
	page = b.submit("POST /ui/actions/match id=n2&name=other&cluster=prod&filledIn=yes", "belongs to the cluster", cookie)
	if strings.Contains(page, force) || confirmationOf(page) != "" {
		t.Errorf("it offers to make a change that no force allows:\n%s", page)
	}
}

func TestAnUndoOffersForceOnlyWhereTheGuardRefuses(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	d.expect(`POST /v1/instances {'name':'n3'}`, 200, "", "Muster-Change-Id: added")
	if page := b.expect("GET /ui/changes/added/undo", 200, "Left as it is", cookie); strings.Contains(page, `name="force"`) {
		t.Errorf("no force undoes a creation:\n%s", page)
	}
	d.expect(`PATCH /v1/instances/n2 {'cluster':'edge'}`, 200, "", "Muster-Change-Id: moved")
	d.expectOK(`POST /v1/nodes:report {'cluster':'edge','nodes':[{'name':'n2','instanceId':'n2','outcome':'MANAGED','ready':true}]}`)
	b.expect("GET /ui/changes/moved/undo", 200, `name="force"`, cookie)
	const forced = "POST /ui/changes/moved/undo force=on"
	b.submit(forced+"&confirm=stale.some-id", "Nothing was changed", cookie)
	b.expect(forced+"&confirm="+confirmationOf(b.submit(forced, `id="warnings"`, cookie)), 303, "", cookie)
	d.expect("GET /v1/instances?cluster=edge", 200, `"totalSize":0`)
}

func TestAllMachinesThatMatchAreOneConfirmedChange(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	b.expect("POST /ui/actions/retire all=on&filters=zoen%3Da", 400, "did you mean", cookie)
	const start = "POST /ui/actions/start-maintenance all=on&filters=sort%3Dname&filledIn=yes&reason="
	confirmation := confirmationOf(b.submit(start+"fans", "2 to change", cookie))
	b.submit(start+"disks&confirm="+confirmation, "Nothing was changed", cookie)
	b.submit(start+"fans&confirm=.no-digest", "2 to change", cookie)
	d.expect("GET /v1/instances?maintenance=true", 200, `"totalSize":0`)
	b.expect(start+"fans&confirm="+confirmation, 303, "", cookie)
	d.expect("GET /v1/instances/n2", 200, `"reason":"fans"`)
	d.expect("GET /v1/changes?pageSize=1", 200, "updated 2 machines")
}

func TestTheRecordsFormShowsTheGuardsRefusalAndWarnings(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	const edit = "POST /ui/machines/n1/edit filledIn=yes&providerId=rke2://n1"
	page := b.submit(edit, `name="force"`, cookie)
	if _, beside, _ := strings.Cut(page, `id="about-providerId"><p class="error">`); !strings.Contains(beside, "was Ready") {
		t.Errorf("the refusal is not beside its input:\n%s", page)
	}
	b.submit(edit+"&force=on", `id="warnings"`, cookie)
	d.expect("GET /v1/instances/n1", 200, "rke2://n1")
}

func TestTheOverviewLeadsToWhatNeedsAttention(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	d.expectOK(`PUT /v1/machinePools/p {'cluster':'prod'}`, `POST /v1/machinePools/p:pause {}`,
		`POST /v1/nodes:report {'cluster':'prod','nodes':[{'name':'stray','outcome':'WAITING'}]}`,
		`POST /v1/nodes:report {'cluster':'edge','nodes':[{'name':'far','outcome':'WAITING'}]}`)
	overview := b.expect("GET /ui/", 200, "The machine pool p is paused", cookie)
	for message, shown := range map[string]string{"1 machine without a Node": "n2", "1 Node waiting to be initialised": "stray"} {
		link := regexp.MustCompile(`href="([^"]*)">` + message + `</a> <span class="muted">in prod`).FindStringSubmatch(overview)
		if link == nil {
			t.Fatalf("no link says %q:\n%s", message, overview)
		}
		if page := b.expect("GET "+html.UnescapeString(link[1]), 200, shown, cookie); strings.Count(page, "<tr data-key") != 1 {
			t.Errorf("%s does not list only %s:\n%s", link[1], shown, page)
		}
	}
}
