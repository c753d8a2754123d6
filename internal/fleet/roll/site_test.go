package roll_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/bmc"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/fleet/roll"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/fleettest"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A site is the cluster prod, with simulated machines and a simulated shim.
type site struct {
	*fleettest.Fleet
	t        *testing.T
	rolls    roll.Service
	machines map[string]*machine
	mayDrain bool
	// ran has the machines for which a command has been run, in order. mostOut is the most that were in maintenance together.
	ran     []string
	mostOut int

	mu sync.Mutex // guards the machines' Nodes, which answers to checks read
}

type machine struct {
	*bmcsim.Machine
	bmc *bmcsim.Redfish
	id  string

	isControlPlane, isDead, isCordonedByHand bool
	// isBooting keeps its Node at the last boot id.
	isBooting bool
	// bootsFromDisk ignores a network boot.
	bootsFromDisk bool
	// pods is what keeps a drain from ending, if anything does. hiddenPods is seen only by a check.
	pods, hiddenPods *musterv1.DrainStatus
	// failure is the result of the roll's command.
	failure string
	// starts counts the On commands that it has answered with a boot.
	boots, starts int
}

// newSite takes a name for each machine, optionally followed by a space and more fields. One named cp… is of the control plane.
func newSite(t *testing.T, machines ...string) *site {
	t.Parallel()
	s := &site{Fleet: fleettest.Open(t), t: t, machines: map[string]*machine{}, mayDrain: true}
	file := filepath.Join(t.TempDir(), "bmc.yaml")
	account := fmt.Sprintf("lab: {username: %s, password: %s, hosts: [127.0.0.1], control: true}", bmcsim.Username, bmcsim.Password)
	fleettest.Must(t, os.WriteFile(file, []byte(account), 0o600))
	prober, err := bmc.NewProber(file, slog.New(slog.DiscardHandler), nil)
	fleettest.Must(t, err)
	t.Cleanup(prober.Close)
	s.Power.Prober = prober
	s.rolls = roll.Service{Ledger: s.Ledger, Now: s.Now, Edits: s.Edits, Power: s.Power}

	for i, text := range machines {
		name, fields, _ := strings.Cut(text, " ")
		m := &machine{Machine: bmcsim.NewMachine(fmt.Sprintf("4c4c4544-0037-3010-8058-b4c04f5644%02d", i), true)}
		m.bmc, m.isControlPlane = bmcsim.NewRedfish(t, nil), strings.HasPrefix(name, "cp")
		m.bmc.Attach(m.Machine)
		m.id = s.Seed(fmt.Sprintf("{%s'name':'%s','cluster':'prod','hardware':{'systemUuid':'%s'},"+
			"'bmc':{'url':'redfish+http://%s','credentials':'lab'}}", fields, name, m.UUID, m.bmc.Address())).Id
		s.machines[name] = m
	}
	s.report()
	s.AnswerChecks(t, "prod", func(n *musterv1.Node) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if pods := s.machines[n.Name].hiddenPods; pods != nil {
			n.Drain = proto.CloneOf(pods)
		}
	})
	return s
}

// report lets each machine boot that has been switched on, and does what a shim would.
func (s *site) report() {
	s.mu.Lock()
	defer s.mu.Unlock()
	req, out := &musterv1.ReportNodesRequest{Cluster: "prod", MayDrain: s.mayDrain}, 0
	reported := nodes.NewView(s.Ledger.Latest(), fleettest.Tester, s.Now())
	for name, m := range s.machines {
		isOn := m.IsOn() // read first, so that a machine that is just starting is not Ready with its old boot id
		s.bootIfStarted(name, m)
		maintenance, old := s.OK(s.Get(name)).Maintenance, reported.Find("prod", name)
		n := &musterv1.Node{
			Name: name, InstanceId: m.id, Outcome: musterv1.InstanceNode_MANAGED, ControlPlane: &m.isControlPlane,
			Ready: isOn && !m.isDead, BootId: new(fmt.Sprint(name, "-", m.boots)),
			Cordoned: maintenance != nil || m.isCordonedByHand, CordonedByShim: new(maintenance != nil && !m.isCordonedByHand),
		}
		if maintenance != nil {
			out++
			n.Drain = &musterv1.DrainStatus{Drained: true}
			if m.pods != nil && (!m.pods.NeedsPermission || !maintenance.Drain.GetDeleteEmptydirData()) {
				n.Drain = proto.CloneOf(m.pods)
			}
			n.Drain.Check = old.GetDrain().GetCheck()
		}
		req.Nodes = append(req.Nodes, n)
	}
	s.mostOut = max(s.mostOut, out)
	service := nodes.NewService(s.Ledger, s.Now) // a new one, since one limits how often a cluster reports
	service.Follow = s.Installs.FollowNodes
	_, err := service.Report(s.t.Context(), fleettest.Tester, req)
	fleettest.Must(s.t, err)
}

