package pool_test

import (
	"testing"
	"time"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const post = "POST " + bmcsim.ResetPath

func TestANewMemberIsClassifiedAndNotSwitched(t *testing.T) {
	f := newFixture(t, "", 0)
	off, on, withNode, readOnly := f.add("off", false), f.add("on", true), f.add("with-node", true), f.add("read-only", false)
	withNode.join("u")
	withNode.node.Ready = false
	f.set(readOnly, "bmc.credentials", "'bmc':{'credentials':'reader'}")
	f.settle(off, on, withNode, readOnly)
	f.expect(off, "SPARE", "")
	f.expect(on, "FAILED", "it has no Node, and it is not off")
	f.expect(withNode, "SERVING", "")
	f.expect(readOnly, "SPARE", "control: true")
	if limit := f.pool().Status.MaxSize; limit != 2 {
		t.Errorf("the pool may grow to %d", limit)
	}
}

func TestScalingIsAllOrNothing(t *testing.T) {
	f := newFixture(t, "'maxSize':2", 3)
	f.refuses(f.scale(4), "only 3 of its spares")
	f.refuses(f.scale(3), "its maxSize is 2")
	f.expectSize(0)
	f.pause()
	f.refuses(f.scale(1), "paused")
}

func TestStartsAreSpacedAndTheLongestOffIsFirst(t *testing.T) {
	f := newFixture(t, "'startInterval':'60s'", 0)
	older, newer := f.add("z-older", false), f.add("a-newer", false)
	f.settle(older)
	f.settle(newer)
	f.must(f.scale(2))
	f.settle(newer, older)
	f.expect(older, "STARTING", "", bmcsim.On)
	f.expect(newer, "STARTING", "")
	f.wait(time.Minute)
	f.settle(newer, older)
	f.expect(newer, "STARTING", "", bmcsim.On)
}

func TestAMemberThatCannotStartIsReplacedByTheNextSpare(t *testing.T) {
	for name, c := range map[string]struct {
		spoil    func(*fixture, *machine)
		problem  string
		commands []string
	}{
		"a dead BMC":         {func(_ *fixture, m *machine) { m.bmc.Close() }, "connection refused", nil},
		"it is on already":   {func(_ *fixture, m *machine) { m.SetPower(true) }, "was not off", nil},
		"a BMC that refuses": {func(_ *fixture, m *machine) { m.bmc.Set(post, bmcsim.Status+"403") }, "its BMC: ", nil},
		"a BMC that only accepts": {
			func(_ *fixture, m *machine) { m.Ignore(bmcsim.On) }, "it has stayed off", []string{bmcsim.On}},
		"a boot that never ends": {func(*fixture, *machine) {}, "no Ready Node 2m0s after", []string{bmcsim.On}},
		"another machine's BMC": {
			func(_ *fixture, m *machine) {
				m.bmc.Attach(bmcsim.NewMachine("00112233-4455-6677-8899-aabbccddeeff", false))
			}, "wrong BMC", nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "'bootTimeout':'120s'", 2)
			first, second := f.machines["n1"], f.machines["n2"]
			c.spoil(f, first)
			f.must(f.scale(1))
			for range 20 {
				if f.settle(first, second); second.IsOn() {
					break
				}
			}
			f.expect(first, "FAILED", c.problem, c.commands...)
			f.expect(second, "STARTING", "", bmcsim.On)
			f.expectSize(1)
		})
	}
}

func TestABusyBMCIsAskedAgain(t *testing.T) {
	f := newFixture(t, "", 1)
	m := f.machines["n1"]
	m.bmc.SetOnce(post, bmcsim.Status+`409 {"error": {"@Message.ExtendedInfo": [{"MessageId": "IDRAC.2.8.SYS518"}]}}`)
	f.must(f.scale(1))
	f.settle(m)
	f.expect(m, "STARTING", "not ready")
	f.settle(m)
	f.expect(m, "STARTING", "", bmcsim.On)
}

func TestWithoutASpareAFailedStartCountsUntilTheAutoscalerGivesItUp(t *testing.T) {
	f := newFixture(t, "", 1)
	m := f.machines["n1"]
	f.must(f.scale(1))
	f.settle(m)
	f.wait(time.Hour)
	f.settle(m)
	f.expect(m, "FAILED", "left on", bmcsim.On)
	f.expectSize(1)
	f.abandon(m)
	f.expectSize(0)

	m.join("late")
	f.settle(m)
	f.expect(m, "SERVING", "", bmcsim.On)
}

