package bmc

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A fleet is BMCs that act as their names say, in a synctest bubble's time.
type fleet struct {
	*Prober
	t    *testing.T
	file string

	mu         sync.Mutex
	asked      map[string]int
	busy, peak int
	failure    error // what every BMC answers for now, whatever its name
}

func withFleet(t *testing.T, test func(*fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{t: t, file: writeFile(t, "c: {"+loopback+"}"), asked: map[string]int{}}
		var err error
		f.Prober, err = NewProber(f.file, slog.New(slog.DiscardHandler), nil)
		must(t, err)
		defer f.Close()
		f.read = f.answer
		test(f)
	})
}

func (f *fleet) answer(ctx context.Context, r request) (Reading, error) {
	a, c := r.address, r.credential
	count := func(delta int) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.asked[a.host], f.busy = f.asked[a.host]+max(delta, 0), f.busy+delta
		f.peak = max(f.peak, f.busy)
	}
	count(+1)
	defer count(-1)
	reading := Reading{Began: time.Now()}
	f.mu.Lock()
	failure := f.failure
	f.mu.Unlock()
	switch {
	case failure != nil:
		time.Sleep(time.Second)
		reading.Problem = failure.Error()
		return reading, failure
	case strings.HasPrefix(a.host, "hang") || strings.HasSuffix(a.system, "/hang"):
		select {
		case <-time.After(probeTimeout):
		case <-ctx.Done():
		}
		reading.Problem = errSilent.Error()
		return reading, errSilent
	case a.host == "slow-to-refuse":
		time.Sleep(probeTimeout - time.Second)
		reading.Problem = errRefused.Error()
		return reading, errRefused
	case a.host == "locked" && c.Password != "right":
		time.Sleep(time.Second)
		reading.Problem = errRefused.Error()
		return reading, errRefused
	}
	time.Sleep(time.Second)
	if strings.HasSuffix(a.system, "/unauthorized") {
		reading.Problem = errRefused.Error()
		return reading, errRefused
	}
	if a.system != "" {
		reading.Problem = errForbidden.Error()
		return reading, errForbidden
	}
	reading.State = off
	return reading, nil
}

// fail makes every BMC answer with an error, or as usual if that is nil.
func (f *fleet) fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = err
}

// poll asks about some machines of one BMC as the shim does, every 5 seconds.
func (f *fleet) poll(host string, machines, passes int) {
	for range passes {
		for i := range machines {
			f.latest(fmt.Sprint(i), host, false)
		}
		time.Sleep(5 * time.Second)
	}
}

func (f *fleet) latest(id, host string, wait bool) Reading {
	in := &musterv1.Instance{Id: id, Bmc: &musterv1.Bmc{Url: "redfish://" + host, Credentials: "c"}}
	reading, _ := f.Latest(f.t.Context(), in, wait)
	return reading
}

func (f *fleet) expectAsked(host string, least, most int) {
	f.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got := f.asked[host]; got < least || got > most {
		f.t.Errorf("%s was asked %d times, want %d to %d", host, got, least, most)
	}
}

func TestABMCIsAskedOnlyOnDemandAndItsReadingGoesStale(t *testing.T) {
	withFleet(t, func(f *fleet) {
		for range 100 {
			expect(t, "before the answer", f.latest("i", "good", false), 0, "")
		}
		time.Sleep(time.Second + time.Millisecond)
		expect(t, "after it", f.latest("i", "good", false), off, "")
		time.Sleep(Fresh)
		f.expectAsked("good", 1, 1)
		expect(t, "stale", f.latest("i", "good", false), 0, "")
		expect(t, "waited for", f.latest("i", "good", true), off, "")
		f.expectAsked("good", 2, 2)
		expect(t, "another BMC's reading", f.latest("i", "hang", false), 0, "")
		expect(t, "that one's own", f.latest("i", "hang", true), 0, "does not answer")
	})
}

func TestHangingBMCsBackOffAndHoldUpNoOthers(t *testing.T) {
	withFleet(t, func(f *fleet) {
		const period = 5 * time.Second
		pass := func(hanging int) {
			for i := range hanging {
				f.latest(fmt.Sprint(i), fmt.Sprint("hang", i), false)
			}
		}
		answersInOnePeriod := func(id string) {
			t.Helper()
			f.latest(id, "good", false)
			time.Sleep(period)
			expect(t, id, f.latest(id, "good", false), off, "")
		}
		for i := range 120 {
			pass(200)
			answersInOnePeriod(fmt.Sprint("beside 200, pass ", i))
		}
		f.expectAsked("hang0", 5, 12)

		for range 24 { // each has its first turn
			pass(2000)
			time.Sleep(period)
		}
		pass(2000)
		answersInOnePeriod("beside 2,000")
		if f.Close(); f.peak > maxProbes+maxRetries {
			t.Errorf("%d probes ran at once", f.peak)
		}
	})
}

func TestOneForbiddenSystemBlindsNoOther(t *testing.T) {
	withFleet(t, func(f *fleet) {
		expect(t, "forbidden", f.latest("a", "good/redfish/v1/Systems/a", true), 0, "asks again after 5 minutes")
		expect(t, "its sibling", f.latest("b", "good", true), off, "")
		for range 5 { // some BMCs count these as wrong passwords
			time.Sleep(2 * pause)
			expect(t, "asked again", f.latest("a", "good/redfish/v1/Systems/a", true), 0, "may not read")
		}
		f.expectAsked("good", 2, 2)
	})
}

