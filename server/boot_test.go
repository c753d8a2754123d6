package server

import (
	"cmp"
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	"github.com/muster-ccm/muster/client"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func (d *daemon) boot(path string) (int, string) {
	d.t.Helper()
	req, err := http.NewRequestWithContext(d.t.Context(), "GET", "http://"+d.BootAddr().String()+"/boot/"+cmp.Or(d.secret, "none")+"/"+path, nil)
	must(d.t, err)
	req.Header.Set("X-Forwarded-For", "192.0.2.2")
	resp, err := http.DefaultClient.Do(req)
	must(d.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(d.t, err)
	return resp.StatusCode, string(body)
}

func (d *daemon) expectBoot(path string, code int, text string) {
	d.t.Helper()
	if gotCode, got := d.boot(path); gotCode != code || !strings.Contains(got, text) {
		d.t.Errorf("%s: got %d %q, want %d %q", path, gotCode, got, code, text)
	}
}

func TestBootData(t *testing.T) {
	d := startSecure(t)
	for _, request := range []string{
		`POST /v1/instances {'id':'i-1','name':'n1','zone':'no','addresses':[{'address':'127.0.0.1'}],
			'hardware':{'systemUuid':'00112233445566778899aabbccddeeff','serial':'A/B 1','macs':['00005e005301']}}`,
		`POST /v1/instances {'name':'n2','cluster':'b','bootProfile':'gpu','addresses':[{'address':'192.0.2.2'}],'hardware':{'serial':'twin'}}`,
		`POST /v1/instances {'name':'n3','bootProfile':'missing','hardware':{'serial':'twin'}}`,
		`POST /v1/instances {'name':'gone'}`, `DELETE /v1/instances/gone`,
		`POST /v1/instances:enroll {'name':'new','hardware':{'serial':'S9'}}`,
		`PUT /v1/bootProfiles/default {'userData':'plain\r\n'}`, `PUT /v1/bootProfiles/gpu {'userData':'gpu','networkConfig':'net'}`,
	} {
		d.expect(request, 200, "")
	}
	all, one, prod := d.with(`'role':'boot'`), d.with(`'role':'boot','instance':'n1'`), d.with(`'role':'boot','cluster':'prod'`)

	for _, machine := range []string{"i-1/", "N1/", "33221100-5544-7766-8899-aabbccddeeff/", "A/B%201/", "00-00-5e-00-53-01/", "01-00-00-5e-00-53-01/", "self/", "/", "__dmi.system-uuid__"} {
		one.expectBoot(machine+"meta-data", 200, `"provider-id": "muster://i-1"`)
	}
	all.expectBoot("n1/user-data", 200, "plain\r\n")
	all.expectBoot("n1/vendor-data", 204, "")
	all.expectBoot("self/network-config?machine=n2", 200, "net")
	all.expectBoot("n3/user-data", 503, "no boot profile")
	all.expectBoot("twin/user-data", 409, "several")
	all.expectBoot("S9/meta-data", 503, "awaits approval")
	all.expectBoot("gone/meta-data", 410, "")
	all.expectBoot("stranger/user-data", 404, "discovery")

	d.expect(`PUT /v1/bootProfiles/discovery {'userData':'enrol with it'}`, 200, "")
	all.expectBoot("stranger/user-data", 200, "enrol with")
	all.expectBoot("stranger/meta-data", 200, `"instance-id": "discovery"`)
	one.expectBoot("n2/user-data", 403, "")
	one.expectBoot("stranger/user-data", 403, "")
	prod.expectBoot("n2/user-data", 403, "")
	prod.expectBoot("self/user-data?machine=192.0.2.2", 403, "")
	d.expect(`POST /v1/instances:enroll {'name':'twin2','hardware':{'systemUuid':'00112233445566778899aabbccddeeff','macs':['00005e005302']}}`, 200, "PENDING")
	all.expectBoot("00112233445566778899aabbccddeeff/meta-data", 409, "several")
	all.expectBoot(all.secret+"/other", 404, "")
	if logs := d.logs.String(); strings.Contains(logs, "muster_") || !strings.Contains(logs, "protocol=boot") || !strings.Contains(logs, "status=404") {
		t.Errorf("the log:\n%s", logs)
	}
}

func TestAHEADSaysWhetherAnInstallationIsOpenAndIsNoFetch(t *testing.T) {
	d := startSecure(t)
	d.expectOK(`PUT /v1/bootProfiles/default {'ipxe':'#!ipxe\ninstall','userData':'the installer'}`, `POST /v1/instances {'name':'n1'}`)
	boot := d.with(`'role':'boot'`)
	seed := boot.seedOf("n1")
	expectHead := func(code int) {
		t.Helper()
		req, err := http.NewRequestWithContext(t.Context(), "HEAD", "http://"+d.BootAddr().String()+"/boot/"+seed.secret+"/self/user-data", nil)
		must(t, err)
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		if resp.StatusCode != code {
			t.Errorf("got %d, want %d", resp.StatusCode, code)
		}
	}
	expectHead(200)
	boot.seedOf("n1") // a fetch would have ended the script
	d.expectOK(`POST /v1/instances/n1:reinstall {'cancel':true}`)
	expectHead(410)
	seed.expectBoot("self/user-data", 200, "")
}

func TestACAHashVerifiesOnlyItsOwnDaemon(t *testing.T) {
	d, other := startSecure(t), startSecure(t)
	for ca, trusted := range map[string]bool{d.local.CA: true, other.local.CA: false} {
		hash, err := client.HashCA([]byte(ca))
		must(t, err)
		c, err := client.New(client.Config{Servers: d.local.Servers, CAHash: hash, Token: d.secret})
		must(t, err)
		if _, err := c.ListTokens(t.Context(), new(musterv1.ListTokensRequest)); (err == nil) != trusted {
			t.Errorf("trusted is %v, but got %v", trusted, err)
		}
		c.Close()
	}
}

func TestBootDataOverTLS(t *testing.T) {
	certPEM, keyPEM, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	must(t, err)
	file := filepath.Join(t.TempDir(), "pair.pem")
	must(t, os.WriteFile(file, append(certPEM, keyPEM...), 0o600))
	d := startWith(t, Config{Store: openStore(t), BootTLSCert: file, BootTLSKey: file}, defaultTimeouts)
	d.expect(`POST /v1/instances {'id':'i-1','name':'n1'}`, 200, "")

	roots, err := cert.NewPoolFromBytes(certPEM)
	must(t, err)
	d.url, d.web = "https://"+d.BootAddr().String(), &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	defer d.web.CloseIdleConnections()
	d.expect("GET /boot/"+d.secret+"/n1/meta-data", 200, "i-1")
}
