package pool_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const strangeUUID = "00112233-4455-6677-8899-aabbccddeeff"

func TestAReleasedMachineIsShutDownThenLosesItsNodeThenRests(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.stopping("n1")
	f.must(f.release(m)) // the autoscaler may ask again
	f.expect(m, "STOPPING", "")
	f.expectSize(0)
	f.settle(m)
	f.expect(m, "STOPPING", "its Node is still Ready", bmcsim.Shutdown)
	m.node.Ready = false
	f.settle(m)
	f.expect(m, "SPARE", "minOffTime", bmcsim.Shutdown)
	f.refuses(f.scale(1), "only 0 of its spares")
	f.wait(3 * time.Minute)
	f.must(f.scale(1))
}

func TestOneReadingOfOffDeletesNoNode(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.stopping("n1")
	m.node.Ready = false
	m.Ignore(bmcsim.Shutdown)
	for _, on := range []bool{false, true, false, true, false} {
		m.SetPower(on)
		if f.advanceWith(f.observe(m)).DeleteNode {
			t.Fatal("the Node is to be deleted")
		}
		f.wait(5 * time.Second)
	}
	if !f.advanceWith(f.observe(m)).DeleteNode {
		t.Error("the Node is kept after two readings in a row")
	}
}

// obstacles has each thing that must keep an off command from being sent, with words of the member's problem.
var obstacles = map[string]struct {
	arise   func(*fixture, *machine)
	problem string
}{
	"a control-plane Node":                      {func(_ *fixture, m *machine) { m.node.ControlPlane = true }, "control-plane"},
	"a Node that is not Ready":                  {func(_ *fixture, m *machine) { m.node.Ready = false }, "pods may still run on it"},
	"the shim's Node":                           {func(_ *fixture, m *machine) { m.node.RunsShim = true }, "shim runs on it"},
	"the daemon's Node":                         {func(f *fixture, m *machine) { m.node.BootId = f.BootID }, "daemon runs on it"},
	"the Node of another replica of the daemon": {func(f *fixture, m *machine) { f.must(f.replicaOn(m).MarkHost(ctx)) }, "daemon runs on it"},
	"a frozen Node":                             {func(_ *fixture, m *machine) { m.node.Managed = false }, "does not follow its record"},
	"a second Node":                             {func(_ *fixture, m *machine) { m.node.Duplicated = true }, "two Nodes"},
	"a Node without a UUID":                     {func(_ *fixture, m *machine) { m.node.SystemUuid = "" }, "no system UUID"},
	"a Node with another UUID":                  {func(_ *fixture, m *machine) { m.node.SystemUuid = strangeUUID }, "its Node has the UUID"},
	"maintenance":                               {func(f *fixture, m *machine) { f.set(m, "maintenance", "'maintenance':{}") }, "maintenance"},
	"a record without a UUID":                   {func(f *fixture, m *machine) { f.set(m, "hardware", "") }, "no UUID"},
	"credentials that only read":                {func(f *fixture, m *machine) { f.set(m, "bmc.credentials", "'bmc':{'credentials':'reader'}") }, "control: true"},
	"another record with its BMC": {func(f *fixture, m *machine) {
		f.set(f.add("twin", false), "bmc.url", "'bmc':{'url':'redfish+http://"+m.bmc.Address()+"'}")
	}, "same BMC"},
	"another record with its UUID": {func(f *fixture, m *machine) {
		f.set(f.add("twin", false), "hardware", "'hardware':{'systemUuid':'"+m.UUID+"'}")
	}, "same UUID"},
}

func TestAnObstacleProtectsTheNodeAndRefusesItsRelease(t *testing.T) {
	for name, o := range obstacles {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "", 0)
			m, fine := f.serving("n1"), f.serving("fine")
			o.arise(f, m)
			f.settle(m)
			f.expect(m, "SERVING", o.problem)
			if !f.member(m).ScaleDownDisabled || f.member(fine).ScaleDownDisabled {
				t.Error("the wrong Node is protected from scale-down")
			}
			m.drain()
			fine.drain()
			f.refuses(f.release(fine, m), o.problem)
			f.expectSize(2)
		})
	}
}

