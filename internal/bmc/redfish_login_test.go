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

// A redfishFixture is a Prober and a Redfish BMC with one system, which is off.
type redfishFixture struct {
	t      *testing.T
	prober *Prober
	bmc    *bmcsim.Redfish
}

func newRedfishFixture(t *testing.T, auth bmcsim.Auth) *redfishFixture {
	prober, err := NewProber(writeFile(t, "c: {"+loopback+"}"), slog.New(slog.DiscardHandler), nil)
	must(t, err)
	t.Cleanup(prober.Close)
	f := &redfishFixture{t: t, prober: prober, bmc: bmcsim.NewRedfish(t, nil)}
	f.bmc.SetAuth(auth)
	f.bmc.SetSystem("Off", "")
	return f
}

// askAbout waits for the reading of the record with this id and UUID.
func (f *redfishFixture) askAbout(id, uuid string) Reading {
	in := &musterv1.Instance{
		Id:       id,
		Bmc:      &musterv1.Bmc{Url: "redfish+http://" + f.bmc.Address(), Credentials: "c"},
		Hardware: &musterv1.Hardware{SystemUuid: uuid},
	}
	reading, _ := f.prober.Latest(f.t.Context(), in, true)
	return reading
}

// ask uses a new record each time, so that there is no pause between two probes.
func (f *redfishFixture) ask() Reading { return f.askAbout(rand.Text(), "") }

// askAgain asks about the record "m" until it gets a reading that is newer than last, or has a different problem.
func (f *redfishFixture) askAgain(last Reading, uuid string) Reading {
	f.t.Helper()
	var next Reading
	await(f.t, "another reading", func() bool {
		next = f.askAbout("m", uuid)
		return next.Began.After(last.Began) || next.Problem != last.Problem
	})
	return next
}

func (f *redfishFixture) expectCounts(refusals, logins, open int) {
	f.t.Helper()
	const format = "%d refused passwords, %d logins and %d open sessions"
	got := fmt.Sprintf(format, f.bmc.Refusals.Load(), f.bmc.Logins.Load(), f.bmc.OpenSessions())
	if want := fmt.Sprintf(format, refusals, logins, open); got != want {
		f.t.Errorf("the BMC has %s, want %s", got, want)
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
	f := newRedfishFixture(t, bmcsim.Auth{})
	expect(t, "the reading", f.ask(), off, "")
	f.expectCounts(0, 0, 0)
}

func TestABMCThatTakesOnlySessionsRefusesThePasswordOnlyOnce(t *testing.T) {
	f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true})
	for range 5 {
		expect(t, "the reading", f.ask(), off, "")
	}
	f.expectCounts(1, 5, 0)
}

func TestASessionIsOpenedWhereTheServiceRootSays(t *testing.T) {
	other := bmcsim.NewRedfish(t, nil)
	linkTo := func(link string) string { return `{"Links": {"Sessions": {"@odata.id": "` + link + `"}}}` }
	for name, c := range map[string]struct{ root, sessions string }{
		"at the linked path":        {linkTo("/redfish/v1/Sessions"), "/redfish/v1/Sessions"},
		"usual path without a link": {`{}`, bmcsim.SessionsPath},
		"usual path if root is 401": {bmcsim.Status + "401", bmcsim.SessionsPath},
		"never on another host":     {linkTo(other.URL + bmcsim.SessionsPath), bmcsim.SessionsPath},
		"never at an action's path": {linkTo(systemsPath + "/1/Actions/ComputerSystem.Reset"), bmcsim.SessionsPath},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true, SessionsPath: c.sessions})
			f.bmc.Set("/redfish/v1/", c.root)
			expect(t, "the reading", f.ask(), off, "")
			f.expectCounts(1, 1, 0)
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
		"with a Location that is not a session": func(w http.ResponseWriter, session string) {
			w.Header().Set("Location", bmcsim.SessionsPath+"/../../AccountService/Accounts/2")
			fmt.Fprintf(w, `{"@odata.id": %q}`, session)
		},
		"with a body that is not JSON": func(w http.ResponseWriter, session string) {
			w.Header().Set("Location", session)
			fmt.Fprint(w, "<html>")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true, Announce: announce})
			expect(t, "the reading", f.ask(), off, "")
			f.expectCounts(1, 1, 0)
		})
	}
	expectUntouched(t, other)
}

func TestALoginIsNeverRedirected(t *testing.T) {
	other := bmcsim.NewRedfish(t, nil)
	f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true, Announce: func(w http.ResponseWriter, _ string) {
		w.Header().Set("Location", other.URL+bmcsim.SessionsPath)
		w.WriteHeader(http.StatusTemporaryRedirect)
	}})
	expect(t, "the reading", f.ask(), 0, "refuses")
	expectUntouched(t, other)
}

func TestASessionIsClosedWhenTheReadingFails(t *testing.T) {
	for reply, problem := range map[string]string{
		bmcsim.Status + "500": "500 Internal Server Error",
		bmcsim.Status + "403": "may not read",
		bmcsim.Status + "401": "refuses",
		"<html>":              "not Redfish",
	} {
		f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true})
		f.bmc.Set(systemsPath+"/1", reply)
		expect(t, reply, f.ask(), 0, problem)
		f.expectCounts(1, 1, 0)
	}
}

