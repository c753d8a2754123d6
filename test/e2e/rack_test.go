package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials/insecure"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/scaling"
)

// This file has the helpers of the tests that switch power.

const (
	drainTaint    = "ToBeDeletedByClusterAutoscaler"
	pinAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

// controlCredentials writes a credentials file, and returns the daemon's flag for it.
func (w *world) controlCredentials() string {
	account := fmt.Sprintf("username: %s, password: %s, hosts: [127.0.0.1], insecureSkipVerify: true", bmcsim.Username, bmcsim.Password)
	w.writeFile("bmc.yaml", fmt.Sprintf("lab: {%s, control: true}\nreader: {%[1]s}", account))
	return "--bmc-credentials=bmc.yaml"
}

func (w *world) allowControl() {
	w.Helper()
	w.daemon.Args = []string{w.controlCredentials()}
	w.restartOn(w.daemon.DataDir)
}

// A host is a simulated machine of the cluster "prod". Its record's id is its name.
type host struct {
	*scaling.Kubelet
	// redfish is nil for a host with IPMI.
	redfish *bmcsim.Redfish
	// released has the UIDs of the Nodes that the test has drained and given up.
	released sync.Map
}

func (h *host) providerID() string { return "muster://" + h.Name }

var hostCount atomic.Int32

// newHost registers a machine that is off. If the world has a cluster, the machine joins it whenever it is on.
func (w *world) newHost(name, protocol string, flags ...string) *host {
	w.Helper()
	number := hostCount.Add(1)
	machine := bmcsim.NewMachine(fmt.Sprintf("4c4c4544-0037-3010-8058-b4c04f56%04d", number), false)
	h := &host{Kubelet: &scaling.Kubelet{Machine: machine, Name: name}}
	var url string
	if protocol == "ipmi" {
		url = "ipmi://" + bmcsim.NewIPMIFor(w.TB, machine).Address
	} else {
		h.redfish = bmcsim.NewRedfish(w, new(tls.Config))
		h.redfish.Attach(machine)
		url = "redfish://" + h.redfish.Address()
	}
	w.run(append([]string{"add", name, "--id", name, "--cluster", "prod", "--ip", fmt.Sprintf("10.0.%d.%d", number/200, number%200+1),
		"--uuid", machine.UUID, "--bmc", url, "--bmc-credentials", "lab"}, flags...)...)
	if w.cluster != nil {
		var running sync.WaitGroup
		running.Go(func() { h.Run(w.Context(), w.cluster) })
		w.Cleanup(running.Wait)
	}
	return h
}

// forbidEarlyOff fails the test if an off command reaches a host whose Node was not drained and released.
func (w *world) forbidEarlyOff(h *host) {
	h.Observe(func(command string) {
		if command == bmcsim.On {
			return
		}
		node, err := w.cluster.CoreV1().Nodes().Get(context.Background(), h.Name, metav1.GetOptions{})
		if err != nil {
			w.Errorf("%s got %s: %v", h.Name, command, err)
			return
		}
		if _, released := h.released.Load(node.UID); !released || !rig.HasTaint(node, drainTaint) {
			w.Errorf("%s got %s, with released=%t and the taints %v", h.Name, command, released, node.Spec.Taints)
		}
	})
}

// newPool makes a pool without pauses, and a member for each protocol. They are named POOL-1, POOL-2 and so on.
func (w *world) newPool(name string, protocols ...string) (hosts []*host) {
	w.Helper()
	w.run("pool", "set", name, "--cluster", "prod", "--allocatable", "cpu=4,memory=16Gi", "--start-interval", "0s", "--min-off-time", "0s")
	for i, protocol := range protocols {
		h := w.newHost(fmt.Sprintf("%s-%d", name, i+1), protocol, "--pool", name)
		w.forbidEarlyOff(h)
		hosts = append(hosts, h)
	}
	return hosts
}

// awaitMember waits for a member's state, and for words in its problem.
func (w *world) awaitMember(h *host, state, problem string) {
	w.Helper()
	pattern := regexp.MustCompile(`"poolStatus":\s*{\s*"state":\s*"` + state + `"[^}]*` + regexp.QuoteMeta(problem))
	w.await(func() error {
		record := w.rest("GET", "/v1/instances/"+h.Name, "")
		return unless(pattern.MatchString(record), "%s never was %s with %q: %s", h.Name, state, problem, record)
	})
}

func (w *world) got(h *host, commands ...string) {
	w.Helper()
	if !slices.Equal(h.Commands(), commands) {
		w.Errorf("%s got %v, want %v", h.Name, h.Commands(), commands)
	}
}

// An autoscaler replays cluster-autoscaler's calls to one shim.
type autoscaler struct {
	*scaling.Client
	shim           *shim
	config, socket string
}

// startScalingShim starts a shim that serves the autoscaler on a socket.
func (w *world) startScalingShim(args ...string) *autoscaler {
	w.Helper()
	config, err := w.daemon.CloudConfig(w.Context(), "prod", "--scale")
	must(w, err)
	return w.startScalingShimWith(config, args...)
}

func (w *world) startScalingShimWith(config string, args ...string) *autoscaler {
	w.Helper()
	dir, err := os.MkdirTemp("", "socket") // a socket's path must be short
	must(w, err)
	w.Cleanup(func() { os.RemoveAll(dir) })
	a := &autoscaler{socket: "unix:" + filepath.Join(dir, "s")}
	a.config = config + "autoscaler: {listen: '" + a.socket + "'}\n"
	a.shim = w.startShimWith(a.config, args...)
	a.Client, err = scaling.Dial(a.socket, insecure.NewCredentials())
	must(w, err)
	w.Cleanup(func() { a.Close() })
	must(w, a.shim.Await(w.Context(), func() error {
		_, err := a.Groups(w.Context()) // the autoscaler asks this before its first Refresh
		return err
	}))
	return a
}

// groupText is such as "0-3, 2: a-1 running, a-2 creating".
func groupText(g scaling.Group) string {
	var instances []string
	for id, state := range g.Instances {
		instances = append(instances, strings.TrimPrefix(id, "muster://")+" "+state)
	}
	slices.Sort(instances)
	return strings.TrimSpace(fmt.Sprintf("%d-%d, %d: %s", g.Min, g.Max, g.Target, strings.Join(instances, ", ")))
}

// checkGroup matches a group's text, without a Refresh.
func (w *world) checkGroup(a *autoscaler, name, pattern string) error {
	groups, err := a.Groups(w.Context())
	if err != nil {
		return err
	}
	got := groupText(groups[name])
	return unless(regexp.MustCompile("^"+pattern+"$").MatchString(got), "the group %s is %q, want %q", name, got, pattern)
}

// awaitGroup runs the autoscaler's loop until a group's text matches.
func (w *world) awaitGroup(a *autoscaler, name, pattern string) {
	w.Helper()
	w.await(func() error {
		if err := a.Refresh(w.Context()); err != nil {
			return err
		}
		return w.checkGroup(a, name, pattern)
	})
}

// bringUp scales a pool from zero to all of its members.
func (w *world) bringUp(a *autoscaler, name string, size int) {
	w.Helper()
	w.awaitGroup(a, name, fmt.Sprintf("0-%d, 0:", size))
	must(w, a.Increase(w.Context(), name, size))
	w.awaitGroup(a, name, fmt.Sprintf(`0-%d, %[1]d:( \S+ running,?){%[1]d}`, size))
}

func (w *world) groupOf(a *autoscaler, node *v1.Node) string {
	w.Helper()
	group, err := a.GroupOf(w.Context(), node)
	must(w, err)
	return group
}

func drained(n *v1.Node) {
	undrained(n)
	n.Spec.Taints = append(n.Spec.Taints, v1.Taint{Key: drainTaint, Value: fmt.Sprint(time.Now().UnixNano()), Effect: v1.TaintEffectNoSchedule})
}

func undrained(n *v1.Node) {
	n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t v1.Taint) bool { return t.Key == drainTaint })
}

// giveUp drains hosts' Nodes, and releases them in one call.
func (w *world) giveUp(a *autoscaler, group string, hosts ...*host) error {
	w.Helper()
	var nodes []*v1.Node
	for _, h := range hosts {
		w.awaitInitialised(h.Name)
		w.edit(h.Name, drained)
		node := w.node(h.Name)
		h.released.Store(node.UID, true)
		nodes = append(nodes, node)
	}
	return a.Delete(w.Context(), group, nodes...)
}
