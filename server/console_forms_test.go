package server

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/samplefleet"
)

// submit sends a form, which must be answered with a redirect, and returns the page that it leads to.
func (d *daemon) submit(request, text string, headers ...string) string {
	d.t.Helper()
	return d.expect("GET "+d.redirectOf(request, headers...), http.StatusOK, text, headers...)
}

func (d *daemon) redirectOf(request string, headers ...string) string {
	d.t.Helper()
	resp := d.send(request, headers...)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSeeOther {
		d.t.Fatalf("%.100s: got %s, want a redirect", request, resp.Status)
	}
	return resp.Header.Get("Location")
}

var formInput = regexp.MustCompile(`<input [^>]*name="([^"]*)"[^>]* value="([^"]*)"|<textarea [^>]*name="([^"]*)"[^>]*>([^<]*)`)

// filledIn returns the body that a page's form sends, with each name before what is typed there.
func filledIn(page string, typed ...string) string {
	values := url.Values{}
	for _, m := range formInput.FindAllStringSubmatch(page, -1) {
		values.Set(m[1]+m[3], html.UnescapeString(m[2]+m[4]))
	}
	for i := 0; i < len(typed); i += 2 {
		values.Set(typed[i], typed[i+1])
	}
	return values.Encode()
}

// uploadOf returns the request that previews a file, as the import's page does with its copy.
func uploadOf(file string) string {
	return "POST /ui/import fileName=a.csv&content=" + url.QueryEscape(base64.StdEncoding.EncodeToString([]byte(file)))
}

func lacks(t *testing.T, page string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(page, text) {
			t.Errorf("the page has %q:\n%.3000s", text, page)
		}
	}
}

func TestACorrectedTypoDoesNotEraseAnotherSave(t *testing.T) {
	for name, typo := range map[string][]string{"found by the form": {"rackUnit", "x"}, "found by the daemon": {"macs", "x"}} {
		t.Run(name, func(t *testing.T) {
			d, b, cookie := withRunningMachine(t)
			const save = "POST /ui/machines/n2/edit "
			page := b.expect("GET /ui/machines/n2/edit", 200, "", cookie)
			d.expectOK(`PATCH /v1/instances/n2 {'zone':'theirs','labels':{'a':'theirs'}}`)

			page = b.submit(save+filledIn(page, "labels", "b=mine", typo[0], typo[1]), "aria-invalid", cookie)
			if !strings.Contains(page, "Somebody has changed") {
				page = b.submit(save+filledIn(page, typo[0], ""), "Somebody has changed", cookie)
			}
			d.expect("GET /v1/instances/n2", 200, `'labels':{'a':'theirs'}`)
			if !strings.Contains(page, "changed it to &#34;a=theirs") {
				t.Errorf("the form does not show the other save:\n%s", page)
			}
			b.submit(save+filledIn(page, "labels", "a=theirs b=mine", typo[0], ""), "Done.", cookie)
			d.expect("GET /v1/instances/n2", 200, `'labels':{'a':'theirs','b':'mine'}`)
			d.expect("GET /v1/instances/n2", 200, `'zone':'theirs'`)
		})
	}
}

func TestAFormsAddressHasOnlyWhatWasEditedAndSavesNothing(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	d.expectOK(`PATCH /v1/instances/n2 {'notes':'private','rack':'r1'}`)
	page := b.expect("GET /ui/machines/n2/edit", 200, "", cookie)
	address := b.redirectOf("POST /ui/machines/n2/edit "+filledIn(page, "rack", "", "rackUnit", "x"), cookie)
	lacks(t, address, "private")
	b.expect("GET "+strings.Replace(address, "rackUnit=x", "rackUnit=3", 1), 200, `name="rack" type="text" value=""`, cookie)
	d.expect("GET /v1/instances/n2", 200, `'rack':'r1'`)

	long := filledIn(page, "notes", strings.Repeat("x", 4000), "rackUnit", "x")
	b.expect("POST /ui/machines/n2/edit "+long, 200, `data-form-path="/ui/machines/n2/edit"`, cookie)
}

func TestAFormOutlastsItsSession(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	page := b.expect("GET /ui/machines/n2/edit", 200, "", cookie)
	b.expect("POST /ui/sign-out", 303, "", cookie)
	signIn := b.redirectOf("POST /ui/machines/n2/edit "+filledIn(page, "notes", "typed..."), cookie)
	b.expect("GET "+signIn, 200, "nothing was changed")
	form := b.redirectOf("POST " + signIn + " token=" + d.secret)
	b.expect("GET "+form, 200, ">typed...</textarea>", d.signIn("token="+d.secret))
	lacks(t, d.expect("GET /v1/instances/n2", 200, ""), "typed")
}

func TestASignInEndsTheBrowsersEarlierSession(t *testing.T) {
	d, b, first := withRunningMachine(t)
	b.expect("POST /ui/sign-in token=wrong", 401, "", first)
	b.expect("GET /ui/", 200, "", first)
	b.expect("POST /ui/sign-in token="+d.secret, 303, "", first)
	b.expect("GET /ui/", 303, "/ui/sign-in", first)
}

