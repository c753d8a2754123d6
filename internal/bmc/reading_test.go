package bmc

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	on, off, unknown = musterv1.Power_ON, musterv1.Power_OFF, musterv1.Power_UNKNOWN

	monitor  = "username: " + bmcsim.Username + ", password: " + bmcsim.Password
	loopback = monitor + ", hosts: [127.0.0.0/8]"
	trusting = loopback + ", insecureSkipVerify: true"
)

func wrongPassword(settings string) string {
	return strings.Replace(settings, bmcsim.Password, "hunter3", 1)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func ask(ctx context.Context, t testing.TB, url, settings string) Reading {
	t.Helper()
	all, err := readCredentials(writeFile(t, "c: {"+settings+"}"))
	must(t, err)
	a, err := parseURL(url)
	must(t, err)
	reading, _ := read(ctx, request{address: a, credential: all["c"], auth: new(redfishAuth)})
	return reading
}

func expect(t *testing.T, what string, got Reading, state musterv1.Power_State, problem string) {
	t.Helper()
	wrongProblem := !strings.Contains(got.Problem, problem) || (problem == "") != (got.Problem == "")
	showsPassword := strings.Contains(got.Problem, "hunter")
	if got.State != state || wrongProblem || showsPassword {
		t.Errorf("%s: got %v %q, want %v %q", what, got.State, got.Problem, state, problem)
	}
}

func TestRedfishRepliesOfEachVendor(t *testing.T) {
	members := func(paths ...string) string {
		return `{"Members": [{"@odata.id": "` + strings.Join(paths, `"}, {"@odata.id": "`) + `"}]}`
	}
	const s = systemsPath
	only := func(id, system string) []string { return []string{s, members(s + id), s + id, system} }
	for name, c := range map[string]struct {
		replies []string
		path    string
		state   musterv1.Power_State
		problem string
	}{
		"Dell": {replies: only("/System.Embedded.1", `{"PowerState": "On", "SKU": "470XVD3"}`), state: on},
		"Lenovo and Supermicro": {
			replies: only("/1", `{"PowerState": "Off", "UUID": null, "MemorySummary": "odd"}`), state: off,
		},
		"OpenBMC": {replies: only("/system", `{"PowerState": "Off"}`), state: off},
		"iLO 4 needs trailing slashes": {
			replies: []string{
				s, bmcsim.RedirectTo + s + "/", s + "/", members(s + "/1/"), s + "/1/", `{"PowerState": "Off"}`,
			},
			state: off,
		},
		"HPE resetting": {replies: only("/1", `{"PowerState": "Reset"}`), state: unknown, problem: `"Reset"`},
		"HPE unknown":   {replies: only("/1", `{"PowerState": "Unknown"}`), state: unknown, problem: `"Unknown"`},
		"HPE null":      {replies: only("/1", `{"PowerState": null}`), problem: "no power state"},
		"powering off":  {replies: only("/1", `{"PowerState": "PoweringOff"}`), state: unknown, problem: "PoweringOff"},
		"powering on":   {replies: only("/1", `{"PowerState": "PoweringOn"}`), state: unknown, problem: "PoweringOn"},
		"paused":        {replies: only("/1", `{"PowerState": "Paused"}`), state: unknown, problem: "Paused"},

		"only an exact Off is off":    {replies: only("/1", `{"PowerState": "OFF"}`), state: unknown, problem: "OFF"},
		"several systems need a path": {replies: []string{s, members(s+"/1", s+"/2")}, problem: "2 systems"},
		"a path selects a system": {
			replies: []string{s + "/2", `{"PowerState": "Off"}`}, path: s + "/2", state: off,
		},
		"a wrong path": {path: s + "/3", problem: "404 Not Found"},
		"a chassis is not a system": {
			replies: []string{"/redfish/v1/Chassis/1", `{"PowerState": "Off"}`},
			path:    "/redfish/v1/Chassis/1", problem: "not a system",
		},
		"a link to another host": {replies: []string{s, members("@localhost" + s + "/1")}, problem: "no system of its own"},
		"a login page":           {replies: only("/1", "<html>"), problem: "not Redfish"},
		"a reply that is too long": {
			replies: only("/1", strings.Repeat(" ", maxReplyBytes)+`{"PowerState": "Off"}`), problem: "not Redfish",
		},
	} {
		bmc := bmcsim.NewRedfish(t, new(tls.Config))
		bmc.Set(c.replies...)
		expect(t, name, ask(t.Context(), t, "redfish://"+bmc.Address()+c.path, trusting), c.state, c.problem)
	}
}

func TestTrust(t *testing.T) {
	bmc, plain := bmcsim.NewRedfish(t, new(tls.Config)), bmcsim.NewRedfish(t, nil)
	old := bmcsim.NewRedfish(t, &tls.Config{
		MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA},
	})
	for _, b := range []*bmcsim.Redfish{bmc, plain, old} {
		b.SetSystem("On", "")
	}
	caPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: bmc.Certificate().Raw})
	ca := loopback + ", caFile: " + writeFile(t, string(caPEM))
	pinned := loopback + ", fingerprints: ['SHA256:" + strings.ToUpper(bmc.Fingerprint()) + "']"
	byName := strings.Replace(bmc.Address(), "127.0.0.1", "localhost", 1)
	for _, c := range []struct{ url, settings, problem string }{
		{"redfish://" + bmc.Address(), loopback, "fingerprints: sha256:" + bmc.Fingerprint()},
		{"redfish://" + bmc.Address(), ca, ""},
		{"redfish://" + byName, ca, "not trusted for this name"},
		{"idrac-virtualmedia://" + byName, pinned, ""},
		{"redfish://" + bmc.Address(), loopback + ", fingerprints: ['" + strings.Repeat("0", 64) + "']", "not trusted"},
		{"redfish://" + bmc.Address(), wrongPassword(trusting), "refuses the username or password"},
		{"redfish://" + old.Address(), trusting, "legacyCiphers"},
		{"redfish://" + old.Address(), trusting + ", legacyCiphers: true", ""},
		{"redfish+http://" + plain.Address(), loopback, ""},
		{"redfish+http://" + plain.Address(), pinned, "plain HTTP"},
		{"redfish://" + plain.Address(), trusting, "does not speak TLS"},
	} {
		var want musterv1.Power_State
		if c.problem == "" {
			want = on
		}
		expect(t, c.url+" "+c.settings, ask(t.Context(), t, c.url, c.settings), want, c.problem)
	}
}

