package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/scaling"
)

var (
	simulationSeed  = flag.Uint64("pool-seed", 1, "the seed of the simulation of machine pools")
	simulationSteps = flag.Int("pool-steps", 120, "its number of steps")
)

// A simulation has two daemons on etcd, a shim, and pools that it scales while it breaks things.
// The seed decides what it does. How that interleaves with the programs differs from run to run.
type simulation struct {
	*world
	random   *rand.Rand
	replicas []*rig.Daemon
	etcd     string
	ca       *autoscaler
	hosts    []*host
	// restores counts the restores, each of which needs an empty prefix.
	restores int
}

func TestNoOffCommandReachesAMachineThatWasNotReleased(t *testing.T) {
	s := &simulation{world: withCluster(t, currentRelease), random: rand.New(rand.NewPCG(*simulationSeed, 0))}
	s.start()
	faults := []func(){s.restartShim, s.failOver, s.restartDaemons, s.backUp, s.restore, s.swapAddresses, s.breakBMC, s.abandon, s.callOffDrain}
	var due []func()
	for step := range *simulationSteps {
		for range 3 {
			s.scale()
		}
		if step%4 == 3 {
			if len(due) == 0 { // each fault has its turn, in a new order every time
				due = slices.Clone(faults)
				s.random.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
			}
			due[0]()
			due = due[1:]
		}
		if step%12 == 11 {
			s.repair()
		}
		time.Sleep(time.Duration(s.random.IntN(400)) * time.Millisecond) // the pace of the events, and not a wait for a result
	}

	// Once all is mended, the pools must work again. That also shows that the check of the off commands has run.
	offBefore := s.count(bmcsim.Shutdown)
	s.await(func() error {
		s.repair()
		s.scale()
		return unless(s.count(bmcsim.Shutdown) > offBefore, "nothing is switched off any more:\n%s", s.run("pool", "list"))
	})
	t.Logf("seed %d: %d starts, %d shutdowns, %d power cuts, %d restores",
		*simulationSeed, s.count(bmcsim.On), s.count(bmcsim.Shutdown), s.count(bmcsim.Off), s.restores)
}

func (s *simulation) start() {
	s.daemon.Kill()
	etcd, err := s.rig.StartEtcd(s.Context(), 1)
	must(s, err)
	s.etcd = etcd[0].URL
	s.replicas = s.startReplicas(s.daemonArgs(), s.daemonArgs())
	// A pool stops only ten machines in ten minutes, so there are several.
	for i := range 6 {
		name := fmt.Sprint("p", i)
		s.hosts = append(s.hosts, s.newPool(name, "redfish", "redfish")...)
		s.run("pool", "set", name, "--boot-timeout=5s", "--shutdown-timeout=2s", fmt.Sprint("--force-off=", i%2 == 0))
	}
	s.hosts[0].Ignore(bmcsim.Shutdown)
	s.hosts[2].Ignore(bmcsim.Shutdown)
	config, err := s.daemon.CloudConfig(s.Context(), "prod", "--scale", "--advertise", s.replicas[0].GRPCAddr+","+s.replicas[1].GRPCAddr)
	must(s, err)
	s.ca = s.startScalingShimWith(config)
	s.backUp()
}

func (s *simulation) daemonArgs() []string {
	return []string{"--etcd", s.etcd, "--etcd-prefix", fmt.Sprintf("/%d/", s.restores), s.controlCredentials()}
}

func (s *simulation) anyHost() *host { return s.hosts[s.random.IntN(len(s.hosts))] }

func poolOf(h *host) string { return strings.Split(h.Name, "-")[0] }

func (s *simulation) count(command string) (count int) {
	for _, h := range s.hosts {
		for _, got := range h.Commands() {
			if got == command {
				count++
			}
		}
	}
	return count
}

// scale is one loop of the autoscaler, which gives a machine up or asks for one. Like the real one, it lives with errors.
func (s *simulation) scale() {
	h, ctx := s.anyHost(), s.Context()
	if s.ca.Refresh(ctx) != nil {
		return
	}
	node, err := s.cluster.CoreV1().Nodes().Get(ctx, h.Name, metav1.GetOptions{})
	if err != nil {
		_ = s.ca.Increase(ctx, poolOf(h), 1)
		return
	}
	if group, _ := s.ca.GroupOf(ctx, node); group == poolOf(h) && rig.Initialised(node) {
		if s.giveUp(s.ca, group, h) != nil && s.isSurelyServing(h) {
			s.edit(h.Name, undrained)
			h.released.Delete(node.UID)
		}
	}
}