func TestOnlyTheSessionsOwnChangeSaysDone(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	done := b.redirectOf("POST /ui/add name=n3", cookie)
	b.expect("GET "+done, 200, "Done.", cookie)
	lacks(t, b.expect("GET "+done, 200, "", d.signIn("token="+d.secret)), "Done.")
	for _, query := range []string{"change=anything", "notice=anything", "repeated=yes"} {
		lacks(t, b.expect("GET /ui/machines/n3?"+query, 200, "", cookie), "Done.", `id="notice"`)
	}
}

func TestAPageOffersOnlyWhatTheDaemonAllows(t *testing.T) {
	d, b, admin := withRunningMachine(t)
	d.expectOK(`POST /v1/instances {'id':'shared','name':'shared'}`, `POST /v1/instances:enroll {'name':'new','hardware':{'serial':'CZ123456'}}`,
		`PUT /v1/addressPools/ours {'ranges':['192.0.2.0/28'],'clusters':['prod']}`,
		`PUT /v1/addressPools/both {'ranges':['192.0.2.16/28'],'clusters':['prod','edge']}`)
	for id, request := range map[string]string{"own": `n2 {'rack':'r1'}`, "foreign": `shared {'rack':'r1'}`} {
		d.expect("PATCH /v1/instances/"+request, 200, "", "Muster-Change-Id: "+id)
	}
	d.expectOK(`POST /v1/instances {'name':'came','cluster':'edge'}`)
	d.expect(`PATCH /v1/instances/came {'cluster':'prod'}`, 200, "", "Muster-Change-Id: moved")
	confined := d.signIn("token=" + d.with(`'role':'operator','cluster':'prod'`).secret)
	logged := strings.Count(d.logs.String(), "level=INFO")

	for _, c := range []struct{ cookie, path, offered, withheld string }{
		{confined, "machines", "Select n2", "Select shared"},
		{confined, "machines?withoutCluster=true", "shared", "/ui/actions/retire"},
		{confined, "machines/n2", "/ui/actions/retire", "/ui/actions/move"},
		{confined, "machines/shared", "shared", "/edit"},
		{confined, "addresses", "Pause ours", "Pause both"},
		{confined, "changes", "/own/undo", "/foreign/undo"},
		{confined, "changes/moved", "came", "/undo"},
		{admin, "changes?machine=n2&until=2999-01-01", "/ui/changes/own", "/ui/changes/foreign"},
		{admin, "changes?reason=nobody+wrote+this", "No change matches", "/undo"},
		{admin, "changes?until=2001-01-01", "No change matches", "/undo"},
		{admin, "changes/moved", "/undo", "/ui/actions/"},
		{admin, "machines/n1", "/ui/actions/move", "/ui/actions/reject"},
		{admin, "machines/new", "/ui/actions/reject", "/ui/actions/retire"},
		{admin, "machines?state=pending", "/ui/actions/reject", "/ui/actions/retire"},
	} {
		lacks(t, b.expect("GET /ui/"+c.path, 200, c.offered, c.cookie), c.withheld)
	}
	if strings.Count(d.logs.String(), "level=INFO") != logged {
		t.Errorf("the pages' questions are in the audit log:\n%s", d.logs)
	}
	b.expect("GET /ui/machines/shared/edit", 403, "has no cluster", confined)
}

func TestOnlyAPendingMachineIsRejected(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	d.expectOK(`POST /v1/instances:enroll {'name':'new','hardware':{'serial':'CZ123456'}}`, `DELETE /v1/instances/n2`)
	lacks(t, b.expect("GET /ui/actions/reject?id=new+n2", 200, "n2 is retired", cookie), `name="confirm"`)
	const all = "POST /ui/actions/reject all=on&filters=state%3Dretired%26state%3Dpending"
	b.submit(all+"&confirm="+confirmationOf(b.submit(all, "Reject new", cookie)), "Done.", cookie)
	d.expect("GET /v1/instances/new", 404, "")
	d.expect("GET /v1/instances/n2", 200, "RETIRED")
}