func TestAPasswordGoesOnlyToItsHosts(t *testing.T) {
	other := bmcsim.NewRedfish(t, nil)
	other.SetSystem("Off", "")
	byName := strings.Replace(other.Address(), "127.0.0.1", "localhost", 1)
	for _, hosts := range []string{"127.0.0.2", "127.0.1.0/24", "'*.localhost'", "'bmc-*'"} {
		for _, url := range []string{
			"redfish+http://" + other.Address(), "redfish+http://" + byName, "ipmi://" + other.Address(),
		} {
			got := ask(t.Context(), t, url, monitor+", hosts: ["+hosts+"]")
			expect(t, url+" with "+hosts, got, 0, "not among the hosts")
		}
	}
	bmc := bmcsim.NewRedfish(t, nil)
	redirect := bmcsim.RedirectTo + other.URL + systemsPath
	bmc.Set(systemsPath, redirect, systemsPath+"/", redirect)
	expect(t, "a redirect", ask(t.Context(), t, "redfish+http://"+bmc.Address(), loopback), 0, "redirect")
	if n := other.Requests.Load(); n > 0 {
		t.Errorf("the other host got %d requests", n)
	}
	expect(t, "a pattern", ask(t.Context(), t, "redfish+http://"+byName, monitor+", hosts: [local*]"), off, "")
}

func TestAHangEndsAsUnknown(t *testing.T) {
	bmc := bmcsim.NewRedfish(t, new(tls.Config))
	bmc.Set(systemsPath, bmcsim.Hang)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	expect(t, "a hang", ask(ctx, t, "redfish://"+bmc.Address(), trusting), 0, "does not answer in time")
}
