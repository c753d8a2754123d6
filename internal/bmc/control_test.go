package bmc

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const controlledUUID = "4c4c4544-0037-3010-8058-b4c04f564433"

// controller has the credentials "c", and "reader" which may not switch.
func controller(t *testing.T, url string) (*Prober, *musterv1.Instance) {
	const settings = "username: " + bmcsim.Username + ", password: " + bmcsim.Password + ", hosts: [127.0.0.1], insecureSkipVerify: true"
	file := filepath.Join(t.TempDir(), "credentials")
	check(t, os.WriteFile(file, []byte("c: {control: true, "+settings+"}\nreader: {"+settings+"}"), 0o600))
	p, err := NewProber(file, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	check(t, err)
	t.Cleanup(p.Close)
	return p, &musterv1.Instance{Id: "1", Bmc: &musterv1.Bmc{Url: url, Credentials: "c"}}
}

func connect(t *testing.T, url string) *Connection {
	t.Helper()
	p, in := controller(t, url)
	c, err := p.Connect(t.Context(), in)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func attached(t *testing.T, m *bmcsim.Machine) (*bmcsim.Redfish, string) {
	sim := bmcsim.NewRedfish(t, new(tls.Config))
	sim.Attach(m)
	return sim, "redfish://" + sim.Address()
}

func TestEachProtocolCarriesEachCommand(t *testing.T) {
	for name, start := range map[string]func(*testing.T, *bmcsim.Machine) string{
		"IPMI": func(t *testing.T, m *bmcsim.Machine) string { return "ipmi://" + bmcsim.NewIPMIFor(t, m).Address },
		"Redfish": func(t *testing.T, m *bmcsim.Machine) string {
			_, url := attached(t, m)
			return url
		},
		"Redfish that closes each connection": func(t *testing.T, m *bmcsim.Machine) string {
			sim, url := attached(t, m)
			sim.Config.SetKeepAlivesEnabled(false)
			return url
		},
		"Redfish with sessions": func(t *testing.T, m *bmcsim.Machine) string {
			sim, url := attached(t, m)
			sim.SetAuth(bmcsim.Auth{NoBasic: true})
			return url
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := bmcsim.NewMachine(controlledUUID, false)
			c := connect(t, start(t, m))
			check(t, c.BootFromNetwork(t.Context()))
			for _, command := range []Command{On, Shutdown, On, Off} {
				check(t, c.Send(t.Context(), command))
				// What the prober has read before the command must not be given out after it.
				latest, _ := c.prober.Latest(t.Context(), c.record, true)
				check(t, c.Read(t.Context()))
				if isOn := c.Reading.State == musterv1.Power_ON; isOn != (command == On) || latest.State != c.Reading.State {
					t.Errorf("after command %d the readings are %v and %v", command, latest, c.Reading)
				}
			}
			if want := []string{bmcsim.NetworkBoot, bmcsim.On, bmcsim.Shutdown, bmcsim.On, bmcsim.Off}; !slices.Equal(m.Commands(), want) {
				t.Errorf("the machine got %v", m.Commands())
			}
		})
	}
}

func TestControlNeedsTheSettingAndKeepsThePauses(t *testing.T) {
	sim, url := attached(t, bmcsim.NewMachine(controlledUUID, true))
	p, in := controller(t, url)
	in.Bmc.Credentials = "reader"
	if _, err := p.Connect(t.Context(), in); err == nil || !strings.Contains(err.Error(), "control: true") || sim.Requests.Load() > 0 {
		t.Errorf("got %v, after %d requests", err, sim.Requests.Load())
	}

	in.Bmc.Credentials = "c"
	sim.Set("/redfish/v1/Systems", bmcsim.Status+"403")
	_, first := p.Connect(t.Context(), in)
	requests := sim.Requests.Load()
	if _, again := p.Connect(t.Context(), in); first == nil || again == nil || sim.Requests.Load() != requests {
		t.Errorf("got %v and %v, and the BMC was asked again", first, again)
	}
}

func TestACommandNeverFollowsAnAddressToAnotherBMC(t *testing.T) {
	ours, other := bmcsim.NewMachine(controlledUUID, true), bmcsim.NewMachine("another", true)
	sim, url := attached(t, ours)
	c := connect(t, url)
	sim.Attach(other)
	for range 2 {
		if err := errors.Join(c.Send(t.Context(), Off), c.BootFromNetwork(t.Context())); !errors.Is(err, ErrBusy) {
			t.Errorf("got %v", err)
		}
	}
	if len(other.Commands()) > 0 {
		t.Errorf("the other machine got %v", other.Commands())
	}
}

func TestRedfishRefusalsAreToldApart(t *testing.T) {
	system := func(action string) string {
		return `{"PowerState": "On", "Boot": 7, "Actions": {"#ComputerSystem.Reset": ` + action + `}}`
	}
	const post = "POST " + bmcsim.ResetPath
	for name, c := range map[string]struct{ key, reply, want string }{
		"iDRAC, too soon":   {post, bmcsim.Status + `400 {"MessageId": "IDRAC.2.8.SYS518"}`, ErrBusy.Error()},
		"iLO, too soon":     {post, bmcsim.Status + `400 {"MessageId": "iLO.2.14.InvalidOperationForSystemState"}`, ErrBusy.Error()},
		"another conflict":  {post, bmcsim.Status + "409", "it answers 409"},
		"a reading account": {post, bmcsim.Status + "403", errNotOperator.Error()},
		"a redirect":        {post, bmcsim.RedirectTo + "/redfish/v1/Systems/2", "it answers with a redirect"},
		"no action":         {bmcsim.SystemPath, system("3"), "it offers no action"},
		"another system's":  {bmcsim.SystemPath, system(`{"target": "/redfish/v1/Systems/10/Actions/ComputerSystem.Reset"}`), "its action"},
		"a way out of ours": {bmcsim.SystemPath, system(`{"target": "/redfish/v1/Systems/1/%2e%2e/2/Reset"}`), "its action"},
		"another host's":    {bmcsim.SystemPath, system(`{"target": "https://bmc.invalid` + bmcsim.ResetPath + `"}`), "its action"},
		"only a hard reset": {bmcsim.SystemPath, system(`{"target": "` + bmcsim.ResetPath + `", "ResetType@Redfish.AllowableValues": ["ForceOff"]}`), "it does not offer"},
	} {
		t.Run(name, func(t *testing.T) {
			m := bmcsim.NewMachine(controlledUUID, true)
			sim, url := attached(t, m)
			sim.Set(c.key, c.reply)
			if err := connect(t, url).Send(t.Context(), Shutdown); err == nil || !strings.HasPrefix(err.Error(), c.want) || len(m.Commands()) > 0 {
				t.Errorf("got %v, and the machine got %v", err, m.Commands())
			}
		})
	}
}

func TestNetworkBootFindsWhereAVendorWantsIt(t *testing.T) {
	const patch, settings = "PATCH " + bmcsim.SystemPath, bmcsim.SystemPath + "/Settings"
	for name, c := range map[string]struct {
		replies       []string
		path, ifMatch string
	}{
		"a weak ETag": {[]string{bmcsim.SystemPath, `{"PowerState": "Off", "@odata.etag": "W/\"7\""}`}, bmcsim.SystemPath, `"7"`},
		"no ETag":     {[]string{bmcsim.SystemPath, `{"PowerState": "Off", "@odata.etag": "W/\"7\""}`}, bmcsim.SystemPath, ""},
		"AMI":         {[]string{patch, bmcsim.Status + "400", bmcsim.SystemPath + "/SD", `{"@odata.etag": "\"9\""}`}, bmcsim.SystemPath + "/SD", `"9"`},
		"a settings resource": {[]string{patch, bmcsim.Status + "405", settings, "{}",
			bmcsim.SystemPath, `{"PowerState": "Off", "@Redfish.Settings": {"SettingsObject": {"@odata.id": "` + settings + `"}}}`}, settings, ""},
	} {
		t.Run(name, func(t *testing.T) {
			m := bmcsim.NewMachine(controlledUUID, false)
			sim, url := attached(t, m)
			sim.Set(c.replies...)
			inner := sim.Config.Handler
			sim.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				if req.Method == http.MethodPatch && req.URL.Path == c.path && req.Header.Get("If-Match") != c.ifMatch {
					w.WriteHeader(http.StatusPreconditionFailed)
					return
				}
				inner.ServeHTTP(w, req)
			})
			if err := connect(t, url).BootFromNetwork(t.Context()); err != nil || !slices.Equal(m.Commands(), []string{bmcsim.NetworkBoot}) {
				t.Errorf("got %v, and the machine got %v", err, m.Commands())
			}
		})
	}
}
