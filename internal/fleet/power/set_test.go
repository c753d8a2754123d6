package power_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/power"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const (
	uuid = "4c4c4544-0037-3010-8058-b4c04f564433"

	on, shutdown = musterv1.SetPowerRequest_ON, musterv1.SetPowerRequest_SHUTDOWN
	off, cycle   = musterv1.SetPowerRequest_OFF, musterv1.SetPowerRequest_CYCLE
)

type request = musterv1.SetPowerRequest

// A bench is the machine "m", which is on, with its BMC and its record.
type bench struct {
	*fleettest.Fleet
	*bmcsim.Machine
	t   *testing.T
	bmc *bmcsim.Redfish
	id  string
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	b := &bench{Fleet: fleettest.Open(t), Machine: bmcsim.NewMachine(uuid, true), t: t, bmc: bmcsim.NewRedfish(t, nil)}
	b.bmc.Attach(b.Machine)
	b.id = b.Seed(fmt.Sprintf("{'name':'m','hardware':{'systemUuid':'%s'},'bmc':{'url':'redfish+http://%s','credentials':'lab'}}",
		uuid, b.bmc.Address())).Id
	b.Power = b.replica()
	return b
}

// replica returns a service that shares only the stored data with the others.
func (b *bench) replica() *power.Service {
	file, log := filepath.Join(b.t.TempDir(), "bmc.yaml"), slog.New(slog.DiscardHandler)
	account := fmt.Sprintf("lab: {username: %s, password: %s, hosts: [127.0.0.1], control: true}", bmcsim.Username, bmcsim.Password)
	fleettest.Must(b.t, os.WriteFile(file, []byte(account), 0o600))
	prober, err := bmc.NewProber(file, log, nil)
	fleettest.Must(b.t, err)
	b.t.Cleanup(prober.Close)
	return &power.Service{Ledger: b.Ledger, Prober: prober, Log: log}
}

func (b *bench) setOn(s *power.Service, req *request) error {
	req.Ref, req.Force = "m", true
	_, err := s.Set(b.t.Context(), fleettest.Tester, req)
	return err
}

func (b *bench) set(req *request) error { return b.setOn(b.Power, req) }

func (b *bench) update(fields string, paths ...string) error {
	_, err := b.Edits.Update(b.t.Context(), fleettest.Tester, &musterv1.UpdateInstanceRequest{
		Ref: "m", Instance: fleettest.Parse(b.t, new(musterv1.Instance), fields), UpdateMask: &fieldmaskpb.FieldMask{Paths: paths},
	})
	return err
}

// check asks a replica that has sent nothing.
func (b *bench) check() *musterv1.CheckPowerResponse {
	answer, err := b.replica().Check(b.t.Context(), fleettest.Tester, &musterv1.CheckPowerRequest{Ref: "m", Wait: true})
	fleettest.Must(b.t, err)
	return answer
}

func (b *bench) got(want ...string) {
	b.t.Helper()
	if !slices.Equal(b.Commands(), want) {
		b.t.Errorf("the machine got %v, want %v", b.Commands(), want)
	}
}

func (b *bench) commandIs(state musterv1.PowerCommand_State, problem string) {
	b.t.Helper()
	if c := b.check().Command; c.GetState() != state || !strings.Contains(c.GetProblem(), problem) {
		b.t.Errorf("the command is %v, want %v with %q", c, state, problem)
	}
}

// duringOff calls do when the BMC has the command to cut the power, and before the machine obeys.
func (b *bench) duringOff(do func()) {
	b.Observe(func(got string) {
		if got == bmcsim.Off {
			do()
		}
	})
}

func TestACycleEndsWithTheMachineOnWhateverHappensMeanwhile(t *testing.T) {
	for name, meanwhile := range map[string]func(*bench) error{
		"a label is set":     func(b *bench) error { return b.update("{'labels':{'a':'b'}}", "labels") },
		"it is renamed":      func(b *bench) error { return b.update("{'name':'other'}", "name") },
		"its BMC is cleared": func(b *bench) error { return b.update("{}", "bmc") },
		"the store is lost":  func(b *bench) error { return b.Store.Close() },
		"the BMC fails once": func(b *bench) error { b.bmc.SetOnce("POST "+bmcsim.ResetPath, bmcsim.Status+"500"); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			var err error
			b.duringOff(func() { err = meanwhile(b) })
			fleettest.Must(t, b.set(&request{Action: cycle, Etag: b.OK(b.Get("m")).Etag}))
			b.got(bmcsim.Off, bmcsim.On)
			fleettest.Must(t, err)
		})
	}
}

