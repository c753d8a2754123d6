package power_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	reboot = musterv1.SetPowerRequest_REBOOT

	drained = "'ready':true,'cordoned':true,'drain':{'drained':true}"
)

// newNodeBench has m in the cluster prod and in maintenance, with a Node that has these fields.
func newNodeBench(t *testing.T, node string) *bench {
	b := newBench(t)
	fleettest.Must(t, b.update("{'cluster':'prod','maintenance':{}}", "cluster", "maintenance"))
	b.reportNode("m", node)
	return b
}

func (b *bench) reportNode(name, fields string) {
	b.Report(fmt.Sprintf("{'cluster':'prod','mayDrain':true,'nodes':[{'name':'%s','instanceId':'%s','outcome':'MANAGED',%s}]}",
		name, b.OK(b.Get(name)).Id, fields))
}

// try switches a machine without force.
func (b *bench) try(name string, action musterv1.SetPowerRequest_Action) error {
	_, err := b.Power.Set(b.t.Context(), fleettest.Tester, &request{Ref: name, Action: action})
	return err
}

func TestAPodThatOnlyTheFreshCheckFindsKeepsThePowerOn(t *testing.T) {
	b := newNodeBench(t, drained)
	b.PutProfile("default", installer)
	b.AnswerChecks(t, "prod", func(n *musterv1.Node) {
		n.Drain = &musterv1.DrainStatus{Pods: 1, Blocked: true, Message: "shop/db-0: its disruption budget allows none"}
	})
	for _, action := range []musterv1.SetPowerRequest_Action{shutdown, off, cycle, reboot} {
		b.reportNode("m", drained)
		fleettest.Refused(t, b.try("m", action), refusal.WrongState, "shop/db-0")
	}
	b.reportNode("m", drained)
	_, err := b.Installs.Reinstall(t.Context(), fleettest.Tester, &musterv1.ReinstallInstanceRequest{Ref: "m"})
	fleettest.Refused(t, err, refusal.WrongState, "shop/db-0")
	b.got()
}

func TestAShutdownWaitsForTheShimToCordon(t *testing.T) {
	b := newNodeBench(t, "'ready':true")
	b.AnswerChecks(t, "prod", func(n *musterv1.Node) { n.Cordoned, n.Drain = true, &musterv1.DrainStatus{Drained: true} })
	fleettest.Must(t, b.try("m", shutdown))
	b.got(bmcsim.Shutdown)
}

func TestAHungMachineNeedsOnlyMaintenance(t *testing.T) {
	b := newNodeBench(t, "'ready':false")
	fleettest.Must(t, b.try("m", cycle))
	b.got(bmcsim.Off, bmcsim.On)
}

// addControlPlane adds the machine other, with a BMC and a drained control-plane Node.
func (b *bench) addControlPlane() *bmcsim.Machine {
	const name = "other"
	machine, controller := bmcsim.NewMachine(otherUUID, true), bmcsim.NewRedfish(b.t, nil)
	controller.Attach(machine)
	b.Seed(fmt.Sprintf("{'name':'%s','cluster':'prod','hardware':{'systemUuid':'%s'},'bmc':{'url':'redfish+http://%s','credentials':'lab'}}",
		name, otherUUID, controller.Address()))
	b.reportNode(name, drained+",'controlPlane':true,'bootId':'first'")
	return machine
}

const otherUUID = "4c4c4544-0037-3010-8058-b4c04f564434"

func TestControlPlaneNodesGoDownOneAtATime(t *testing.T) {
	b := newNodeBench(t, drained+",'controlPlane':true,'bootId':'first'")
	other := b.addControlPlane()
	b.AnswerChecks(t, "prod", nil)

	b.OK(b.Patch("other", "{'maintenance':{}}", "maintenance"))
	var calls sync.WaitGroup
	var errs [2]error
	for i, name := range []string{"m", "other"} {
		replica := b.replica()
		calls.Go(func() { _, errs[i] = replica.Set(t.Context(), fleettest.Tester, &request{Ref: name, Action: off}) })
	}
	calls.Wait()
	for _, err := range errs {
		fleettest.Refused(t, err, refusal.WrongState, "which is in maintenance")
	}

	b.OK(b.Patch("other", "{}", "maintenance"))
	fleettest.Must(t, b.try("m", reboot))
	b.OK(b.Patch("m", "{}", "maintenance"))
	b.OK(b.Patch("other", "{'maintenance':{}}", "maintenance"))
	fleettest.Refused(t, b.try("other", off), refusal.WrongState, "wait until it has started again") // m still seems Ready
	b.reportNode("m", "'controlPlane':true,'bootId':'first'")
	fleettest.Refused(t, b.try("other", off), refusal.WrongState, "m, which is not Ready")
	if !other.IsOn() {
		t.Fatal("two were out together")
	}
	b.reportNode("m", "'ready':true,'controlPlane':true,'bootId':'second'")
	fleettest.Must(t, b.try("other", off))
}

func TestAControlPlaneNodeThatWasDeletedCountsAsOutUntilItIsBack(t *testing.T) {
	const node = drained + ",'controlPlane':true,'bootId':'first'"
	b := newNodeBench(t, node)
	b.addControlPlane()
	b.AnswerChecks(t, "prod", nil)
	b.Report("{'cluster':'prod','mayDrain':true,'deleted':['other']}")
	fleettest.Refused(t, b.try("m", off), refusal.WrongState, "other, whose Node has been deleted")
	b.got()
	b.reportNode("other", node)
	fleettest.Must(t, b.try("m", off))
}