func TestAPreviewListsItsProblemsFirstAndHasPages(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	file := "name,ip,rack\n"
	for i := range 250 {
		file += fmt.Sprintf("m%03d,192.0.2.%d,r1\n", i, i+1)
	}
	invalid := strings.ReplaceAll(file, "192.0.2.", "192.0.2.x")
	page := b.expect(uploadOf(file+strings.ReplaceAll(invalid, "\nm", "\nbad")[len("name,ip,rack\n"):]), 200, "250 rows with a problem", cookie)
	lacks(t, page, "m000", "bad100", "--")
	b.expect("POST /ui/import "+filledIn(page, "rows", "3"), 200, "bad249", cookie)
	b.expect("POST /ui/import "+filledIn(page, "rows", "99"), 200, "401–500 of 500", cookie)
	page = b.expect("POST /ui/import "+filledIn(page, "skipInvalid", "on"), 200, "Import 250 machines", cookie)
	b.submit("POST /ui/import "+filledIn(page, "skipInvalid", "on", "confirm", confirmationOf(page)), "Done, except for 250 machines", cookie)

	d.expect(`POST /v1/instances:edit {'filter':{'rack':'r1'},'set':{'rack':'r2'}}`, 200, "", "Muster-Change-Id: racks")
	d.expectOK(`POST /v1/instances:edit {'refs':['m247','m248','m249'],'set':{'rack':'r3'}}`)
	page = b.expect("GET /ui/changes/racks/undo", 200, "3 rows with a problem", cookie)
	if first := strings.Index(page, "m249"); first < 0 || first > strings.Index(page, "m000") {
		t.Errorf("the problems are not first:\n%.3000s", page)
	}
	page = b.submit("POST /ui/changes/racks/undo confirm="+confirmationOf(page), "Done, except for 3 machines", cookie)
	if !strings.Contains(page, "m249: Left as it is") || !strings.Contains(page, `href="/ui/changes/racks/undo">List what is left`) {
		t.Errorf("the result hides what is left:\n%.3000s", page)
	}
}

func TestARefusalStandsBesideItsCauseInTheConsolesWords(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	d.expectOK(`PUT /v1/machinePools/p {'cluster':'prod'}`)
	page := b.submit("POST /ui/pools/p/clear machine=n2", "nothing to clear", cookie)
	if strings.Index(page, "nothing to clear") < strings.Index(page, "<h2>p</h2>") {
		t.Errorf("the refusal is not in its pool's card:\n%s", page)
	}
	lacks(t, page, "--")
	lacks(t, b.submit("POST /ui/actions/move id=n1&cluster=edge&filledIn=yes", "or tick Force", cookie), "--")
	lacks(t, b.expect(uploadOf("name\nn3\n")+"&set=zoen%3Da", 200, `id="about-set"><p class="error">`, cookie), "--")
	b.submit("POST /ui/actions/retire filters=rack%3Dr1", `href="/ui/machines?rack=r1">Cancel`, cookie)

	if list := b.redirectOf("POST /ui/pools/p/pause", cookie, "Referer: "+d.url+"/ui/pools?page=x"); list != "/ui/pools?page=x" {
		t.Errorf("a pause leads to %s", list)
	}
}

func TestASearchTakesATabAndOutlastsARefusal(t *testing.T) {
	d, b, cookie := withRunningMachine(t)
	d.expectOK(`PATCH /v1/instances/n2 {'notes':'new fan'}`)
	b.expect("GET /ui/machines?q=new%09fan", 200, "Select n2", cookie)
	for _, list := range []string{"racks", "nodes", "addresses"} {
		b.expect("GET /ui/"+list+"?q=new%09fan", 200, "", cookie)
		b.expect("GET /ui/"+list+"?q=fan&zoen=a", 400, `name="q" type="search" value="fan"`, cookie)
	}
}

func TestAnImportAsksForTheEncodingAndSaysWhichCopyItRead(t *testing.T) {
	_, b, cookie := withRunningMachine(t)
	upload := uploadOf("name,notes\nn3,\xcc\xee\xf1\xea\xe2\xe0\n")
	lacks(t, b.expect(upload, 200, `id="about-encoding"><p class="error">line 2`, cookie), "--", `name="confirm"`)
	b.expect(upload+"&encoding=windows-1251", 200, "Москва", cookie)
	b.expect(upload+"&encoding=windows-1251", 200, "No file was chosen, so this is the copy of <b>a.csv", cookie)
	b.expect(uploadOf("name,cluster\nn3,pord\n"), 200, "pord&#34; is new", cookie)
}

func TestARefusedPowerCommandShowsItsFailureEachTime(t *testing.T) {
	const uuid = "4c4c4544-0042-4810-8052-b1c04f4d5a31"
	credentials := filepath.Join(t.TempDir(), "bmc")
	must(t, os.WriteFile(credentials, []byte(samplefleet.BMCCredentials), 0o600))
	d := startWith(t, Config{Store: openStore(t), BMCCredentials: credentials}, defaultTimeouts)
	b, cookie := d.browser(), d.signIn("token="+d.secret)
	bmc := bmcsim.NewRedfish(t, new(tls.Config))
	bmc.SetSystem("On", uuid) // without a machine, it refuses every command
	d.expectOK(`POST /v1/instances {'name':'n1','hardware':{'systemUuid':'` + uuid + `'},'bmc':{'url':'redfish://` + bmc.Address() + `','credentials':'lab'}}`)

	const off = "POST /ui/actions/power id=n1&action=OFF&force=on&filledIn=yes"
	confirm := off + "&confirm=" + confirmationOf(b.submit(off, "Cut the power of n1", cookie))
	b.submit(confirm, "It was refused", cookie)
	lacks(t, b.submit(confirm, "It failed:", cookie), "Done.")
}