func TestAnObstacleAfterTheReleaseStopsTheShutdown(t *testing.T) {
	for name, o := range obstacles {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "", 0)
			m := f.stopping("n1")
			o.arise(f, m)
			f.settle(m)
			f.expect(m, "STOPPING", o.problem)
		})
	}
}

func TestAnObstacleAfterTheShutdownStopsTheForceOff(t *testing.T) {
	check := func(name, problem string, arise func(*fixture, *machine)) {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "'forceOff':true", 0)
			m := f.stopping("n1")
			m.Ignore(bmcsim.Shutdown)
			f.settle(m)
			f.wait(5 * time.Minute)
			arise(f, m)
			f.advanceWith(f.observe(m))
			f.expect(m, "FAILED", problem, bmcsim.Shutdown)
		})
	}
	for name, o := range obstacles {
		if name != "a Node that is not Ready" { // a shutdown stops the kubelet
			check(name, o.problem, o.arise)
		}
	}
	check("a pause", "paused", func(f *fixture, _ *machine) { f.pause() })
	check("no taint", "lost the autoscaler's taint", func(_ *fixture, m *machine) { m.node.AutoscalerTaint = nil })
	check("no Node", "its Node is gone", func(_ *fixture, m *machine) { m.node = nil })
}

func TestForceOffCutsAMachineThatHangsAfterItsKubeletHasStopped(t *testing.T) {
	f := newFixture(t, "'forceOff':true", 0)
	m := f.stopping("n1")
	m.Ignore(bmcsim.Shutdown)
	f.settle(m)
	m.node.Ready = false
	f.wait(5 * time.Minute)
	f.settle(m)
	f.expect(m, "SPARE", "", bmcsim.Shutdown, bmcsim.Off)
}

func TestOnlyADrainedNodeThatWasJustReadIsReleased(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.serving("n1")
	f.refuses(f.release(m), "has not been drained")
	m.drain()
	for want, spoil := range map[string]func(*musterv1.Observation){
		"has not just read":      func(seen *musterv1.Observation) { seen.JustRead = false },
		"record has just change": func(seen *musterv1.Observation) { seen.Etag = "old" },
	} {
		seen := f.observe(m)
		spoil(seen)
		_, err := f.Release(ctx, shim, &musterv1.ReleasePoolMembersRequest{Ref: "p", Drained: []*musterv1.Observation{seen}})
		f.refuses(err, want)
	}
	f.settle(m)
	f.expect(m, "SERVING", "")
}

func TestAnOldViewOfTheNodeOrTheRecordSendsNothing(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.stopping("n1")
	cached, outdated := f.observe(m), f.observe(m)
	cached.JustRead, outdated.Etag = false, "old"
	f.advanceWith(cached)
	f.advanceWith(outdated)
	f.expect(m, "STOPPING", "")
}

func TestAReleaseIsVoidOnceTheNodeHasChanged(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*machine)
		state  string
	}{
		"its taint is gone":        {func(m *machine) { m.node.AutoscalerTaint = nil }, "SERVING"},
		"it is being drained anew": {func(m *machine) { m.node.AutoscalerTaint = new("1800000000") }, "SERVING"},
		"it is another, at work":   {func(m *machine) { m.join("second") }, "SERVING"},
		"it is another, tainted":   {func(m *machine) { m.join("second"); m.drain() }, "FAILED"},
		"it is gone":               {func(m *machine) { m.node = nil }, "FAILED"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "'forceOff':true", 0)
			m := f.stopping("n1")
			c.change(m)
			f.settle(m)
			f.wait(time.Hour)
			f.settle(m)
			f.expect(m, c.state, "")
		})
	}
}

