package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

var rollSeed = flag.Uint64("roll-seed", 1, "the seed of the simulation of rolls")

// rollTimeout is short, so that a machine that does not come back fails soon. On a slow computer others fail too, and
// are tried again. The promises must hold all the same.
const rollTimeout = 20 * time.Second

// A rollSimulation has two daemons on etcd, a shim, and two rolls that share one cluster.
//
// The seed gives each machine one fault. The machine is held at the fault's point until its roll is working on it and the
// fault has struck. The other machines in progress are wherever they happen to be, which differs from run to run.
type rollSimulation struct {
	*rolledFleet
	random  *rand.Rand
	daemons []*rig.Daemon
	api     *client.Client
	rolls   []*simulatedRoll
	// faults has those that have not struck yet.
	faults map[*rolledMachine]rollFault
	// states has what the rolls last said of their machines, by name.
	states map[string]musterv1.Roll_Machine_State
	// orphans has the machines whose reboot a killed daemon may have claimed, and when that was noticed.
	orphans map[*rolledMachine]time.Time
}

type rollFault struct {
	name   string
	point  turnPoint
	strike func(*rolledMachine)
}

type simulatedRoll struct {
	name          string
	machines      []string
	cli           *rig.Process
	isInterrupted bool
	// wasKilled excuses the exit of cli.
	wasKilled bool
}

func (r *simulatedRoll) hasAdvanced() bool { return strings.Contains(r.cli.Log(), " in progress, ") }

func TestTwoRollsKeepTheirPromisesWhateverIsKilled(t *testing.T) {
	t.Parallel()
	s := &rollSimulation{
		rolledFleet: &rolledFleet{world: withOwnCluster(t, currentRelease), maxOut: 4, replicas: 20, minAvailable: 17},
		random:      rand.New(rand.NewPCG(*rollSeed, 0)),
		faults:      map[*rolledMachine]rollFault{}, orphans: map[*rolledMachine]time.Time{},
	}
	t.Logf("seed %d", *rollSeed)
	s.startDaemons()
	s.rolls = []*simulatedRoll{
		{name: "a", machines: append(numbered("a", 7), "cp01")},
		{name: "b", machines: append(numbered("b", 6), "cp02", "cp03")},
	}
	s.start(slices.Concat(s.rolls[0].machines, s.rolls[1].machines))
	s.dealFaults()
	for _, r := range s.rolls {
		s.runCLI(r)
	}
	s.awaitRolling(s.step)

	for m, fault := range s.faults {
		t.Errorf("%s was never in progress for its fault: %s %s", m.name, fault.name, fault.point)
	}
	// A Node that Ctrl-C has put back may stay cordoned for a moment, while the other roll takes the next.
	s.checkPromises(func(a *absence) bool { return a.wentDown })
}

func (s *rollSimulation) startDaemons() {
	s.daemon.Kill()
	etcd, err := s.rig.StartEtcd(s.Context(), 1, "--unsafe-no-fsync")
	must(s, err)
	args := []string{"--etcd", etcd[0].URL, s.controlCredentials()}
	s.daemons = s.startReplicas(args, args)
	addresses := []string{s.daemons[0].GRPCAddr, s.daemons[1].GRPCAddr}
	s.servers = strings.Join(addresses, ",")
	s.api, err = client.New(client.Config{Servers: addresses, CAFile: s.daemon.CAFile(), TokenFile: s.daemon.TokenFile()})
	must(s, err)
	s.Cleanup(func() { _ = s.api.Close() })
}

func (s *rollSimulation) dealFaults() {
	var all []rollFault
	add := func(name string, strike func(*rolledMachine), points ...turnPoint) {
		for _, point := range points {
			all = append(all, rollFault{name, point, strike})
		}
	}
	add("the CLI is killed", s.killCLI, whilePodEnds, atOffCommand, atOnCommand, whileBooting)
	add("Ctrl-C", s.interruptCLI, whilePodEnds, atOffCommand)
	add("the shim is killed", func(*rolledMachine) { s.shim.Kill() }, whilePodEnds, atOffCommand, whileBooting)
	add("one daemon is killed", func(*rolledMachine) { s.daemons[s.random.IntN(2)].Kill() }, whilePodEnds, atOnCommand)
	add("both daemons are killed", s.killDaemons, whilePodEnds, atOffCommand)
	add("the BMC hangs", func(m *rolledMachine) { m.bmc.SetOnce(bmcsim.SystemPath, bmcsim.Hang) }, whilePodEnds, atOffCommand)
	add("it does not come back", func(m *rolledMachine) { s.locked(func() { m.isBroken = true }) }, whileBooting)
	for i, place := range s.random.Perm(len(all)) {
		m := s.machines[place]
		s.faults[m] = all[i]
		s.locked(func() { m.holdAt = all[i].point })
	}
}

func (s *rollSimulation) rollOf(m *rolledMachine) *simulatedRoll {
	return s.rolls[slices.IndexFunc(s.rolls, func(r *simulatedRoll) bool { return slices.Contains(r.machines, m.name) })]
}

func (s *rollSimulation) runCLI(r *simulatedRoll) {
	r.cli = s.startRoll(append([]string{"--name", r.name, "--timeout", rollTimeout.String()}, r.machines...)...)
	r.isInterrupted, r.wasKilled = false, false
}

func (s *rollSimulation) killCLI(m *rolledMachine) {
	r := s.rollOf(m)
	r.cli.Kill()
	r.wasKilled = true
}

