package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
	"github.com/muster-ccm/muster/internal/testing/scaling"
	"github.com/muster-ccm/muster/internal/text/bootid"
)

func isKept(n *v1.Node) bool { return n.Annotations[nodekeys.ScaleDownAnnotation] != "" }

func pinned(n *v1.Node) { n.Annotations[pinAnnotation] = "true" }

// Each of these is a habit of cluster-autoscaler that could harm a Node or stall a pool.
func TestTheAutoscalersTraps(t *testing.T) {
	w := withCluster(t, currentRelease)
	w.allowControl()
	a, ctx := w.startScalingShim(), t.Context()

	w.subtest("it takes back a whole scale-up, machines that came up included", func(w *world) {
		hosts := w.newPool("sizes", "redfish", "redfish")
		w.run("pool", "set", "sizes", "--start-interval", "1h")
		w.awaitGroup(a, "sizes", "0-2, 0:")
		must(w, a.Increase(ctx, "sizes", 2))
		w.awaitGroup(a, "sizes", `0-2, 2: .*running.*`)
		must(w, a.Decrease(ctx, "sizes", -2))
		must(w, w.checkGroup(a, "sizes", `0-2, 1: \S+ running`))
		if commands := append(hosts[0].Commands(), hosts[1].Commands()...); len(commands) != 1 {
			w.Errorf("the machines got %v", commands)
		}
	})

	w.subtest("it must hear of a failed boot only when no spare is left", func(w *world) {
		hosts := w.newPool("boots", "redfish", "redfish")
		w.run("pool", "set", "boots", "--boot-timeout", "1s")
		for _, h := range hosts {
			h.CannotJoin.Store(true)
		}
		w.awaitGroup(a, "boots", "0-2, 0:")
		must(w, a.Increase(ctx, "boots", 1))
		w.awaitGroup(a, "boots", `0-1, 1: \S+ failed: .*no Ready Node.*`)
		must(w, a.Delete(ctx, "boots", scaling.StandIn(hosts[0].providerID()), scaling.StandIn(hosts[1].providerID())))
		must(w, w.checkGroup(a, "boots", "0-0, 0:"))
		for _, h := range hosts {
			w.got(h, bmcsim.On)
		}
	})

	w.subtest("it never drains the machine behind a stand-in", func(w *world) {
		h := w.newPool("stand-in", "redfish")[0]
		w.bringUp(a, "stand-in", 1)
		w.edit(h.Name, drained) // a drain has only begun
		must(w, a.Delete(ctx, "stand-in", scaling.StandIn(h.providerID())))
		must(w, w.checkGroup(a, "stand-in", "0-1, 1: stand-in-1 running"))
	})

	w.subtest("when it restarts, it untaints every Node that has a group", func(w *world) {
		h := w.newPool("restart", "redfish")[0]
		h.Ignore(bmcsim.Shutdown)
		w.bringUp(a, "restart", 1)
		w.edit(h.Name, drained)
		must(w, a.Refresh(ctx))
		before := w.groupOf(a, w.node(h.Name))
		must(w, w.giveUp(a, "restart", h))
		if after := w.groupOf(a, w.node(h.Name)); before != "restart" || after != "" {
			w.Errorf("its group was %q while it was drained, and %q after its release", before, after)
		}
		w.await(func() error { return unless(len(h.Commands()) == 2, "it was never shut down") })
	})

	w.subtest("it goes by a stale list", func(w *world) {
		h := w.newPool("stale", "redfish")[0]
		w.run("pool", "set", "stale", "--min-off-time", "1h")
		w.bringUp(a, "stale", 1)
		node := w.awaitInitialised(h.Name)
		must(w, w.giveUp(a, "stale", h))
		must(w, a.Delete(ctx, "stale", node))
		w.awaitMember(h, "SPARE", "minOffTime")
		must(w, a.Delete(ctx, "stale", node, scaling.StandIn(h.providerID()), scaling.StandIn("muster://gone")))
		w.awaitGroup(a, "stale", "0-0, 0:")
		w.awaitMember(h, "SPARE", "minOffTime")
		w.got(h, bmcsim.On, bmcsim.Shutdown)
	})

	w.subtest("it answers a refusal by draining again, so it must be told beforehand", func(w *world) {
		hosts := w.newPool("keep", "redfish", "redfish")
		w.bringUp(a, "keep", 2)
		for _, commands := range [][2]string{
			{"maintenance start --pool keep", "maintenance end --pool keep"},
			{"pool pause keep", "pool resume keep"},
			{"set --where pool=keep --bmc-credentials reader", "set keep-1 keep-2 --pool="},
		} {
			w.edit("keep-2", func(n *v1.Node) { delete(n.Annotations, pinAnnotation) })
			w.run(strings.Fields(commands[0])...)
			w.awaitGroup(a, "keep:kept", "2-2, 2: keep-1 running, keep-2 running")
			must(w, w.checkGroup(a, "keep", "0-0, 0:"))
			w.awaitNode("keep-2", "said why it is kept", isKept)
			w.edit("keep-2", pinned)

			w.run(strings.Fields(commands[1])...)
			w.awaitGroup(a, "keep:kept", "0-0, 0:")
			w.awaitNode("keep-2", "followed "+commands[1], func(n *v1.Node) bool { return !isKept(n) })
			if w.node("keep-2").Annotations[pinAnnotation] != "true" {
				w.Errorf("%s removed a person's pin", commands[1])
			}
		}
		w.got(hosts[0], bmcsim.On)
	})

	w.subtest("it removes Nodes that are not Ready, and the one on which muster runs", func(w *world) {
		hosts := w.newPool("unsafe", "redfish", "redfish", "redfish")
		unreachable, own := hosts[0], hosts[1]
		w.run("pool", "set", "unsafe", "--min-size", "2")
		w.awaitGroup(a, "unsafe", "2-3, 0:")
		must(w, a.Increase(ctx, "unsafe", 3))
		w.awaitGroup(a, "unsafe", `2-3, 3:( \S+ running,?){3}`)
		w.edit(unreachable.Name, notReady)
		w.awaitGroup(a, "unsafe", "1-2, 2: unsafe-2 running, unsafe-3 running")
		if group := w.groupOf(a, w.node(unreachable.Name)); group != "unsafe:kept" {
			w.Errorf("the Node that is not Ready is in the group %q", group)
		}
		if err := w.giveUp(a, "unsafe", unreachable); err == nil || !strings.Contains(err.Error(), "not Ready") {
			w.Errorf("giving it up anyway: %v", err)
		}
		w.got(unreachable, bmcsim.On)

		if bootid.Read() == "" {
			w.Skip("this system has no boot id")
		}
		w.edit(own.Name, func(n *v1.Node) { n.Status.NodeInfo.BootID = bootid.Read() })
		w.awaitGroup(a, "unsafe:kept", "2-2, 2: unsafe-1 running, unsafe-2 running")
		if err := w.giveUp(a, "unsafe", own); err == nil || !strings.Contains(err.Error(), "daemon runs on it") {
			w.Errorf("giving up muster's own Node: %v", err)
		}
		w.got(own, bmcsim.On)
	})

	w.subtest("it needs a whole template to scale from zero, and crashes on an empty one", func(w *world) {
		w.run("pool", "set", "zero", "--cluster", "prod", "--node-label", "nvidia.com/gpu.present=true")
		for _, rack := range []string{"r1", "r2"} {
			w.newHost("zero-"+rack, "redfish", "--pool", "zero", "--zone", "a", "--rack", rack, "--label", "team=ml", "--taint", "gpu:NoSchedule")
		}
		must(w, a.Refresh(ctx))
		if _, _, err := a.Template(ctx, "zero"); status.Code(err) != codes.Unimplemented {
			w.Errorf("without cpu and memory, the template gives %v", err)
		}
		if groups, err := a.Groups(ctx); err != nil || slices.Contains(slices.Collect(maps.Keys(groups)), "zero") {
			w.Errorf("a pool without a template is among the groups %v (%v)", groups, err)
		}
		w.run("pool", "set", "zero", "--allocatable", "cpu=64,memory=500Gi,nvidia.com/gpu=8")
		must(w, a.Refresh(ctx))
		older, newer, err := a.Template(ctx, "zero")
		must(w, err)
		for _, node := range []*v1.Node{older, newer} {
			has := node.Status.Allocatable
			got := fmt.Sprint(has.Cpu(), has.Memory(), has.Pods(), has.Name("nvidia.com/gpu", ""), node.Status.Capacity.Cpu(), " ", labelsAndTaints(node))
			const want = "64 500Gi 110 8 64 map[failure-domain.beta.kubernetes.io/zone:a kubernetes.io/arch:amd64 kubernetes.io/hostname:template-zero " +
				"kubernetes.io/os:linux nvidia.com/gpu.present:true team:ml topology.kubernetes.io/zone:a] gpu:NoSchedule"
			if got != want {
				w.Errorf("the template is\n%s, want\n%s", got, want)
			}
		}
	})

	w.subtest("it leaves the Node to the provider, and a kubelet whose Node is deleted runs on unseen", func(w *world) {
		h := w.newPool("order", "redfish")[0]
		w.run("pool", "set", "order", "--shutdown-timeout", "1s")
		h.Ignore(bmcsim.Shutdown)
		w.bringUp(a, "order", 1)
		must(w, w.giveUp(a, "order", h))
		w.await(func() error { return unless(len(h.Commands()) == 2, "it was never shut down") })
		w.edit(h.Name, notReady)
		w.awaitEvent(h.Name, "PoolMemberFailed", "did not shut down in 1s")
		if !rig.HasTaint(w.node(h.Name), drainTaint) {
			w.Error("the Node has lost its taint")
		}
		w.got(h, bmcsim.On, bmcsim.Shutdown)
	})

	w.subtest("a machine that comes back must be a new Node, with its record's labels", func(w *world) {
		h := w.newPool("back", "redfish")[0]
		w.run("pool", "set", "back", "--shutdown-timeout", "1s", "--force-off")
		w.run("set", h.Name, "--label", "team=ml")
		h.Ignore(bmcsim.Shutdown)
		w.bringUp(a, "back", 1)
		w.edit(h.Name, label("by-hand", "yes"))
		first := w.node(h.Name)
		must(w, w.giveUp(a, "back", h))
		w.bringUp(a, "back", 1)
		second := w.awaitInitialised(h.Name)
		if second.UID == first.UID || second.Spec.ProviderID != first.Spec.ProviderID || len(second.Spec.Taints) > 0 ||
			second.Labels["team"] != "ml" || second.Labels["by-hand"] != "" {
			w.Errorf("it came back as %v", second)
		}
		w.got(h, bmcsim.On, bmcsim.Shutdown, bmcsim.Off, bmcsim.On)
	})
}
