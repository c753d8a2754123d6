package bmc

import (
	"crypto/tls"
	"errors"
	"log/slog"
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

func TestAnErrorHasTheBMCsOwnWordsAndNoSecret(t *testing.T) {
	for reply, want := range map[string]string{
		`{"error": {"message": "See below.", "@Message.ExtendedInfo": [{"Message": "Lockdown is on."}]}}`:   `"Lockdown is on."`,
		`{"error": {"@Message.ExtendedInfo": [{"MessageId": "iLO.2.25.Refused", "MessageArgs": ["Off"]}]}}`: `"iLO.2.25.Refused Off"`,
		`{"Status": 400, "Message": "Invalid ResetType"}`:                                                   `"Invalid ResetType"`,
		`{"error": {"message": "not for ` + bmcsim.Password + `\u001b"}}`:                                   `"not for ***\x1b"`,
	} {
		sim, url := attached(t, bmcsim.NewMachine(controlledUUID, true))
		sim.Set("POST "+bmcsim.ResetPath, bmcsim.Status+"400 "+reply)
		if err := connect(t, url).Send(t.Context(), Off); err == nil || !strings.HasSuffix(err.Error(), "and says "+want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

var iLO4 = bmcsim.Quirks{ResetTypes: []string{"On", "ForceOff", "ForceRestart", "Nmi", "PushPowerButton"}}

func TestAReadingTellsWhetherAShutdownWillWork(t *testing.T) {
	for name, c := range map[string]struct {
		quirks bmcsim.Quirks
		sent   []string
	}{
		"no list":    {bmcsim.Quirks{}, []string{bmcsim.Shutdown}},
		"iLO 5":      {bmcsim.Quirks{ResetTypes: []string{bmcsim.Button, bmcsim.Shutdown}}, []string{bmcsim.Shutdown}},
		"iLO 4":      {iLO4, []string{bmcsim.Button}},
		"OpenBMC":    {bmcsim.Quirks{ActionInfo: true, ResetTypes: []string{"On", bmcsim.Shutdown}}, []string{bmcsim.Shutdown}},
		"Cray EX":    {bmcsim.Quirks{ActionInfo: true, ResetTypes: []string{"On", "ForceOff", "Off"}}, nil},
		"only a cut": {bmcsim.Quirks{ResetTypes: []string{"ForceOff"}}, nil},
	} {
		m := bmcsim.NewMachine(controlledUUID, true)
		sim, url := attached(t, m)
		sim.SetQuirks(c.quirks)
		conn := connect(t, url)
		why, err := conn.Reading.WhyNoShutdown, conn.Send(t.Context(), Shutdown)
		if works := c.sent != nil; (why == "") != works || (err == nil) != works || !slices.Equal(m.Commands(), c.sent) {
			t.Errorf("%s: the reading says %q, the command gives %v, and the machine got %v", name, why, err, m.Commands())
		}
	}
}

func TestAListThatFollowsThePowerStateSaysNothingOfShutdownWhileOff(t *testing.T) {
	sim, url := attached(t, bmcsim.NewMachine(controlledUUID, false))
	sim.SetQuirks(bmcsim.Quirks{ResetTypes: []string{"On"}})
	if why := connect(t, url).Reading.WhyNoShutdown; why != "" {
		t.Error(why)
	}
}

func TestThePowerButtonNeverStartsAMachine(t *testing.T) {
	m := bmcsim.NewMachine(controlledUUID, true)
	sim, url := attached(t, m)
	sim.SetQuirks(iLO4)
	c := connect(t, url)
	m.SetPower(false)
	if err := c.Send(t.Context(), Shutdown); !errors.Is(err, ErrBusy) || m.IsOn() {
		t.Errorf("got %v, and the machine got %v", err, m.Commands())
	}

	m.SetPower(true)
	m.Observe(func(string) { sim.CloseClientConnections() })
	if err := c.Send(t.Context(), Shutdown); !errors.Is(err, ErrPressUnanswered) || errors.Is(err, ErrUnanswered) {
		t.Errorf("a press without an answer gives %v, and so may be repeated", err)
	}
}

func TestAConnectionStopsAskingWhenItsPasswordIsRefused(t *testing.T) {
	sim, url := attached(t, bmcsim.NewMachine(controlledUUID, true))
	c := connect(t, url)
	sim.SetAuth(bmcsim.Auth{Password: "another"})
	for range 10 {
		if c.Read(t.Context()) == nil {
			t.Fatal("it was read")
		}
	}
	if n := sim.Refusals.Load(); n != 2 {
		t.Errorf("the BMC refused %d passwords", n)
	}
}