func TestACycleThatLeavesTheMachineOffHasFailed(t *testing.T) {
	b := newBench(t)
	b.duringOff(func() { b.bmc.Set("POST "+bmcsim.ResetPath, bmcsim.Status+`500 {"error": {"message": "No supply."}}`) })
	passLimit := make(chan context.CancelFunc, 1)
	b.Power.SetWithOnLimit(func(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
		if limit != time.Minute {
			t.Errorf("it tries for %v, want a minute", limit)
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		passLimit <- cancel
		return ctx, cancel
	})
	fleettest.Refused(t, b.set(&request{Action: cycle, Timeout: durationpb.New(0)}), refusal.Unfinished, "goes on")
	var pass context.CancelFunc
	select {
	case pass = <-passLimit:
	case <-time.After(time.Minute):
		t.Fatal("it has not begun to switch the machine on")
	}

	// It goes on trying, since a BMC may fail for a while. Each try is a reading and a command.
	threeTries := b.bmc.Requests.Load() + 3*2
	for deadline := time.Now().Add(time.Minute); b.bmc.Requests.Load() < threeTries; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it has not tried three times")
		}
	}
	b.commandIs(musterv1.PowerCommand_RUNNING, "")
	pass()
	b.Power.AwaitCycles(t.Context())
	b.commandIs(musterv1.PowerCommand_FAILED, "m is off, and could not be switched on")
	b.commandIs(musterv1.PowerCommand_FAILED, "No supply.")
}

func TestAMachineThatAStoppedDaemonLeftOffCanBeSwitchedOn(t *testing.T) {
	b := newBench(t)
	_, err := changelog.Apply(t.Context(), b.Ledger, fleettest.Tester, false, func(tx *changelog.Tx) (any, error) {
		return power.Claim(tx, b.id, cycle, time.Now().Add(-20*time.Second), time.Hour), nil
	})
	fleettest.Must(t, err)
	fleettest.Refused(t, b.set(&request{Action: on}), refusal.WrongState, "still under way") // it has yet to go off
	b.SetPower(false)
	fleettest.Refused(t, b.set(&request{Action: cycle}), refusal.WrongState, "still under way")
	fleettest.Must(t, b.set(&request{Action: on}))
	b.got(bmcsim.On)
}

func TestACycleGoesOnAfterItsTimeout(t *testing.T) {
	b := newBench(t)
	answered := make(chan struct{})
	b.duringOff(func() { <-answered })
	err := b.set(&request{Action: cycle, Timeout: durationpb.New(0)})
	b.commandIs(musterv1.PowerCommand_RUNNING, "")
	close(answered)
	fleettest.Refused(t, err, refusal.Unfinished, "goes on")
	b.Power.AwaitCycles(t.Context())
	b.got(bmcsim.Off, bmcsim.On)
	b.commandIs(musterv1.PowerCommand_DONE, "")
}

func TestASlowShutdownIsWaitingAndThenDone(t *testing.T) {
	b := newBench(t)
	b.Ignore(bmcsim.Shutdown)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second) // less than the daemon's own limit
	defer cancel()
	_, err := b.Power.Set(ctx, fleettest.Tester, &request{Ref: "m", Action: shutdown, Force: true, Timeout: durationpb.New(0)})
	fleettest.Refused(t, err, refusal.Unfinished, "not yet reported that it is off")
	fleettest.Must(t, ctx.Err())
	b.commandIs(musterv1.PowerCommand_WAITING, "")
	b.SetPower(false)
	b.commandIs(musterv1.PowerCommand_DONE, "")
	b.SetPower(true)
	b.commandIs(musterv1.PowerCommand_DONE, "")
}

func TestAShutdownThatIsIgnoredCanBeFollowedByACut(t *testing.T) {
	b := newBench(t)
	b.bmc.SetQuirks(bmcsim.Quirks{ResetTypes: []string{bmcsim.Off, bmcsim.Button}})
	b.Ignore(bmcsim.Button)
	fleettest.Refused(t, b.set(&request{Action: shutdown, Timeout: durationpb.New(500 * time.Millisecond)}), refusal.Unfinished, "")
	fleettest.Must(t, b.set(&request{Action: off}))
	b.got(bmcsim.Button, bmcsim.Off)
}