func TestAStandInNeverSwitchesAnythingOff(t *testing.T) {
	f := newFixture(t, "'forceOff':true", 1)
	booting, withNode, lostNode := f.machines["n1"], f.serving("with-node"), f.serving("lost-node")
	lostNode.node = nil
	f.must(f.scale(1))
	f.settle(booting, lostNode)
	for _, m := range f.machines {
		f.abandon(m)
	}
	f.wait(time.Hour)
	f.settle(booting, withNode, lostNode)
	f.expect(booting, "FAILED", "left on", bmcsim.On)
	f.expect(withNode, "SERVING", "")
	f.expect(lostNode, "FAILED", "lost its Node")
}

func TestAServingMachineThatIsOffIsParkedOnlyWithoutItsNode(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.serving("n1")
	m.SetPower(false)
	m.node.Ready = false
	f.settle(m)
	f.expect(m, "SERVING", "")
	m.node = nil
	f.settle(m)
	f.expect(m, "SPARE", "")
}

func TestANodeThatIsNotReadyMayBeRemovedOnlyWhileItsMachineIsOff(t *testing.T) {
	f := newFixture(t, "'forceOff':true", 0)
	m := f.serving("n1")
	m.node.Ready = false
	m.drain()
	f.refuses(f.release(m), "not Ready") // the daemon has last seen it Ready
	for _, on := range []bool{true, false, true, false} {
		m.SetPower(on)
		if answer := f.advanceWith(f.observe(m)); answer.Member.ScaleDownDisabled != on || answer.RetryAfter == nil {
			t.Fatalf("with on=%t, the answer is %v", on, answer)
		}
	}

	f.must(f.release(m))
	m.SetPower(true)
	f.settle(m)
	f.wait(time.Hour)
	f.settle(m)
	f.expect(m, "STOPPING", "not Ready")
	m.SetPower(false)
	f.settle(m)
	f.expect(m, "SPARE", "")
}

func TestANodeThatIsNotReadyIsKeptWhileItsBMCIsSilent(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.serving("n1")
	m.node.Ready = false
	m.SetPower(false)
	f.settle(m)
	m.bmc.Close()
	f.settle(m)
	m.drain()
	f.refuses(f.release(m), "connection refused")
}

func TestAMachineMayBeSwitchedOffOnceTheDaemonHasLeftIt(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.serving("n1")
	before := f.Ledger.Latest().Head
	f.must(f.MarkHost(ctx))
	if f.Ledger.Latest().Head != before {
		t.Error("a daemon that runs on no member has written a mark")
	}
	f.must(f.replicaOn(m).MarkHost(ctx))
	m.drain()
	f.refuses(f.release(m), "daemon runs on it")
	f.wait(5 * time.Minute)
	f.must(f.release(m))
}

func TestAMachineThatCannotBeShutDownIsNotDrainedUnlessItsPowerMayBeCut(t *testing.T) {
	f := newFixture(t, "", 1)
	m := f.machines["n1"]
	m.bmc.SetQuirks(bmcsim.Quirks{ResetTypes: []string{"On", "ForceOff"}}) // its BMC has passed its check as a spare
	m.SetPower(true)
	m.join("first")
	f.settle(m)
	f.expect(m, "SERVING", "does not offer the reset type GracefulShutdown")
	if !f.member(m).ScaleDownDisabled {
		t.Error("the Node is not protected from scale-down")
	}
	m.drain()
	f.refuses(f.release(m), "set the pool's forceOff")

	f.must(f.put("'forceOff':true"))
	f.must(f.release(m))
	f.settle(m)
	f.wait(5 * time.Minute)
	f.settle(m)
	f.expect(m, "STOPPING", "still Ready", bmcsim.Off)
}

func TestAShutdownThatTimesOut(t *testing.T) {
	for fields, want := range map[string][]string{
		"":                {"FAILED", "did not shut down in 5m0s", bmcsim.Shutdown},
		"'forceOff':true": {"STOPPING", "still Ready", bmcsim.Shutdown, bmcsim.Off},
	} {
		f := newFixture(t, fields, 0)
		m := f.stopping("n1")
		m.Ignore(bmcsim.Shutdown)
		f.settle(m)
		f.wait(4 * time.Minute)
		f.settle(m)
		f.expect(m, "STOPPING", "", bmcsim.Shutdown)
		f.wait(time.Minute)
		f.settle(m)
		f.expect(m, want[0], want[1], want[2:]...)
	}
}