func TestARefusedPasswordIsNotTriedAgainUntilItChanges(t *testing.T) {
	withFleet(t, func(f *fleet) {
		for i := range 8 {
			f.latest(fmt.Sprint(i), "locked", false)
		}
		time.Sleep(2 * time.Second)
		must(t, os.WriteFile(f.file, []byte("c: {"+loopback+"}\nd: {"+loopback+"}"), 0o600))
		for i := range 50 { // neither haste, nor another record, nor another entry gets round it
			expect(t, "refused", f.latest(fmt.Sprint(i%3), "locked", true), 0, "refuses")
			time.Sleep(5 * time.Second)
		}
		f.expectAsked("locked", 1, 1)

		must(t, os.WriteFile(f.file, []byte("c: {username: "), 0o600))
		expect(t, "a broken file", f.latest("other", "good", true), off, "")
		must(t, os.WriteFile(f.file, []byte("c: {username: u, password: right, hosts: [locked]}"), 0o600))
		time.Sleep(2 * keyringMaxAge)
		expect(t, "a new password", f.latest("0", "locked", true), off, "")
	})
}

func TestABMCThatHasJustAnsweredGetsOneMoreTry(t *testing.T) {
	for name, refusal := range map[string]error{"401": errRefused, "403": errForbidden} {
		t.Run(name, func(t *testing.T) {
			withFleet(t, func(f *fleet) {
				f.poll("good", 1, 1)
				for range 3 { // each good reading earns another
					f.fail(refusal)
					f.poll("good", 1, 1)
					f.fail(nil)
					f.poll("good", 1, 1)
					expect(t, "after a stray refusal", f.latest("0", "good", false), off, "")
					time.Sleep(5 * time.Second)
				}
			})
		})
		t.Run(name+" and then the pause", func(t *testing.T) {
			withFleet(t, func(f *fleet) {
				f.poll("good", 1, 1)
				f.fail(refusal)
				f.poll("good", 1, 60)
				f.expectAsked("good", 1+2, 1+2)
				f.poll("good", 1, 60) // after the pause, one try and no second
				f.expectAsked("good", 1+3, 1+3)
			})
		})
	}
}

func TestMachinesThatShareABMCShareItsOneMoreTry(t *testing.T) {
	withFleet(t, func(f *fleet) {
		const machines = 4
		f.poll("good", machines, 1)
		f.fail(errRefused)
		f.poll("good", machines, 1) // all at once, so none of these is the second try
		f.fail(nil)
		f.poll("good", machines, 1)
		for i := range machines {
			expect(t, "after one bad moment", f.latest(fmt.Sprint(i), "good", false), off, "")
		}
		time.Sleep(5 * time.Second)
		f.expectAsked("good", 4*machines, 4*machines)

		f.fail(errRefused)
		f.poll("good", machines, 50)
		f.expectAsked("good", 5*machines+1, 5*machines+1)
	})
}

// A BMC may give its list of systems to anyone, and so seem to take a wrong password each time.
func TestARefusalWithinAReadingIsForgivenOnlyOnce(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.fail(errRefusedOnce)
		f.poll("good", 1, 50)
		f.expectAsked("good", 2, 2)
		expect(t, "in the pause", f.latest("0", "good", true), 0, "after 5 minutes")
	})
}

// The other machine's readings prove the password again and again, so the account never starts its long pause.
func TestAMachineThatIsAlwaysRefusedPausesWhileAnotherOnItsBMCIsRead(t *testing.T) {
	withFleet(t, func(f *fleet) {
		const passes = 20
		for range passes {
			expect(t, "the other machine", f.latest("a", "good", true), off, "")
			time.Sleep(5 * time.Second)
			f.latest("b", "good/redfish/v1/Systems/unauthorized", false)
			time.Sleep(5 * time.Second)
		}
		f.expectAsked("good", passes+2, passes+2)
		expect(t, "in the pause", f.latest("b", "good/redfish/v1/Systems/unauthorized", true), 0, "after 5 minutes")
	})
}

func TestAWrongPasswordIsTriedByOneMachineHoweverSlowTheBMC(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.poll("slow-to-refuse", 8, 50)
		f.expectAsked("slow-to-refuse", 1, 1)
		f.poll("slow-to-refuse", 8, 50) // the pause ends meanwhile
		f.expectAsked("slow-to-refuse", 2, 2)
	})
}

func TestMachinesThatShareABMCAreReadAtOnceWhenItsPasswordHasWorked(t *testing.T) {
	withFleet(t, func(f *fleet) {
		const machines = 100 // each reading takes a second
		f.poll("good", machines, 1)
		for i := range machines {
			expect(t, "after one pass", f.latest(fmt.Sprint(i), "good", false), off, "")
		}
	})
}

func TestASystemThatHangsHidesNoOtherOnItsBMC(t *testing.T) {
	withFleet(t, func(f *fleet) {
		f.latest("a", "good/redfish/v1/Systems/hang", false)
		synctest.Wait()
		expect(t, "its sibling", f.latest("b", "good", true), off, "")
	})
}

func TestEveryMachineOfABMCThatHangsSoonLearnsThat(t *testing.T) {
	withFleet(t, func(f *fleet) {
		const machines = 100
		f.poll("hang", machines, 1)
		time.Sleep(2 * probeTimeout)
		for i := range machines {
			expect(t, "after two timeouts", f.latest(fmt.Sprint(i), "hang", false), 0, "does not answer")
		}
	})
}
