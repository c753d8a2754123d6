package roll_test

import (
	"strings"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/status"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	done, failed, paused = musterv1.Roll_DONE, musterv1.Roll_FAILED, musterv1.Roll_PAUSED

	prod = ",'filter':{'cluster':'prod'}"
	run  = "'name':'r','action':'RUN'"
)

var budgetBlocks = &musterv1.DrainStatus{Pods: 1, Blocked: true, Message: "shop/web-1: its disruption budget"}

func (s *site) attention(kind string) string {
	service := status.Service{Ledger: s.Ledger, Now: s.Now, Pools: s.Search.Pools, Prober: s.Power.Prober}
	answer, err := service.Get(s.t.Context(), fleettest.Tester, nil)
	fleettest.Must(s.t, err)
	for _, item := range answer.Attention {
		if item.Kind == kind {
			return item.Message
		}
	}
	return ""
}

func TestRacksGoOneAfterAnotherAndTheControlPlaneLastAndAlone(t *testing.T) {
	s := newSite(t, "a 'rack':'r2',", "b 'rack':'r1',", "c 'rack':'r1',", "cp1 'rack':'r1',", "cp2 'rack':'r1',", "d 'rack':'r1',")
	s.change("d", func(m *machine) { m.pods = budgetBlocks })
	c := s.start(run + prod + ",'by':'rack','maxUnavailable':2")
	c.reaches("b=DONE c=DONE d=DRAINING a=WAITING cp1=WAITING cp2=WAITING")
	expect(t, "the most machines out", s.mostOut, 2)
	s.change("d", func(m *machine) { m.pods = nil })
	s.mostOut = 0
	c.endsAs(done, "b=DONE c=DONE d=DONE a=DONE cp1=DONE cp2=DONE", "")
	expect(t, "the order", strings.Join(s.ran, " "), "b c d a cp1 cp2")
	expect(t, "the most machines out at the end", s.mostOut, 1)
	expect(t, "in maintenance", s.inMaintenance(), "")

	before := s.Revision()
	s.start(run+prod).endsAs(done, c.states(), "")
	expect(t, "the commits of a finished roll", s.Revision(), before)
}

func TestANodeThatIsOutForAnyReasonCounts(t *testing.T) {
	for why, takeOut := range map[string]func(*site){
		"not Ready":      func(s *site) { s.change("b", func(m *machine) { m.isDead = true }) },
		"cordoned":       func(s *site) { s.change("b", func(m *machine) { m.isCordonedByHand = true }) },
		"in maintenance": func(s *site) { s.OK(s.Patch("b", "{'maintenance':{}}")) },
	} {
		t.Run(why, func(t *testing.T) {
			s := newSite(t, "a", "b")
			takeOut(s)
			c := s.start(run + ",'refs':['a']")
			before := s.Revision()
			c.advance()
			expect(t, "why it waits", c.latest.Waiting, "--max-unavailable is 1, and the cluster prod has 1 Node out: b ("+why+")")
			expect(t, "the commits of a roll that waits", s.Revision(), before)
			s.start(run+",'maxUnavailable':2").endsAs(done, "a=DONE", "")
		})
	}
}

func TestTwoRollsShareTheSmallerLimitAndTakeTurnsWithAMachine(t *testing.T) {
	s := newSite(t, "a", "b", "c")
	small := s.start(run + ",'refs':['a','b']")
	small.advance()
	large := s.start("'name':'large','action':'RUN','maxUnavailable':3" + prod)
	large.until(func() bool {
		if small.latest.State != done && s.mostOut > 1 {
			t.Fatalf("%d machines are out", s.mostOut)
		}
		small.advance()
		return small.latest.State == done && large.latest.State == done
	})
	expect(t, "the number of commands", len(s.ran), 5)
}