func (s *rollSimulation) interruptCLI(m *rolledMachine) {
	if r := s.rollOf(m); !r.isInterrupted { // a second Ctrl-C would be a kill
		r.cli.Signal(os.Interrupt)
		r.isInterrupted = true
	}
}

func (s *rollSimulation) killDaemons(*rolledMachine) {
	for _, d := range s.daemons {
		d.Kill()
	}
}

// step strikes a fault that is due, and does what the people who run the rolls would. It passes once both are done.
func (s *rollSimulation) step() error {
	exited := slices.DeleteFunc(slices.Clone(s.rolls), func(r *simulatedRoll) bool { return r.cli.Running() })
	if err := s.readStates(); err != nil {
		return err
	}
	s.repairMachines()
	done := 0
	for _, r := range exited {
		if r.cli.Wait() == nil {
			done++
			continue
		}
		s.checkExit(r)
		s.runCLI(r)
	}
	if i := slices.IndexFunc(s.machines, s.isDue); i >= 0 {
		s.strike(s.machines[i])
	}
	return unless(done == len(s.rolls), "the rolls do not end: %v", s.states)
}

func (s *rollSimulation) readStates() error {
	states := map[string]musterv1.Roll_Machine_State{}
	for _, r := range s.rolls {
		roll, err := s.api.GetRoll(s.Context(), &musterv1.GetRollRequest{Ref: r.name})
		if status.Code(err) == codes.NotFound { // its CLI has not got that far
			continue
		}
		if err != nil {
			return fmt.Errorf("read the roll %s: %w", r.name, err)
		}
		for _, m := range roll.Machines {
			states[m.Name] = m.State
		}
	}
	s.states = states
	return nil
}

func (s *rollSimulation) isInProgress(m *rolledMachine) bool {
	state := s.states[m.name]
	return state == musterv1.Roll_Machine_DRAINING || state == musterv1.Roll_Machine_ACTING || state == musterv1.Roll_Machine_RETURNING
}

func (s *rollSimulation) isDue(m *rolledMachine) bool {
	var isHeld bool
	s.locked(func() { isHeld = m.isHeld })
	r := s.rollOf(m)
	return isHeld && s.isInProgress(m) && r.cli.Running() && r.hasAdvanced()
}

// strike lets the machine go on while the programs that it has killed are still away, and then starts those again.
func (s *rollSimulation) strike(m *rolledMachine) {
	fault := s.faults[m]
	delete(s.faults, m)
	inProgress := slices.DeleteFunc(slices.Clone(s.machines), func(m *rolledMachine) bool { return !s.isInProgress(m) })
	s.Logf("%s, %s: %s, with %d in progress", m.name, fault.point, fault.name, len(inProgress))
	fault.strike(m)
	s.locked(m.release)
	time.Sleep(time.Duration(s.random.IntN(600)) * time.Millisecond) // the length of the outage, and not a wait for a result

	if !s.shim.Running() {
		s.runShim()
	}
	dead := slices.DeleteFunc(slices.Clone(s.daemons), func(d *rig.Daemon) bool { return d.Running() })
	for _, d := range dead {
		must(s, d.Start(s.Context()))
	}
	if len(dead) > 0 {
		s.await(s.noteOrphans)
	}
}

func (s *rollSimulation) noteOrphans() error {
	if err := s.readStates(); err != nil {
		return err
	}
	for _, m := range s.machines {
		if state := s.states[m.name]; state != musterv1.Roll_Machine_ACTING && state != musterv1.Roll_Machine_FAILED {
			continue
		}
		answer, err := s.api.CheckPower(s.Context(), &musterv1.CheckPowerRequest{Ref: m.name})
		if err != nil {
			return err
		}
		if answer.Command.GetState() == musterv1.PowerCommand_RUNNING {
			s.orphans[m] = time.Now()
		}
	}
	return nil
}

// checkExit is for a CLI that has ended before its roll was done.
func (s *rollSimulation) checkExit(r *simulatedRoll) {
	if r.wasKilled || !r.hasAdvanced() { // a start fails while the daemons are away
		return
	}
	s.Logf("%s", strings.TrimSpace(r.cli.Tail(4)))
	if !strings.Contains(r.cli.Log(), "the roll "+r.name+" has stopped") {
		s.Errorf("the CLI has given up:\n%s", r.cli.Tail(10))
	}
	for _, name := range r.machines {
		if !s.machineNamed(name).IsOn() && s.states[name] != musterv1.Roll_Machine_FAILED {
			s.Errorf("the CLI has ended, and left %s off without a word:\n%s", name, r.cli.Tail(10))
		}
	}
}

// repairMachines is a person's round. It never switches a machine on.
func (s *rollSimulation) repairMachines() {
	for _, m := range s.machines {
		if s.states[m.name] == musterv1.Roll_Machine_FAILED {
			s.locked(func() { m.isBroken = false })
		}
	}
	// A daemon may die between claiming a reboot and sending it. Its claim then lasts for minutes, which is too long for
	// this test. So the person shuts that machine down, which counts as its one off command.
	for m, since := range s.orphans {
		var isUntouched bool
		s.locked(func() { isUntouched = m.offCommands == 0 })
		if isUntouched && time.Since(since) > rollTimeout {
			s.Logf("%s is shut down by hand", m.name)
			delete(s.orphans, m)
			s.background(func(context.Context) {
				s.receive(m, bmcsim.Shutdown)
				m.SetPower(false)
			})
		}
	}
}