func TestACommandNeverReachesAnotherMachine(t *testing.T) {
	for name, uuid := range map[string]string{"with another UUID": strangeUUID, "without a UUID": ""} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "'forceOff':true", 0)
			m, stranger := f.stopping("n1"), bmcsim.NewMachine(uuid, true)
			m.bmc.Attach(stranger)
			f.settle(m)
			f.wait(time.Hour)
			f.settle(m)
			f.expect(m, "FAILED", "UUID")
			if got := stranger.Commands(); got != nil {
				t.Errorf("the other machine got %v", got)
			}
		})
	}
}

func TestAPausedPoolAcceptsAReleaseAndWaits(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.serving("n1")
	f.pause()
	if !f.member(m).ScaleDownDisabled {
		t.Error("the Node is not protected from scale-down")
	}
	m.drain()
	f.must(f.release(m))
	f.wait(time.Hour)
	f.settle(m)
	f.expect(m, "STOPPING", "paused")
	f.resume()
	f.advanceWith(f.observe(m))
	f.pause()
	m.node.Ready = false
	f.settle(m)
	f.expect(m, "STOPPING", "paused", bmcsim.Shutdown)
}

func TestTheBudgetHoldsTheEleventhMachineBack(t *testing.T) {
	f := newFixture(t, "", 0)
	var all []*machine
	for i := range 11 {
		all = append(all, f.stopping(fmt.Sprint("n", i)))
	}
	f.settle(all...)
	f.expect(all[9], "STOPPING", "", bmcsim.Shutdown)
	f.expect(all[10], "STOPPING", "at most 10 machines in 10 minutes")
	f.wait(10 * time.Minute)
	f.settle(all[10])
	f.expect(all[10], "STOPPING", "", bmcsim.Shutdown)
}

func TestOfManyCallsAtOnceOnlyOneSendsTheCommand(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.stopping("n1")
	m.Ignore(bmcsim.Shutdown)
	req := &musterv1.AdvancePoolMemberRequest{Ref: "p", Observation: f.observe(m)}
	var calls sync.WaitGroup
	for range 16 {
		calls.Go(func() {
			if _, err := f.Advance(ctx, shim, req); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	f.expect(m, "STOPPING", "", bmcsim.Shutdown)
}

func TestAMachineThatIsAtWorkAsAnotherNodeIsNotSwitchedOff(t *testing.T) {
	for _, cluster := range []string{"prod", "edge"} {
		f := newFixture(t, "", 0)
		before, after := f.serving("before"), f.stopping("after")
		report := &musterv1.ReportNodesRequest{Cluster: cluster}
		for _, m := range []*machine{before, after} {
			report.Nodes = append(report.Nodes,
				&musterv1.Node{Name: "new-" + m.name, Outcome: musterv1.InstanceNode_FOREIGN, Ready: true, SystemUuid: m.UUID})
		}
		_, err := nodes.NewService(f.Ledger, f.Now).Report(ctx, admin, report)
		f.must(err)

		before.drain()
		f.refuses(f.release(before), "has its id or UUID")
		f.settle(before, after)
		f.expect(before, "SERVING", "has its id or UUID")
		f.expect(after, "STOPPING", "has its id or UUID")
	}
}

func TestOnlyAnOperatorChangesTheClusterOfAMachineInAPool(t *testing.T) {
	f := newFixture(t, "", 2)
	m := f.machines["n1"]
	f.set(m, "cluster", "'cluster': 'edge'")
	f.refuses(f.setAs(auth.Caller{Name: "editor"}, m, "cluster", "'cluster': 'prod'"), "needs the role operator")
	f.set(m, "zone", "'zone': 'other'")
	f.refuses(f.setAs(admin, m, "cluster", "'cluster': 'prod'"), "make them equal")
}