func TestOtherPeoplesWorkIsSkipped(t *testing.T) {
	s := newSite(t, "a", "b", "c", "d", "e", "f")
	s.Seed("{'name':'bare','cluster':'prod'}")
	s.OK(s.Patch("a", "{'maintenance':{'reason':'new disk'}}"))
	s.change("b", func(m *machine) { m.isCordonedByHand = true })
	c := s.start(run + prod + ",'maxUnavailable':4")
	c.advance()
	expect(t, "in maintenance", s.inMaintenance(), "a c d")
	s.OK(s.Patch("c", "{'maintenance':{'reason':'mine now'}}"))
	s.OK(s.Retire("e"))
	c.endsAs(done, "a=SKIPPED b=SKIPPED bare=SKIPPED c=SKIPPED d=DONE e=SKIPPED f=DONE", "")
	expect(t, "in maintenance", s.inMaintenance(), "a c")
	expect(t, "the commands", strings.Join(s.ran, " "), "d f")
}

func TestAMaintenanceThatSomebodyEndsStopsTheRoll(t *testing.T) {
	s := newSite(t, "a", "b")
	c := s.start(run + prod)
	c.advance()
	s.OK(s.Patch("a", "{}", "maintenance"))
	c.endsAs(failed, "a=FAILED b=WAITING", "somebody ended its maintenance")
	s.start(run).endsAs(done, "a=DONE b=DONE", "")
}

func TestABlockedDrainIsPutBackAndTriedLater(t *testing.T) {
	s := newSite(t, "a", "b")
	s.change("a", func(m *machine) { m.pods = budgetBlocks })
	c := s.start(run + prod + ",'drainTimeout':'0.05s'")
	c.until(func() bool { return strings.Contains(c.states(), "b=DONE") })
	expect(t, "the commands", strings.Join(s.ran, " "), "b")
	s.change("a", func(m *machine) { m.pods = nil })
	c.endsAs(done, "a=DONE b=DONE", "")
}

func TestADrainThatNeedsAPermissionEndsTheRollWithTheCure(t *testing.T) {
	s := newSite(t, "a", "b", "cp")
	s.change("a", func(m *machine) { m.pods = &musterv1.DrainStatus{Pods: 1, Blocked: true, NeedsPermission: true} })
	s.start(run+prod).endsAs(failed, "a=WAITING b=DONE cp=WAITING", "a cannot be drained without a loss; move those pods")
	expect(t, "in maintenance", s.inMaintenance(), "")
	s.start(run+",'drain':{'deleteEmptydirData':true}").endsAs(done, "a=DONE b=DONE cp=DONE", "")
}

func TestTheFirstFailureStopsTheRollAndThoseInProgressFinish(t *testing.T) {
	s := newSite(t, "a", "b", "c")
	s.machines["a"].failure = "exit status 3"
	s.start(run+prod+",'maxUnavailable':2").endsAs(failed, "a=FAILED b=DONE c=WAITING", "a has failed: its command has failed: exit status 3")
	expect(t, "in maintenance", s.inMaintenance(), "a")
	expect(t, "the status", s.attention("rollFailed"), "the roll r has failed")

	s.machines["a"].failure = ""
	s.start(run+",'maxUnavailable':1").endsAs(done, "a=DONE b=DONE c=DONE", "")
	expect(t, "the commands", strings.Join(s.ran, " "), "a b a c")
	expect(t, "the status", s.attention("rollFailed"), "")
}

func TestACommandWithAnUnknownResultIsNotRunAgainUnasked(t *testing.T) {
	s := newSite(t, "a")
	first := s.start(run + prod)
	first.isSlow = true
	first.reaches("a=ACTING")
	s.start(run).endsAs(failed, "a=FAILED", "the result is unknown")
	_, err := s.rolls.Advance(t.Context(), fleettest.Tester, first.req)
	fleettest.Refused(t, err, refusal.Stale, "tester has taken the roll r over")
	expect(t, "the commands", len(s.ran), 1)
	s.start(run).endsAs(done, "a=DONE", "")
	expect(t, "the commands", len(s.ran), 2)
}

