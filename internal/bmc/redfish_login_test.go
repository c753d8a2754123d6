package bmc

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A lab is a Prober and a Redfish BMC, whose one system is off.
type lab struct {
	t      *testing.T
	prober *Prober
	bmc    *bmcsim.Redfish
}

func newLab(t *testing.T, auth bmcsim.Auth) *lab {
	prober, err := NewProber(writeFile(t, "c: {"+loopback+"}"), slog.New(slog.DiscardHandler), nil)
	must(t, err)
	t.Cleanup(prober.Close)
	l := &lab{t: t, prober: prober, bmc: bmcsim.NewRedfish(t, nil)}
	l.bmc.SetAuth(auth)
	l.bmc.SetSystem("Off", "")
	return l
}

// askAbout waits for the reading of the record with this id and UUID.
func (l *lab) askAbout(id, uuid string) Reading {
	in := &musterv1.Instance{
		Id:       id,
		Bmc:      &musterv1.Bmc{Url: "redfish+http://" + l.bmc.Address(), Credentials: "c"},
		Hardware: &musterv1.Hardware{SystemUuid: uuid},
	}
	q := Question{Record: in, Wait: true, Keep: keepNothing}
	if uuid != "" {
		q.IsMachineUUID = func(given string) bool { return given == uuid }
	}
	return l.prober.Latest(l.t.Context(), q)
}

// ask uses a new record each time, so that there is no pause between two probes.
func (l *lab) ask() Reading { return l.askAbout(rand.Text(), "") }

// askAgain returns the first reading of the record "m" that is not the last one, nor a repeat of its problem.
func (l *lab) askAgain(last Reading, uuid string) Reading {
	l.t.Helper()
	var next Reading
	await(l.t, "another reading", func() bool {
		next = l.askAbout("m", uuid)
		return next.Began.After(last.Began) || next.Problem != last.Problem
	})
	return next
}

func (l *lab) expectCounts(refusals, logins, open int) {
	l.t.Helper()
	const format = "%d refused passwords, %d logins and %d open sessions"
	got := fmt.Sprintf(format, l.bmc.Refusals.Load(), l.bmc.Logins.Load(), l.bmc.OpenSessions())
	if want := fmt.Sprintf(format, refusals, logins, open); got != want {
		l.t.Errorf("the BMC has %s, want %s", got, want)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func TestABMCThatTakesBasicAuthenticationGetsNoSession(t *testing.T) {
	l := newLab(t, bmcsim.Auth{})
	expect(t, "the reading", l.ask(), off, "")
	l.expectCounts(0, 0, 0)
}

func TestABMCThatTakesOnlySessionsRefusesOnePasswordInAll(t *testing.T) {
	l := newLab(t, bmcsim.Auth{NoBasic: true})
	for range 5 {
		expect(t, "the reading", l.ask(), off, "")
	}
	l.expectCounts(1, 5, 0)
}

func TestASessionIsOpenedWhereTheServiceRootSays(t *testing.T) {
	other := bmcsim.NewRedfish(t, nil)
	linkTo := func(link string) string { return `{"Links": {"Sessions": {"@odata.id": "` + link + `"}}}` }
	for name, c := range map[string]struct{ root, sessions string }{
		"at a path of its own":       {linkTo("/redfish/v1/Sessions"), "/redfish/v1/Sessions"},
		"or else at the usual one":   {`{}`, bmcsim.SessionsPath},
		"also if the root is locked": {bmcsim.Status + "401", bmcsim.SessionsPath},
		"never on another host":      {linkTo(other.URL + bmcsim.SessionsPath), bmcsim.SessionsPath},
		"never as an action":         {linkTo(systemsPath + "/1/Actions/ComputerSystem.Reset"), bmcsim.SessionsPath},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, bmcsim.Auth{NoBasic: true, SessionsPath: c.sessions})
			l.bmc.Set("/redfish/v1/", c.root)
			expect(t, "the reading", l.ask(), off, "")
			l.expectCounts(1, 1, 0)
		})
	}
	expectUntouched(t, other)
}

func expectUntouched(t *testing.T, other *bmcsim.Redfish) {
	t.Helper()
	if n := other.Requests.Load(); n > 0 {
		t.Errorf("the other host got %d requests", n)
	}
}