func (s *site) bootIfStarted(name string, m *machine) {
	starts := len(slices.DeleteFunc(m.Commands(), func(command string) bool { return command != bmcsim.On }))
	if starts == m.starts || m.isDead || m.isBooting {
		return
	}
	m.starts = starts
	m.boots++
	if m.LastBoot().Target == bmcsim.NetworkBoot && !m.bootsFromDisk {
		answer, err := s.Installs.Boot(s.t.Context(), install.Request{Machine: name, File: "ipxe", Token: new(musterv1.Token)})
		fleettest.Must(s.t, err)
		if answer.Verdict != install.Served {
			s.t.Errorf("%s got no installer: %+v", name, answer)
		}
	}
}

// change changes a machine, and reports that.
func (s *site) change(name string, do func(*machine)) {
	s.mu.Lock()
	do(s.machines[name])
	s.mu.Unlock()
	s.report()
}

// pass moves the clock on, in steps that a running client and shim would make.
func (s *site) pass(d time.Duration, c *client) {
	for range d / time.Minute {
		s.Later += time.Minute
		s.report()
		c.advance()
	}
}

func (s *site) inMaintenance() string {
	var names []string
	for _, in := range s.All() {
		if in.Maintenance != nil {
			names = append(names, in.Name)
		}
	}
	return strings.Join(names, " ")
}

func (s *site) got(name string, want ...string) {
	s.t.Helper()
	if got := s.machines[name].Commands(); !slices.Equal(got, want) {
		s.t.Errorf("%s got %v, want %v", name, got, want)
	}
}

// A client does what muster roll does.
type client struct {
	*site
	req    *musterv1.AdvanceRollRequest
	latest *musterv1.Roll
	hasRun map[string]bool
	// isSlow keeps the command from ending.
	isSlow bool
}

func (s *site) request(fields string) *musterv1.StartRollRequest {
	return fleettest.Parse(s.t, new(musterv1.StartRollRequest), "{'roll':{"+fields+"}}")
}

func (s *site) tryStart(fields string) (*musterv1.Roll, error) {
	return s.rolls.Start(s.t.Context(), fleettest.Tester, s.request(fields))
}

func (s *site) start(fields string) *client {
	s.t.Helper()
	started, err := s.tryStart(fields)
	fleettest.Must(s.t, err)
	req := &musterv1.AdvanceRollRequest{Ref: started.Name, Runner: started.Runner}
	return &client{site: s, req: req, latest: started, hasRun: map[string]bool{}}
}

func (c *client) advance() {
	c.t.Helper()
	var err error
	c.latest, err = c.rolls.Advance(c.t.Context(), fleettest.Tester, c.req)
	fleettest.Must(c.t, err)
	c.req.Results = nil
	for _, shown := range c.latest.Machines {
		if shown.RunNow == nil || c.hasRun[shown.Name] {
			continue
		}
		c.hasRun[shown.Name], c.ran = true, append(c.ran, shown.Name)
		if m := c.machines[shown.Name]; !c.isSlow {
			m.boots++
			c.req.Results = append(c.req.Results, &musterv1.AdvanceRollRequest_Result{Id: shown.Id, Failure: m.failure})
		}
	}
}

// states returns a text such as "a=DONE b=WAITING".
func (c *client) states() string {
	whole, err := c.rolls.Get(c.t.Context(), fleettest.Tester, &musterv1.GetRollRequest{Ref: c.req.Ref})
	fleettest.Must(c.t, err)
	var states []string
	for _, m := range whole.Machines {
		states = append(states, m.Name+"="+m.State.String())
	}
	return strings.Join(states, " ")
}

func (c *client) until(isReached func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !isReached(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("the roll stays at %s: %v", c.states(), c.latest)
		}
		c.report()
		c.advance()
	}
}

func (c *client) reaches(states string) {
	c.t.Helper()
	c.until(func() bool { return c.states() == states })
}

func (c *client) waitsFor(words string) {
	c.t.Helper()
	c.until(func() bool { return strings.Contains(c.latest.Waiting, words) })
}

func (c *client) endsAs(state musterv1.Roll_State, states, why string) {
	c.t.Helper()
	c.until(func() bool { return c.latest.State != musterv1.Roll_RUNNING })
	if c.latest.State != state || c.states() != states || !strings.Contains(c.latest.Waiting, why) {
		c.t.Fatalf("the roll is %v at %s (%s); want %v at %s (%s)", c.latest.State, c.states(), c.latest.Waiting, state, states, why)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