func TestThreeFailuresInARowStopThePoolsStarts(t *testing.T) {
	f := newFixture(t, "'bootTimeout':'20s'", 5)
	all := []*machine{f.machines["n1"], f.machines["n2"], f.machines["n3"], f.machines["n4"], f.machines["n5"]}
	f.must(f.scale(1))
	for range 12 {
		f.settle(all...)
	}
	f.expect(all[2], "FAILED", "", bmcsim.On)
	f.expect(all[3], "SPARE", "")
	f.refuses(f.scale(1), "3 starts in a row have failed")
	f.resume()
	f.must(f.scale(1))
}

func TestAStartThatWasNotSentIsTakenBack(t *testing.T) {
	for name, interrupt := range map[string]func(*fixture, *machine){
		"by a decrease":     func(f *fixture, _ *machine) { f.must(f.scale(-5)) },
		"by a stand-in":     func(f *fixture, m *machine) { f.abandon(m) },
		"by a pause":        func(f *fixture, _ *machine) { f.pause() },
		"by maintenance":    func(f *fixture, m *machine) { f.set(m, "maintenance", "'maintenance':{}") },
		"by being too late": func(f *fixture, _ *machine) { f.wait(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "", 1)
			m := f.machines["n1"]
			f.must(f.scale(1))
			interrupt(f, m)
			f.settle(m)
			f.expect(m, "SPARE", "")
		})
	}
}

func TestADecreaseTouchesNoMachineThatIsOn(t *testing.T) {
	f := newFixture(t, "", 1)
	booting, serving := f.machines["n1"], f.serving("serving")
	f.must(f.scale(1))
	f.settle(booting)
	f.must(f.scale(-2))
	f.settle(booting, serving)
	f.expect(booting, "STARTING", "", bmcsim.On)
	f.expect(serving, "SERVING", "")
}

func TestAMachineIsNotStartedWhileItsOldNodeIsThere(t *testing.T) {
	f := newFixture(t, "", 1)
	m := f.machines["n1"]
	m.join("old")
	m.node.Ready = false
	f.settle(m)
	f.expect(m, "SPARE", "kubectl delete node n1")
	f.refuses(f.scale(1), "only 0 of its spares")
}

func TestOnlyAFailedMemberThatIsOffCanBeCleared(t *testing.T) {
	f := newFixture(t, "", 0)
	m := f.add("n1", true)
	clearIt := func() error {
		_, err := f.Clear(ctx, admin, &musterv1.ClearPoolMemberRequest{Ref: "n1"})
		return err
	}
	f.settle(m)
	f.refuses(clearIt(), "n1 is not off")
	m.SetPower(false)
	f.settle(m)
	f.expect(m, "FAILED", "")
	f.must(clearIt())
	f.expect(m, "SPARE", "")
	f.refuses(clearIt(), "only a failed member")
	f.must(f.scale(1))
}

func TestAFailedMemberThatJoinsAfterAllEndsTheHalt(t *testing.T) {
	f := newFixture(t, "'startInterval': '0s'", 4)
	late := []*machine{f.machines["n1"], f.machines["n2"], f.machines["n3"]}
	f.set(f.machines["n4"], "maintenance", "'maintenance': {}")
	f.must(f.scale(3))
	f.settle(late...)
	f.wait(time.Hour)
	f.settle(late...)
	if !f.pool().Status.Halted {
		t.Fatal("the pool is not halted")
	}
	late[0].join("late")
	f.settle(late[0])
	if f.pool().Status.Halted {
		t.Error("the pool is still halted")
	}
}

func TestOnlySparesOfTheMostCommonShapeAreUsable(t *testing.T) {
	f := newFixture(t, "", 4)
	n1, n2, n3, n4 := f.machines["n1"], f.machines["n2"], f.machines["n3"], f.machines["n4"]
	f.set(n4, "zone", "'zone':'b'")
	f.expect(n4, "SPARE", `n4 has "b", and n1 of the same pool has ""`)
	f.set(n1, "zone", "'zone':'b'") // of two shapes that are as common, the oldest member's counts
	f.expect(n2, "SPARE", `n2 has "", and n1 of the same pool has "b"`)
	f.set(n1, "pool", "")
	f.expect(n4, "SPARE", `n4 has "b", and n2 of the same pool has ""`)
	f.set(n2, "cluster", "'cluster':'edge'")
	f.set(n3, "cluster", "'cluster':'edge'")
	if status := f.pool().Status; status.Usable != 1 || status.Template.Zone != "b" {
		t.Errorf("with n4 alone, the pool is %v", status)
	}
}