// isSurelyServing rules out a release that has happened although its call failed.
func (s *simulation) isSurelyServing(h *host) bool {
	return strings.Contains(s.rest("GET", "/v1/instances/"+h.Name, ""), `"SERVING"`)
}

// callOffDrain has a drain begin and end without a release, so the machine must stay on whatever is stored of it.
func (s *simulation) callOffDrain() {
	h := s.anyHost()
	if !s.isSurelyServing(h) || !s.exists(h.Name) {
		return
	}
	if _, released := h.released.Load(s.node(h.Name).UID); !released {
		s.edit(h.Name, drained)
		time.Sleep(300 * time.Millisecond) // the length of the drain, and not a wait for a result
		s.edit(h.Name, undrained)
	}
}

func (s *simulation) abandon() {
	for range 3 {
		h := s.anyHost()
		_ = s.ca.Delete(s.Context(), poolOf(h), scaling.StandIn(h.providerID()))
		_ = s.ca.Decrease(s.Context(), poolOf(h), -2)
	}
}

func (s *simulation) restartShim() {
	s.ca.shim.Kill()
	s.ca.shim = s.startShimWith(s.ca.config)
}

func (s *simulation) failOver() {
	victim := s.replicas[s.random.IntN(2)]
	victim.Kill()
	s.daemon = s.replicas[1-slices.Index(s.replicas, victim)]
	s.scale()
	s.scale()
	must(s, victim.Start(s.Context()))
}

func (s *simulation) restartDaemons() {
	for _, d := range s.replicas {
		d.Kill()
	}
	for _, d := range s.replicas {
		d.Args = s.daemonArgs()
		must(s, d.Start(s.Context()))
	}
}

func (s *simulation) backUp() { s.run("backup", "simulation.backup") }

func (s *simulation) restore() {
	s.restores++
	s.run("restore", "simulation.backup", "--etcd", s.etcd, "--etcd-prefix", fmt.Sprintf("/%d/", s.restores))
	s.restartDaemons()
	s.resumeAll()
}

func (s *simulation) resumeAll() {
	pools := map[string]bool{}
	for _, h := range s.hosts {
		pools[poolOf(h)] = true
	}
	s.run(append([]string{"pool", "resume"}, slices.Collect(maps.Keys(pools))...)...)
}

// swapAddresses gives two BMCs each other's address, as a DHCP server might.
func (s *simulation) swapAddresses() {
	for range 2 {
		a, b := s.anyHost(), s.anyHost()
		a.redfish.Attach(b.Machine)
		b.redfish.Attach(a.Machine)
	}
}

func (s *simulation) breakBMC() {
	const command = "POST " + bmcsim.ResetPath
	s.anyHost().redfish.Set(command, bmcsim.Hang)
	s.anyHost().redfish.Set(command, bmcsim.Status+"403")
	s.anyHost().redfish.Set(bmcsim.SystemPath, []string{bmcsim.Hang, bmcsim.Status + "500"}[s.random.IntN(2)])
}

// repair is an operator's round. It mends the BMCs, and returns failed members to their pools.
func (s *simulation) repair() {
	for _, h := range s.hosts {
		h.redfish.Unset("POST " + bmcsim.ResetPath)
		h.redfish.Unset(bmcsim.SystemPath)
		h.redfish.Attach(h.Machine)
		if !strings.Contains(s.rest("GET", "/v1/instances/"+h.Name, ""), `"FAILED"`) {
			continue
		}
		h.SetPower(false)
		_ = s.cluster.CoreV1().Nodes().Delete(s.Context(), h.Name, metav1.DeleteOptions{})
		_, _ = s.muster("", "pool", "clear", h.Name) // a BMC that has failed is left alone for a while
	}
	s.run("confirm", "--cluster", "prod") // a new etag has each BMC checked at once
	s.resumeAll()
}
