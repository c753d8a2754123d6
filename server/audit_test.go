package server

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (d *daemon) credential() string {
	return fmt.Sprintf("token %.4x", sha256.Sum256([]byte(d.secret)))
}

// logged waits for a line. A call's answer may come before it.
func (d *daemon) logged(pattern string) {
	d.t.Helper()
	await(d.t, "the log has "+pattern, func() bool { return regexp.MustCompile(pattern).MatchString(d.logs.String()) })
}

func TestEachRoleReadsTheChangesOfWhatItMayRead(t *testing.T) {
	t.Parallel()
	d := startSecure(t)
	d.expectOK(`PUT /v1/bootProfiles/own {'cluster':'a','userData':'hidden'}`, `PUT /v1/bootProfiles/other {'cluster':'b'}`,
		`PUT /v1/subnets/lan {'cluster':'a','cidr':'192.0.2.0/24'}`)
	d.expect(`POST /v1/instances {'name':'n1'}`, 200, "", "Muster-Change-Id: one")
	for grants, c := range map[string]struct{ has, lacks []string }{
		`'auditor'`:                {[]string{"profile own", "profile other", "subnet lan", "token admin", "127.0.0.1", d.credential()}, nil},
		`'provisioner:a','viewer'`: {[]string{"profile own", "subnet lan", "'hiddenKinds':['token'"}, []string{"other", "127.0.0.1"}},
		`'viewer'`:                 {[]string{"'hiddenKinds':['boot profile','subnet','token'"}, []string{"own", "lan", "127.0.0.1", d.credential()}},
	} {
		reader := d.with(`'grants':[` + grants + `]`)
		for _, text := range c.has {
			reader.expect("GET /v1/changes", 200, text)
		}
		all := reader.expect("GET /v1/changes", 200, "") + reader.expect("GET /v1/changes/one", 200, "")
		for _, text := range c.lacks {
			if strings.Contains(all, text) {
				t.Errorf("%s reads %q in %s", grants, text, all)
			}
		}
	}
	if got := d.expect("GET /v1/changes?kind=boot+profile&name=own", 200, "profile own"); strings.Count(got, "summary") != 1 {
		t.Errorf("the filters give %s", got)
	}
	d.expect("GET /v1/changes?kind=tokens", 400, "is not a kind")

	b, auditor, viewer := d.browser(), d.signIn("token="+d.with(`'role':'auditor'`).secret), d.signIn("token="+d.with(`'role':'viewer'`).secret)
	b.expect("GET /ui/changes/one", 200, "From 127.0.0.1, with "+d.credential(), auditor)
	b.expect("GET /ui/changes", 200, "Who has access", auditor)
	b.expect("GET /ui/access", 200, "provisioner:a, viewer", auditor)
	b.expect("GET /ui/access?since=2020-03-01&until=2020-03-31", 200, "The log begins at", auditor)
	b.expect("GET /ui/access?since=<b>", 200, "&lt;b&gt;", auditor)
	b.expect("GET /ui/access", 403, "", viewer)
	b.expect("GET /ui/changes", 200, "need the role auditor", viewer)
}

func TestTheLogNamesWhoWasRefusedAndWhoReadAProfile(t *testing.T) {
	t.Parallel()
	d := startSecure(t)
	leaver, viewer := d.with(`'name':'leaver','role':'editor'`), d.with(`'name':'reader','role':'viewer'`)
	d.expectOK("DELETE /v1/tokens/leaver", `PUT /v1/bootProfiles/p {}`, "GET /v1/bootProfiles/p")
	d.logged(`INFO .*GetBootProfile .*caller=admin .*address=127.0.0.1 credential="` + d.credential() + `".* ref=p`)
	viewer.expect("GET /v1/tokens", 403, "")
	d.logged(`INFO .*caller=reader code=PermissionDenied .*address=127.0.0.1`)

	// Strangers run out of lines, and take none from a token.
	stranger := d.as("muster_" + strings.Repeat("A", 26))
	await(t, "strangers are no longer logged", func() bool {
		for range 20 {
			stranger.expect("GET /v1/version", 401, "")
		}
		return strings.Contains(d.logs.String(), "DEBUG msg=request method=GetVersion")
	})
	leaver.call("/muster.v1.InventoryService/ListInstances")
	d.logged(`INFO .*protocol=grpc caller=leaver code=Unauthenticated .*address=127.0.0.1 credential="` + leaver.credential())
}

func TestOnlyATrustedProxyGivesAClientsAddress(t *testing.T) {
	t.Parallel()
	plain := startSecure(t)
	plain.expect(`POST /v1/instances {'name':'n'}`, 200, "", "X-Forwarded-For: 192.0.2.1")
	plain.expect("GET /v1/changes?machine=n", 200, "'addresses':['127.0.0.1']")

	proxies := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("198.51.100.0/24")}
	d := startWith(t, Config{Store: openStore(t), TrustedProxies: proxies}, defaultTimeouts)
	for i, c := range [][2]string{
		{"192.0.2.66, 192.0.2.1", "192.0.2.1"}, {"192.0.2.66, 192.0.2.1:4000, 198.51.100.7", "192.0.2.1"},
		{"192.0.2.66, nonsense", "127.0.0.1"}, {"2001:db8::1%<b>", "2001:db8::1"},
	} {
		d.expect(fmt.Sprintf(`POST /v1/instances {'name':'n%d'}`, i), 200, "", "X-Forwarded-For: "+c[0])
		d.expect(fmt.Sprint("GET /v1/changes?machine=n", i), 200, "'addresses':['"+c[1]+"']")
	}

	// One change shows every address of its writes.
	d.expect(`POST /v1/instances {'name':'a'}`, 200, "", "Muster-Change-Id: both")
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-forwarded-for", "192.0.2.2", "muster-change-id", "both")
	_, err := d.CreateInstance(ctx, &musterv1.CreateInstanceRequest{Instance: &musterv1.Instance{Name: "b"}})
	must(t, err)
	d.expect("GET /v1/changes/both", 200, "'addresses':['127.0.0.1','192.0.2.2']")
}

func TestAnImportForTwoClustersLeavesAThirdsSourceAlone(t *testing.T) {
	t.Parallel()
	d := startSecure(t)
	d.expect(`POST /v1/instances:import {'source':'git','rows':[{'instance':{'name':'c1','cluster':'c'}}]}`, 200, "")
	team := d.with(`'name':'team','grants':['editor:a','editor:b']`)
	team.expect(`POST /v1/instances:import {'source':'git','rows':[{'instance':{'name':'a1','cluster':'a'}}]}`, 200, "")
	team.expect("GET /v1/sources", 200, "'actor':'team'")
	d.with(`'role':'viewer','cluster':'c'`).expect("GET /v1/sources", 200, "'actor':'admin'")
}

func TestStreamsTellAProxyNotToBufferThem(t *testing.T) {
	t.Parallel()
	d := startDev(t, openStore(t))
	for _, path := range []string{"/v1/instances:watch", "/ui/events"} {
		resp := d.send("GET " + path)
		must(t, resp.Body.Close())
		if resp.StatusCode != http.StatusOK || resp.Header.Get("X-Accel-Buffering") != "no" {
			t.Errorf("%s: got %d %v", path, resp.StatusCode, resp.Header)
		}
	}
}