func TestASessionIsClosedHoweverItIsAnnounced(t *testing.T) {
	other := bmcsim.NewRedfish(t, nil)
	for name, announce := range map[string]func(http.ResponseWriter, string){
		"with another host in its Location": func(w http.ResponseWriter, session string) {
			w.Header().Set("Location", other.URL+session)
		},
		"by its path in the body": func(w http.ResponseWriter, session string) {
			fmt.Fprintf(w, `{"@odata.id": %q}`, session)
		},
		"by its id in the body": func(w http.ResponseWriter, session string) {
			fmt.Fprintf(w, `{"Id": %q}`, path.Base(session))
		},
		"with a Location that is no session": func(w http.ResponseWriter, session string) {
			w.Header().Set("Location", bmcsim.SessionsPath+"/../../AccountService/Accounts/2")
			fmt.Fprintf(w, `{"@odata.id": %q}`, session)
		},
		"with a body that is not JSON": func(w http.ResponseWriter, session string) {
			w.Header().Set("Location", session)
			fmt.Fprint(w, "<html>")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, bmcsim.Auth{NoBasic: true, Announce: announce})
			expect(t, "the reading", l.ask(), off, "")
			l.expectCounts(1, 1, 0)
		})
	}
	expectUntouched(t, other)
}

func TestALoginIsNeverRedirected(t *testing.T) {
	other := bmcsim.NewRedfish(t, nil)
	l := newLab(t, bmcsim.Auth{NoBasic: true, Announce: func(w http.ResponseWriter, _ string) {
		w.Header().Set("Location", other.URL+bmcsim.SessionsPath)
		w.WriteHeader(http.StatusTemporaryRedirect)
	}})
	expect(t, "the reading", l.ask(), 0, "refuses")
	expectUntouched(t, other)
}

func TestASessionIsClosedWhenTheReadingFails(t *testing.T) {
	for reply, problem := range map[string]string{
		bmcsim.Status + "500": "500 Internal Server Error",
		bmcsim.Status + "403": "may not read",
		bmcsim.Status + "401": "refuses",
		"<html>":              "not Redfish",
	} {
		l := newLab(t, bmcsim.Auth{NoBasic: true})
		l.bmc.Set(systemsPath+"/1", reply)
		expect(t, reply, l.ask(), 0, problem)
		l.expectCounts(1, 1, 0)
	}
}

func TestASessionIsClosedWhenTheDaemonStops(t *testing.T) {
	t.Run("during the reading", func(t *testing.T) {
		l := newLab(t, bmcsim.Auth{NoBasic: true})
		l.bmc.Set(systemsPath+"/1", bmcsim.Hang)
		go l.ask()
		await(t, "the request", func() bool { return l.bmc.Hanging.Load() == 1 })
		l.prober.Close()
		l.expectCounts(1, 1, 0)
	})
	t.Run("during the login", func(t *testing.T) {
		l := newLab(t, bmcsim.Auth{})
		l.bmc.SetAuth(bmcsim.Auth{NoBasic: true, Announce: func(w http.ResponseWriter, session string) {
			<-l.prober.ctx.Done()
			w.Header().Set("Location", session)
		}})
		go l.ask()
		await(t, "the login", func() bool { return l.bmc.OpenSessions() == 1 })
		l.prober.Close()
		l.expectCounts(1, 1, 0)
	})
}

func TestASessionThatCannotBeClosedIsUsedAgain(t *testing.T) {
	l := newLab(t, bmcsim.Auth{NoBasic: true, LogoutStatus: http.StatusInternalServerError})
	for range 5 {
		expect(t, "while closing fails", l.ask(), off, "")
	}
	l.expectCounts(1, 1, 1)

	l.bmc.ExpireSessions()
	expect(t, "after it has expired", l.ask(), off, "")
	l.expectCounts(1, 2, 1)

	l.bmc.SetAuth(bmcsim.Auth{NoBasic: true})
	expect(t, "once closing works", l.ask(), off, "")
	l.expectCounts(1, 2, 0)
}

func TestAWrongPasswordIsTriedOnceInEachWay(t *testing.T) {
	for name, c := range map[string]struct {
		loginStatus, refusals int
		problem               string
	}{
		"with sessions":        {0, 2, "refuses the username or password; it is asked again once they change"},
		"without sessions":     {http.StatusMethodNotAllowed, 1, "refuses the username or password; it is asked again once"},
		"with no session free": {http.StatusServiceUnavailable, 1, "503 Service Unavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, bmcsim.Auth{Password: "another", LoginStatus: c.loginStatus})
			for range 5 {
				expect(t, "the reading", l.ask(), 0, c.problem)
			}
			l.expectCounts(c.refusals, 0, 0)
		})
	}
}