func TestACommandThatArrivesAfterTheCheckStopsTheClaim(t *testing.T) {
	b := newNodeBench(t, drained+",'controlPlane':true,'bootId':'first'")
	b.addControlPlane()
	b.PutProfile("default", installer)
	var raced atomic.Bool
	b.AnswerChecks(t, "prod", func(*musterv1.Node) {
		_, err := b.Installs.Reinstall(t.Context(), fleettest.Tester, &musterv1.ReinstallInstanceRequest{Ref: "other", Force: true})
		raced.Store(err == nil)
	})
	fleettest.Refused(t, b.try("m", off), refusal.WrongState, "asked to switch off or reinstall")
	if !raced.Load() {
		t.Error("the other machine was not reinstalled")
	}
	b.got()
}

func TestACommandThatTheBMCRefusesHoldsNoOtherNodeBack(t *testing.T) {
	b := newNodeBench(t, drained+",'controlPlane':true,'bootId':'first'")
	b.addControlPlane()
	b.AnswerChecks(t, "prod", nil)
	b.bmc.Set("POST "+bmcsim.ResetPath, bmcsim.Status+"400")
	fleettest.Refused(t, b.try("m", off), refusal.WrongState, "its BMC")
	b.OK(b.Patch("m", "{}", "maintenance"))
	b.OK(b.Patch("other", "{'maintenance':{}}", "maintenance"))
	fleettest.Must(t, b.try("other", off))
}

func TestARebootNeverCutsThePower(t *testing.T) {
	b := newBench(t)
	b.Ignore(bmcsim.Shutdown)
	asked := make(chan struct{})
	b.Observe(func(got string) {
		if got == bmcsim.Shutdown {
			close(asked)
		}
	})
	command, err := b.Power.Start(t.Context(), fleettest.Tester, &request{Ref: "m", Action: reboot, Force: true}, nil)
	fleettest.Must(t, err)
	<-asked
	if latest := b.check().Command; latest.Id != command.Id || latest.State != musterv1.PowerCommand_RUNNING {
		t.Errorf("the command is %v", latest)
	}
	b.SetPower(false) // the operating system has finished
	b.Power.AwaitCycles(t.Context())
	b.got(bmcsim.Shutdown, bmcsim.On)
	b.commandIs(musterv1.PowerCommand_DONE, "")
}

func TestARebootGivesWayToALaterCommand(t *testing.T) {
	b := newBench(t)
	b.Ignore(bmcsim.Shutdown)
	_, err := b.Power.Start(t.Context(), fleettest.Tester, &request{Ref: "m", Action: reboot, Force: true}, nil)
	fleettest.Must(t, err)
	_, err = changelog.Apply(t.Context(), b.Ledger, fleettest.Tester, false, func(tx *changelog.Tx) (any, error) {
		return power.Claim(tx, b.id, off, tx.Time, 0), nil
	})
	fleettest.Must(t, err)
	b.SetPower(false)
	b.Power.AwaitCycles(t.Context())
	if b.IsOn() {
		t.Error("the reboot has switched it on")
	}
}

func TestStartSendsNothingIfItsHookRefuses(t *testing.T) {
	b := newBench(t)
	refused := errors.New("the roll has been taken over")
	_, err := b.Power.Start(t.Context(), fleettest.Tester, &request{Ref: "m", Action: reboot, Force: true},
		func(*changelog.Tx, *musterv1.PowerCommand) error { return refused })
	if !errors.Is(err, refused) || b.check().Command != nil {
		t.Errorf("got %v, and the command %v", err, b.check().Command)
	}
	b.got()
}

func TestADaemonSparesItsOwnMachine(t *testing.T) {
	b := newNodeBench(t, "'bootId':'here'")
	b.Power.BootID = "here"
	for _, action := range []musterv1.SetPowerRequest_Action{cycle, reboot} {
		fleettest.Refused(t, b.set(&request{Action: action}), refusal.WrongState, "this daemon runs on it")
	}
	for _, action := range []musterv1.SetPowerRequest_Action{shutdown, off} {
		fleettest.Refused(t, b.try("m", action), refusal.WrongState, "this daemon runs on it")
	}
	b.got()
	fleettest.Must(t, b.setOn(b.replica(), &request{Action: reboot}))
	fleettest.Must(t, b.set(&request{Action: off}))
}

func TestTheOnlyControlPlaneNodeIsRebootedButErasedOnlyWithForce(t *testing.T) {
	b := newNodeBench(t, drained+",'controlPlane':true,'bootId':'first'")
	b.PutProfile("default", installer)
	b.AnswerChecks(t, "prod", nil)
	reinstall := func(force bool) error {
		_, err := b.Installs.Reinstall(t.Context(), fleettest.Tester,
			&musterv1.ReinstallInstanceRequest{Ref: "m", Force: force, ValidateOnly: true})
		return err
	}
	fleettest.Refused(t, reinstall(false), refusal.WrongState, "only control-plane Node")
	for _, action := range []musterv1.SetPowerRequest_Action{on, cycle, reboot} {
		_, err := b.Power.Set(t.Context(), fleettest.Tester, &request{Ref: "m", Action: action, NetworkBoot: true})
		fleettest.Refused(t, err, refusal.WrongState, "only control-plane Node")
	}
	b.got()
	fleettest.Must(t, reinstall(true))
	fleettest.Must(t, b.try("m", reboot))
	b.addControlPlane()
	fleettest.Must(t, reinstall(false))
}