func TestACommandThatHasSucceededIsNeverRunAgain(t *testing.T) {
	s := newSite(t, "a")
	c := s.start(run + prod + ",'timeout':'300s'")
	c.isSlow = true
	c.reaches("a=ACTING")
	c.req.Results = []*musterv1.AdvanceRollRequest_Result{{Id: s.machines["a"].id}}
	s.pass(7*time.Minute, c)
	c.endsAs(failed, "a=FAILED", "if the command restarts nothing, give --no-reboot")
	s.start(run+",'noReboot':true").endsAs(done, "a=DONE", "")
	expect(t, "the commands", len(s.ran), 1)
}

func TestAPausePutsBackOnlyThoseThatAreBeingDrained(t *testing.T) {
	s := newSite(t, "a", "b", "c")
	s.change("b", func(m *machine) { m.pods = budgetBlocks })
	c := s.start(run + prod + ",'maxUnavailable':2")
	c.reaches("a=ACTING b=DRAINING c=WAITING")
	c.req.Pause = true
	c.endsAs(paused, "a=DONE b=WAITING c=WAITING", "tester has interrupted it")
	expect(t, "in maintenance", s.inMaintenance(), "")
}

func TestARollWithoutAClientNeedsAttentionAndLosesNoTime(t *testing.T) {
	s := newSite(t, "a")
	s.change("a", func(m *machine) { m.pods = budgetBlocks })
	c := s.start(run + prod)
	s.pass(5*time.Minute, c)
	expect(t, "the status", s.attention("rollPaused"), "")
	s.Later += time.Hour
	expect(t, "the status", s.attention("rollPaused"), "the roll r is paused")
	s.pass(time.Minute, c)
	expect(t, "the states", c.states(), "a=DRAINING")
}

func TestAStartThatIsRefusedWritesNothing(t *testing.T) {
	s := newSite(t, "a", "b", "c")
	s.start(run + ",'refs':['a']")
	s.OK(s.Patch("b", "{}", "bmc"))
	s.machines["c"].bmc.SetSystem("On", "4c4c4544-0037-3010-8058-b4c04f564499")
	s.Seed("{'name':'far','cluster':'quiet'}")
	s.Seed("{'name':'bare','cluster':'prod'}")
	for fields, want := range map[string]string{
		"'action':'RUN','filter':{'rack':'r9'}":               "no machine matches",
		"'action':'RUN','filter':{}":                          "would select every machine",
		"'action':'RUN','name':'typo'":                        "there is no roll typo to go on with",
		"'action':'RUN','refs':['bare']":                      "would skip every machine, such as bare: it had no Node",
		"'action':'RUN','refs':['a','far']":                   "far: the cluster quiet is silent",
		"'action':'REBOOT','refs':['a','b']":                  "b: it has no BMC with credentials",
		"'action':'REBOOT','refs':['a','c']":                  "c: its BMC: it is the wrong BMC",
		"'action':'REINSTALL','refs':['a']":                   "a cannot be installed",
		"'action':'RUN','refs':['a'],'by':'row'":              "use rack or zone",
		"'action':'RUN','refs':['a'],'machines':[{'id':'x'}]": "would now also take a, unlike its preview",
		"'action':'REBOOT','name':'r'":                        "action: differs from that of the roll r",
		run + prod:                                            "filter: differs from that of the roll r",
	} {
		before := s.Revision()
		if _, err := s.tryStart(fields); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
		expect(t, "the commits of "+fields, s.Revision(), before)
	}
	s.Power.BootID = "a-0"
	_, err := s.tryStart("'action':'REBOOT','refs':['a']")
	fleettest.Refused(t, err, refusal.WrongState, "a: this daemon runs on it")
	s.mayDrain = false
	s.report()
	_, err = s.tryStart("'action':'RUN'" + prod)
	fleettest.Refused(t, err, refusal.WrongState, "a, b, c: the shim of the cluster \"prod\" may not see or evict pods")
}