func TestASessionIsClosedWhenTheDaemonStops(t *testing.T) {
	t.Run("during the reading", func(t *testing.T) {
		f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true})
		f.bmc.Set(systemsPath+"/1", bmcsim.Hang)
		go f.ask()
		await(t, "the request", func() bool { return f.bmc.Hanging.Load() == 1 })
		f.prober.Close()
		f.expectCounts(1, 1, 0)
	})
	t.Run("during the login", func(t *testing.T) {
		f := newRedfishFixture(t, bmcsim.Auth{})
		f.bmc.SetAuth(bmcsim.Auth{NoBasic: true, Announce: func(w http.ResponseWriter, session string) {
			<-f.prober.ctx.Done()
			w.Header().Set("Location", session)
		}})
		go f.ask()
		await(t, "the login", func() bool { return f.bmc.OpenSessions() == 1 })
		f.prober.Close()
		f.expectCounts(1, 1, 0)
	})
}

func TestASessionThatCannotBeClosedIsUsedAgain(t *testing.T) {
	f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true, LogoutStatus: http.StatusInternalServerError})
	for range 5 {
		expect(t, "while closing fails", f.ask(), off, "")
	}
	f.expectCounts(1, 1, 1)

	f.bmc.ExpireSessions()
	expect(t, "after it has expired", f.ask(), off, "")
	f.expectCounts(1, 2, 1)

	f.bmc.SetAuth(bmcsim.Auth{NoBasic: true})
	expect(t, "once closing works", f.ask(), off, "")
	f.expectCounts(1, 2, 0)
}

func TestAWrongPasswordIsTriedOnceWithEachMethod(t *testing.T) {
	for name, c := range map[string]struct {
		loginStatus, refusals int
		problem               string
	}{
		"with sessions": {0, 2, "refuses the username or password; it is asked again once they change"},
		"without sessions": {
			http.StatusMethodNotAllowed, 1, "refuses the username or password; it is asked again once",
		},
		"with no session free": {http.StatusServiceUnavailable, 1, "503 Service Unavailable"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRedfishFixture(t, bmcsim.Auth{Password: "another", LoginStatus: c.loginStatus})
			for range 5 {
				expect(t, "the reading", f.ask(), 0, c.problem)
			}
			f.expectCounts(c.refusals, 0, 0)
		})
	}
}

func TestRunningOutOfSessionsDoesNotCountAsARefusedPassword(t *testing.T) {
	f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true})
	expect(t, "at first", f.ask(), off, "")
	f.bmc.SetAuth(bmcsim.Auth{NoBasic: true, LoginStatus: http.StatusServiceUnavailable})
	expect(t, "while it is full", f.ask(), 0, "503 Service Unavailable")
	f.bmc.SetAuth(bmcsim.Auth{NoBasic: true})
	expect(t, "afterwards", f.ask(), off, "")
	f.expectCounts(1, 2, 0)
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
			f := newRedfishFixture(t, bmcsim.Auth{LoginStatus: http.StatusNotFound})
			if c.provenBefore {
				expect(t, "at first", f.ask(), off, "")
			}
			f.bmc.SetOnce(c.path, bmcsim.Status+"401")
			refused := f.askAbout("m", "")
			expect(t, "the 401", refused, 0, "once more")
			expect(t, "the next try", f.askAgain(refused, ""), off, "")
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
			f := newRedfishFixture(t, bmcsim.Auth{NoBasic: c.noBasic})
			expect(t, "at first", f.ask(), off, "")
			f.bmc.SetAuth(bmcsim.Auth{NoBasic: c.noBasic, Password: "another"})
			refused := f.askAbout("m", "")
			expect(t, "the first refusal", refused, 0, "once more")
			expect(t, "the second", f.askAgain(refused, ""), 0, "after 5 minutes")
			expect(t, "another machine", f.ask(), 0, "after 5 minutes")
			f.expectCounts(c.refusals, c.logins, 0)
		})
	}
}

func TestProbesThatRunAtOnceTryOneSessionForAnUnprovenPassword(t *testing.T) {
	const probes = 8
	for name, c := range map[string]struct {
		auth             bmcsim.Auth
		state            musterv1.Power_State
		problem          string
		refusals, logins int
	}{
		"a wrong password": {bmcsim.Auth{Password: "another"}, 0, "refuses", 2, 0},
		"the right one":    {bmcsim.Auth{NoBasic: true}, off, "", 1, probes},
	} {
		t.Run(name, func(t *testing.T) {
			f := newRedfishFixture(t, c.auth)
			var running sync.WaitGroup
			for range probes {
				running.Go(func() { expect(t, "a reading", f.ask(), c.state, c.problem) })
			}
			running.Wait()
			f.expectCounts(c.refusals, c.logins, 0)
		})
	}
}

func TestAnUnclosedSessionThatIsForbiddenIsReplaced(t *testing.T) {
	f := newRedfishFixture(t, bmcsim.Auth{NoBasic: true, LogoutStatus: http.StatusInternalServerError})
	expect(t, "at first", f.ask(), off, "")
	f.bmc.SetOnce(systemsPath, bmcsim.Status+"403")
	expect(t, "with a new session", f.ask(), off, "")
	if n := f.bmc.Logins.Load(); n != 2 {
		t.Errorf("the BMC had %d logins, want 2", n)
	}
}

func TestASessionIsTriedAgainAfterThePause(t *testing.T) {
	f := newRedfishFixture(t, bmcsim.Auth{Password: "another"})
	expect(t, "while it refuses both ways", f.ask(), 0, "after 5 minutes")
	f.bmc.SetAuth(bmcsim.Auth{NoBasic: true})
	f.prober.mu.Lock()
	for _, a := range f.prober.accounts {
		a.until = time.Now().Add(-time.Second)
	}
	f.prober.mu.Unlock()
	expect(t, "after the pause", f.ask(), off, "")
	f.expectCounts(3, 1, 0)
}