func TestAMachineHasOneCommandInFlight(t *testing.T) {
	b := newBench(t)
	other := b.replica()
	var second error
	b.duringOff(func() { second = b.setOn(other, &request{Action: on}) })
	results := make(chan error)
	for _, s := range []*power.Service{b.Power, other} {
		go func() { results <- b.setOn(s, &request{Action: cycle}) }()
	}
	fleettest.Refused(t, errors.Join(<-results, <-results), refusal.WrongState, "asked to power-cycle it")
	b.got(bmcsim.Off, bmcsim.On)
	fleettest.Refused(t, second, refusal.WrongState, "still under way")
}

func TestTheClaimOfADaemonThatHasStoppedEnds(t *testing.T) {
	b := newBench(t)
	_, err := changelog.Apply(t.Context(), b.Ledger, fleettest.Tester, false, func(tx *changelog.Tx) (any, error) {
		return power.Claim(tx, b.id, cycle, time.Now().Add(-2*time.Minute), time.Minute), nil
	})
	fleettest.Must(t, err)
	b.commandIs(musterv1.PowerCommand_FAILED, "has stopped")
	fleettest.Must(t, b.set(&request{Action: off}))
}

func TestACycleBootsFromTheNetwork(t *testing.T) {
	for name, prepare := range map[string]func(*bench){
		"if iLO takes the setting only while off": func(b *bench) { b.bmc.SetQuirks(bmcsim.Quirks{InPOST: true, RefusesMode: true}) },
		"if the BMC drops it with the power":      func(b *bench) { b.duringOff(func() { b.SetOverride(bmcsim.NoOverride) }) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.PutProfile("default", installer)
			prepare(b)
			fleettest.Must(t, b.set(&request{Action: cycle, NetworkBoot: true}))
			if want := (bmcsim.Override{Target: "Pxe", Enabled: "Once", Mode: "UEFI"}); b.LastBoot() != want {
				t.Errorf("it started with %v", b.LastBoot())
			}
		})
	}
}

func TestPowerIsNotCutForANetworkBootThatIsNotSet(t *testing.T) {
	b := newBench(t)
	b.PutProfile("default", installer)
	b.bmc.SetQuirks(bmcsim.Quirks{Enabled: "Disabled"})
	fleettest.Refused(t, b.set(&request{Action: cycle, NetworkBoot: true}), refusal.WrongState, "Disabled")
	if slices.Contains(b.Commands(), bmcsim.Off) {
		t.Errorf("the machine got %v", b.Commands())
	}
}

func TestADryRunKnowsThatABMCCannotShutDown(t *testing.T) {
	b := newBench(t)
	b.bmc.SetQuirks(bmcsim.Quirks{ActionInfo: true, ResetTypes: []string{"On", "ForceOff", "Off"}})
	fleettest.Refused(t, b.set(&request{Action: shutdown, ValidateOnly: true}), refusal.WrongState, `only "On, ForceOff, Off"`)
}

func TestTheBMCsUUIDIsShownWhateverTheRecordHas(t *testing.T) {
	b := newBench(t)
	for _, recorded := range []string{uuid, "", "00112233-4455-6677-8899-aabbccddeeff"} {
		fleettest.Must(t, b.update("{'hardware':{'systemUuid':'"+recorded+"'}}", "hardware.systemUuid"))
		if answer := b.check(); answer.BmcUuid != uuid {
			t.Errorf("with %q in the record, the answer is %v", recorded, answer)
		}
	}
}

func TestASupermicroOverIPMIIsNotCalledTheWrongBMC(t *testing.T) {
	b := newBench(t)
	b.Machine = bmcsim.NewMachine(bmcsim.SupermicroGUID, true)
	fleettest.Must(t, b.update("{'bmc':{'url':'ipmi://"+bmcsim.NewIPMIFor(t, b.Machine).Address+"'}}", "bmc.url"))
	if answer := b.check(); !strings.Contains(answer.Problem, "use redfish://") || answer.BmcUuid != "" {
		t.Errorf("the answer is %v", answer)
	}
	fleettest.Refused(t, b.set(&request{Action: off}), refusal.WrongState, "use redfish://")
	b.got()
}