func TestAnotherClustersTokenCannotReachARoll(t *testing.T) {
	s := newSite(t, "a")
	c := s.start(run + prod)
	other := auth.Caller{Name: "other", Clusters: auth.Only("test")}
	list, err := s.rolls.List(t.Context(), other, nil)
	fleettest.Must(t, err)
	expect(t, "its rolls", len(list.Rolls), 0)
	_, err = s.rolls.Advance(t.Context(), other, c.req)
	fleettest.Refused(t, err, refusal.NotFound, "there is no roll")
	_, err = s.rolls.Delete(t.Context(), other, &musterv1.DeleteRollRequest{Ref: "r"})
	fleettest.Refused(t, err, refusal.NotFound, "there is no roll")
	_, err = s.rolls.Start(t.Context(), other, s.request(run))
	fleettest.Refused(t, err, refusal.Taken, "another cluster has a roll r")
	_, err = s.rolls.Start(t.Context(), other, s.request("'action':'RUN','refs':['a']"))
	fleettest.Refused(t, err, refusal.NotFound, "no machine")
}

func TestOnlyFinishedRollsAreRemovedWhenTheyAreOld(t *testing.T) {
	s := newSite(t, "a")
	s.start(run+prod).endsAs(done, "a=DONE", "")
	s.start("'name':'open','action':'RUN'" + prod)
	s.Later += 100 * 24 * time.Hour
	s.report()
	s.start("'name':'new','action':'RUN'" + prod)
	list, err := s.rolls.List(t.Context(), fleettest.Tester, nil)
	fleettest.Must(t, err)
	expect(t, "the number of rolls", len(list.Rolls), 2)
	expect(t, "the old one that is left", list.Rolls[1].Name, "open")
}

func TestARollGoesOnAsPreviewedWhenItsFailedMachineIsSkipped(t *testing.T) {
	s := newSite(t, "a", "b")
	s.machines["a"].failure = "exit status 3"
	s.start(run+prod).endsAs(failed, "a=FAILED b=WAITING", "runs the command again")
	s.OK(s.Patch("a", "{'maintenance':{'reason':'broken'}}"))

	req := s.request(run + ",'maxUnavailable':2")
	req.ValidateOnly = true
	preview, err := s.rolls.Start(t.Context(), fleettest.Tester, req)
	fleettest.Must(t, err)
	req.ValidateOnly, req.Roll.Machines = false, preview.Machines[:1]
	_, err = s.rolls.Start(t.Context(), fleettest.Tester, req)
	fleettest.Refused(t, err, refusal.Stale, "would now also take b")
	req.Roll.Machines = preview.Machines
	_, err = s.rolls.Start(t.Context(), fleettest.Tester, req)
	fleettest.Must(t, err)
	s.start(run).endsAs(done, "a=SKIPPED b=DONE", "")
}

func TestWhoeverAsksForAMaintenanceThatARollWillEndIsWarned(t *testing.T) {
	s := newSite(t, "a")
	s.start(run + prod).advance()
	warns := func(fields string) bool {
		req := fleettest.Parse(t, new(musterv1.EditInstancesRequest), "{'validateOnly':true,"+fields+"}")
		answer, err := s.Edits.Edit(t.Context(), fleettest.Tester, req)
		fleettest.Must(t, err)
		return strings.Contains(strings.Join(answer.Warnings, " "), "the roll r has these")
	}
	expect(t, "without a reason", warns("'refs':['a'],'startMaintenance':{}"), true)
	expect(t, "with a reason", warns("'refs':['a'],'startMaintenance':{'reason':'mine'}"), false)
	expect(t, "with a filter", warns("'startMaintenance':{'reason':'mine'}"+prod), true)
	_, err := s.rolls.Delete(t.Context(), fleettest.Tester, &musterv1.DeleteRollRequest{Ref: "r"})
	fleettest.Must(t, err)
	expect(t, "without the roll", warns("'refs':['a'],'startMaintenance':{}"), false)
}

func TestThePlanOfACommandNamesAMachineWithoutAnInternalIP(t *testing.T) {
	s := newSite(t, "a 'addresses':[{'type':'InternalIP','address':'192.0.2.1'}],", "b")
	machines := s.start(run + prod).latest.Machines
	expect(t, "the note of a", machines[0].Reason, "")
	expect(t, "the note of b", machines[1].Reason, "it has no InternalIP, so MUSTER_IP is empty")
}
