package roll_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	reboot    = "'name':'r','action':'REBOOT'"
	reinstall = "'name':'r','action':'REINSTALL'"
	installer = `'ipxe':'#!ipxe\nboot'`
)

func TestEachMachineIsRebootedOnceHoweverOftenTheClientChanges(t *testing.T) {
	s := newSite(t, "a", "b")
	c := s.start(reboot + prod)
	c.until(func() bool {
		c.req = s.start(reboot).req
		return c.req.Runner == ""
	})
	expect(t, "the states", c.states(), "a=DONE b=DONE")
	s.got("a", bmcsim.Shutdown, bmcsim.On)
	s.got("b", bmcsim.Shutdown, bmcsim.On)
	expect(t, "the most machines out", s.mostOut, 1)
}

func TestAPodThatOnlyAFreshCheckFindsKeepsTheActionAway(t *testing.T) {
	for _, action := range []string{reboot, run} {
		t.Run(action, func(t *testing.T) {
			s := newSite(t, "a")
			s.change("a", func(m *machine) { m.hiddenPods = budgetBlocks })
			c := s.start(action + prod + ",'drainTimeout':'0.2s'")
			c.until(func() bool { return strings.Contains(c.latest.String(), "tried later") })
			s.got("a")
			expect(t, "the commands", len(s.ran), 0)
		})
	}
}

func TestANodeThatIsNotReadyIsNeverSwitched(t *testing.T) {
	s := newSite(t, "a")
	c := s.start(reboot + prod + ",'drainTimeout':'0.05s'")
	c.advance()
	s.change("a", func(m *machine) { m.isDead = true })
	c.waitsFor("a: its Node is not Ready")
	s.got("a")
}

func TestAMachineThatComesBackLateIsNotRebootedAgain(t *testing.T) {
	s := newSite(t, "a", "b")
	c := s.start(reboot + prod + ",'timeout':'300s'")
	c.reaches("a=ACTING b=WAITING")
	s.change("a", func(m *machine) { m.isDead = true })
	c.reaches("a=RETURNING b=WAITING")
	s.pass(6*time.Minute, c)
	c.endsAs(failed, "a=FAILED b=WAITING", "it is not back after 5m0s: its Node is not Ready yet")

	s.Later = 0 // the power commands have the real clock
	s.change("a", func(m *machine) { m.isDead = false })
	s.start(reboot).endsAs(done, "a=DONE b=DONE", "")
	s.got("a", bmcsim.Shutdown, bmcsim.On)
}

func TestAMachineWhoseNodeHasNotShownItsRebootYetIsNotRebootedAgain(t *testing.T) {
	s := newSite(t, "a")
	s.change("a", func(m *machine) { m.isBooting = true })
	c := s.start(reboot + prod)
	c.reaches("a=RETURNING")
	s.start(reboot+",'timeout':'0.01s'").endsAs(failed, "a=FAILED", "its Node has not restarted yet")

	c = s.start(reboot + ",'timeout':'300s'")
	expect(t, "the states", c.states(), "a=RETURNING")
	s.change("a", func(m *machine) { m.isBooting = false })
	c.endsAs(done, "a=DONE", "")
	s.got("a", bmcsim.Shutdown, bmcsim.On)
}

func TestABMCThatKeepsFailingFailsItsMachine(t *testing.T) {
	s := newSite(t, "a", "b")
	c := s.start(reboot + prod + ",'timeout':'0.1s'")
	s.machines["a"].bmc.SetSystem("On", "4c4c4544-0037-3010-8058-b4c04f564499")
	c.endsAs(failed, "a=FAILED b=WAITING", "it is the wrong BMC")
	s.got("a")
}

// loseDaemon leaves the machine a as a daemon does that dies when the machine has just gone off. Its claim is a
// minute old, and lasts for claimLeft.
func (c *client) loseDaemon(claimLeft time.Duration) {
	a := c.machines["a"]
	a.Ignore(bmcsim.Shutdown)
	c.until(func() bool { return strings.Contains(strings.Join(a.Commands(), " "), bmcsim.Shutdown) })
	write := func(do func(*changelog.Tx)) {
		_, err := changelog.Apply(c.t.Context(), c.Ledger, fleettest.Tester, false, func(tx *changelog.Tx) (any, error) {
			do(tx)
			return nil, nil
		})
		fleettest.Must(c.t, err)
	}
	claim := power.LatestCommand(c.Ledger.Latest(), a.id, time.Now())
	write(func(tx *changelog.Tx) { power.Claim(tx, a.id, claim.Action, time.Now(), time.Hour) }) // the first one gives up
	c.Power.AwaitCycles(c.t.Context())
	write(func(tx *changelog.Tx) {
		tx.Put(power.Bucket, a.id, &musterv1.PowerCommand{
			Id: claim.Id, Action: claim.Action, State: claim.State,
			SinceTime: timestamppb.New(time.Now().Add(-time.Minute)), ExpireTime: timestamppb.New(time.Now().Add(claimLeft)),
		})
	})
	a.SetPower(false)
}

func TestAMachineThatADeadDaemonLeftOffIsSwitchedOn(t *testing.T) {
	s := newSite(t, "a")
	c := s.start(reboot + prod)
	c.loseDaemon(0)
	c.endsAs(done, "a=DONE", "")
	s.got("a", bmcsim.Shutdown, bmcsim.On)
}

func TestAMachineIsSwitchedOnAlthoughADeadDaemonsClaimOutlastsTheTimeout(t *testing.T) {
	s := newSite(t, "a")
	c := s.start(reboot + prod)
	c.loseDaemon(time.Hour)
	c.until(func() bool { return s.OK(s.Get("a")).Power.GetState() == musterv1.Power_OFF })
	c = s.start(reboot + ",'timeout':'45s'")
	s.pass(time.Minute, c)
	c.endsAs(done, "a=DONE", "")
	s.got("a", bmcsim.Shutdown, bmcsim.On)
}

func TestAReinstallThatADeadDaemonLeftOffStillBootsFromTheNetwork(t *testing.T) {
	s := newSite(t, "a")
	s.PutProfile("default", installer)
	c := s.start(reinstall + prod)
	c.loseDaemon(0)
	s.machines["a"].SetOverride(bmcsim.NoOverride)
	c.endsAs(done, "a=DONE", "")
	s.got("a", bmcsim.NetworkBoot, bmcsim.Shutdown, bmcsim.NetworkBoot, bmcsim.On)
}

func TestAMachineThatBootsItsOldSystemIsNotCountedAsReinstalled(t *testing.T) {
	s := newSite(t, "a", "b")
	s.PutProfile("default", installer)
	s.machines["b"].bootsFromDisk = true
	s.start(reinstall+prod).endsAs(failed, "a=DONE b=FAILED", "it was not reinstalled")
	s.Power.AwaitCycles(t.Context())
	s.machines["b"].bootsFromDisk = false
	s.start(reinstall).endsAs(done, "a=DONE b=DONE", "")
	expect(t, "the boots of a", s.machines["a"].boots, 1)
	expect(t, "the boots of b", s.machines["b"].boots, 2)
}

func TestTheOnlyControlPlaneMachineIsRebootedButNotReinstalled(t *testing.T) {
	s := newSite(t, "a", "cp")
	s.PutProfile("default", installer)
	if _, err := s.tryStart(reinstall + prod); err == nil || !strings.Contains(err.Error(), "cp has its cluster's only control-plane Node") {
		t.Fatalf("got %v", err)
	}
	s.start(reboot+prod).endsAs(done, "a=DONE cp=DONE", "")
}