func TestABMCWithNoSessionFreeIsNotTakenToRefuseAProvenPassword(t *testing.T) {
	l := newLab(t, bmcsim.Auth{NoBasic: true})
	expect(t, "at first", l.ask(), off, "")
	l.bmc.SetAuth(bmcsim.Auth{NoBasic: true, LoginStatus: http.StatusServiceUnavailable})
	expect(t, "while it is full", l.ask(), 0, "503 Service Unavailable")
	l.bmc.SetAuth(bmcsim.Auth{NoBasic: true})
	expect(t, "afterwards", l.ask(), off, "")
	l.expectCounts(1, 2, 0)
}

func TestOneStray401DoesNotStopTheReadings(t *testing.T) {
	for name, c := range map[string]struct {
		provenBefore bool
		path         string
	}{
		"after a reading":           {true, systemsPath},
		"within the very first one": {false, systemsPath + "/1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, bmcsim.Auth{LoginStatus: http.StatusNotFound})
			if c.provenBefore {
				expect(t, "at first", l.ask(), off, "")
			}
			l.bmc.SetOnce(c.path, bmcsim.Status+"401")
			refused := l.askAbout("m", "")
			expect(t, "the 401", refused, 0, "once more")
			expect(t, "the next try", l.askAgain(refused, ""), off, "")
		})
	}
}

func TestAPasswordThatWasChangedOnTheBMCIsRefusedTwice(t *testing.T) {
	for name, c := range map[string]struct {
		noBasic          bool
		refusals, logins int
	}{
		"by Basic authentication": {false, 2, 0},
		"by sessions":             {true, 3, 1}, // the first refusal showed that it needs a session
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t, bmcsim.Auth{NoBasic: c.noBasic})
			expect(t, "at first", l.ask(), off, "")
			l.bmc.SetAuth(bmcsim.Auth{NoBasic: c.noBasic, Password: "another"})
			refused := l.askAbout("m", "")
			expect(t, "the first refusal", refused, 0, "once more")
			expect(t, "the second", l.askAgain(refused, ""), 0, "after 5 minutes")
			expect(t, "another machine", l.ask(), 0, "after 5 minutes")
			l.expectCounts(c.refusals, c.logins, 0)
		})
	}
}

// Probes run at once with an unproven password if the BMC is slow to answer the first of them.
func TestProbesThatRunAtOnceTryOneSessionForAnUnprovenPassword(t *testing.T) {
	const probes = 8
	for name, c := range map[string]struct {
		auth             bmcsim.Auth
		state            musterv1.Power_State
		problem          string
		refusals, logins int
	}{
		"a wrong password": {bmcsim.Auth{Password: "another"}, 0, "refuses", probes + 1, 0},
		"the right one":    {bmcsim.Auth{NoBasic: true}, off, "", probes, probes},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, bmcsim.Auth{})
			c.auth.BeforeLogin = func() {
				for l.bmc.Refusals.Load() < probes && t.Context().Err() == nil {
					time.Sleep(time.Millisecond)
				}
			}
			l.bmc.SetAuth(c.auth)
			address, err := parseURL("redfish+http://" + l.bmc.Address())
			must(t, err)
			credential, err := l.prober.keyring.get("c")
			must(t, err)
			r := request{address: address, credential: credential, auth: new(redfishAuth)}

			var running sync.WaitGroup
			for range probes {
				running.Go(func() {
					reading, _ := read(t.Context(), r)
					expect(t, "a reading", reading, c.state, c.problem)
				})
			}
			running.Wait()
			l.expectCounts(c.refusals, c.logins, 0)
		})
	}
}

func TestAnUnclosedSessionThatIsForbiddenIsReplaced(t *testing.T) {
	l := newLab(t, bmcsim.Auth{NoBasic: true, LogoutStatus: http.StatusInternalServerError})
	expect(t, "at first", l.ask(), off, "")
	l.bmc.SetOnce(systemsPath, bmcsim.Status+"403")
	expect(t, "with a new session", l.ask(), off, "")
	if n := l.bmc.Logins.Load(); n != 2 {
		t.Errorf("the BMC had %d logins, want 2", n)
	}
}

func TestASessionIsTriedAgainAfterThePause(t *testing.T) {
	l := newLab(t, bmcsim.Auth{Password: "another"})
	expect(t, "while it refuses both ways", l.ask(), 0, "after 5 minutes")
	l.bmc.SetAuth(bmcsim.Auth{NoBasic: true})
	l.prober.mu.Lock()
	for _, a := range l.prober.accounts {
		a.until = time.Now().Add(-time.Second)
	}
	l.prober.mu.Unlock()
	expect(t, "after the pause", l.ask(), off, "")
	l.expectCounts(3, 1, 0)
}
