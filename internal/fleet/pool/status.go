package pool

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// longOff is when a spare begins to risk that its kubelet's certificate expires: a kubelet renews it only while it runs.
const longOff = 30 * 24 * time.Hour

// describe returns the pool with its output-only fields.
func (g *group) describe() *musterv1.MachinePool {
	members := len(g.members())
	usable := len(g.usableSpares(members))
	status := &musterv1.MachinePoolStatus{
		Members: int32(members), Usable: int32(usable), MaxSize: int32(g.size() + g.room(usable)),
		Template: g.template(), Allocatable: g.allocatable(), NodeLabels: g.nodeLabels(), Halted: g.row.GetFailures() >= maxFailures,
	}
	counts := map[musterv1.PoolStatus_State]int32{}
	var offTime time.Duration
	for _, m := range g.members() {
		counts[m.state()]++
		offTime += m.offTime(g.now)
	}
	status.Spare, status.Starting, status.Serving = counts[spare], counts[starting], counts[serving]
	status.Stopping, status.Failed = counts[stopping], counts[failed]
	status.OffTime = durationpb.New(offTime.Truncate(time.Second))
	status.Problems = g.problems()

	pool := proto.CloneOf(g.pool)
	pool.Paused, pool.Status = g.row.GetPaused(), status
	return pool
}

// size is the autoscaler's target size.
func (g *group) size() int { return len(g.where((*member).counted)) }

// room is how many of the usable spares may be started now.
func (g *group) room(usable int) int {
	if g.whyNoStarts() != "" {
		return 0
	}
	room := min(usable, maxAtOnce)
	if g.pool.MaxSize != nil {
		room = min(room, max(int(*g.pool.MaxSize)-g.size(), 0))
	}
	return room
}

func (g *group) problems() (problems []string) {
	add := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	if why := g.whyNoStarts(); why != "" {
		add("%s", why)
	}
	if len(g.members()) == 0 {
		add("it has no members; add machines of the cluster %s with muster set NAME --pool %s", g.pool.Cluster, g.pool.Name)
	} else if len(g.members()) < int(g.pool.MinSize) {
		add("it has fewer members than its minSize; add some, or lower minSize")
	}
	if g.allocatable() == nil {
		add("no member has had a Node yet, so the autoscaler cannot tell which pods would fit; "+
			"run muster pool set %s --allocatable cpu=COUNT,memory=SIZE, or switch one member on", g.pool.Name)
	}
	if names := g.namesOf(func(m *member) bool { return m.state() == unclassified }); names != "" {
		add("the shim has not yet looked at %s; if that lasts, check that it has autoscaler in its cloud-config, "+
			"and a token that was made with --scale", names)
	}
	if names := g.namesOf(func(m *member) bool { return m.state() == failed }); names != "" {
		add("failed: %s; find the cause, switch the machine off, and run muster pool clear NAME", names)
	}
	if names := g.namesOf(func(m *member) bool { return m.state() == spare && g.now.Sub(m.since()) > longOff }); names != "" {
		add("off for over 30 days: %s; a kubelet's certificate can expire while it is off, so run muster power NAME --on", names)
	}
	return problems
}

func (g *group) namesOf(keep func(*member) bool) string {
	return inventory.Enumerate(g.where(keep), (*member).GetName)
}

// template returns what every member that may be started would give its Node.
func (g *group) template() *musterv1.Instance {
	if g.usual == nil {
		return nil
	}
	usual, shape := g.usual, inventory.ShapeOf(g.usual.Instance)
	common := &musterv1.Instance{
		Region: usual.Region, Zone: usual.Zone, Rack: usual.Rack, InstanceType: usual.InstanceType,
		Labels: maps.Clone(usual.Labels), Taints: usual.Taints,
	}
	for _, m := range g.members() {
		if inventory.ShapeOf(m.Instance) != shape {
			continue
		}
		if m.Region != common.Region {
			common.Region = ""
		}
		if m.Rack != common.Rack {
			common.Rack = ""
		}
		maps.DeleteFunc(common.Labels, func(key, value string) bool {
			own, has := m.Labels[key]
			return !has || own != value
		})
	}
	return common
}

func (g *group) allocatable() map[string]string {
	all := map[string]string{"pods": "110"} // the kubelet's default
	maps.Copy(all, g.row.GetAllocatable())
	maps.Copy(all, g.pool.Allocatable)
	if all["cpu"] == "" || all["memory"] == "" {
		return nil
	}
	return all
}

func (g *group) nodeLabels() map[string]string {
	labels := map[string]string{
		"kubernetes.io/os": cmp.Or(g.row.GetOs(), "linux"), "kubernetes.io/arch": cmp.Or(g.row.GetArch(), "amd64"),
	}
	maps.Copy(labels, g.pool.NodeLabels)
	return labels
}

func (g *group) describeMember(m *member) *musterv1.PoolMember {
	out := &musterv1.PoolMember{
		Id: m.Id, Name: m.Name, Etag: m.Etag,
		ProviderId: cmp.Or(m.row.GetNode().GetProviderId(), m.ProviderId), NodeName: m.row.GetNode().GetName(),
		Status:  &musterv1.PoolStatus{State: m.state(), SinceTime: m.row.GetSinceTime(), Problem: m.progress().GetProblem()},
		Counted: m.counted(), OffTime: durationpb.New(m.offTime(g.now).Truncate(time.Second)),
	}
	switch m.state() {
	case unclassified:
		out.Status.Problem = "the shim has not yet looked at it"
	case spare:
		out.Status.Problem = g.whyNotStartable(m)
	case starting, serving:
		why := g.whyNotStoppable(m)
		out.ScaleDownDisabled = why != "" || g.row.GetPaused()
		if m.state() == serving && why != "" {
			out.Status.Problem = cmp.Or(out.Status.Problem, "it will not be switched off: "+why)
		}
	}
	return out
}
