package roll

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/nodes"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A budget says which Nodes of one cluster are out, and how many may be. All rolls share it.
type budget struct {
	cluster string
	limit   int
	// limitedBy names the other roll whose limit is smaller, if there is one.
	limitedBy string
	// out describes each Node that is out, by its machine's id, or else by its name after a space.
	out map[string]string
	// taken counts the machines that rolls are working on. controlPlaneTaken names one of them.
	taken             int
	controlPlaneTaken string
	// controlPlaneOut names a control-plane Node that is out.
	controlPlaneOut string
}

// budgets returns one for each of the roll's clusters. It decodes only the records of machines in maintenance.
func (d *draft) budgets() map[string]*budget {
	all := map[string]*budget{}
	for _, cluster := range d.Clusters {
		b := &budget{cluster: cluster, limit: d.MaxUnavailable, out: map[string]string{}}
		for n := range nodes.OfCluster(d.snapshot, cluster) {
			if !n.Ready {
				b.addNode(n, "not Ready")
			} else if n.Cordoned {
				b.addNode(n, "cordoned")
			}
		}
		all[cluster] = b
	}
	for e := range d.records.InMaintenance() {
		for _, n := range d.nodes.NodesOfEntry(e) {
			if b := all[n.Cluster]; b != nil {
				b.addNode(n, "in maintenance")
			}
		}
	}
	for plan, p := range d.allRolls() {
		d.addRoll(all, plan, p)
	}
	return all
}

func (b *budget) addNode(n *musterv1.Node, why string) {
	b.out[cmp.Or(n.InstanceId, " "+n.Name)] = fmt.Sprintf("%s (%s)", n.Name, why)
	if n.GetControlPlane() {
		b.controlPlaneOut = n.Name
	}
}

// addRoll counts a roll's machines even if they have no Node just now, as during a reinstall.
func (d *draft) addRoll(all map[string]*budget, plan *musterv1.Roll, p *progress) {
	isRunning := p.state(d.now) == musterv1.Roll_RUNNING
	for _, cluster := range p.Clusters {
		if b := all[cluster]; b != nil && isRunning {
			b.lowerLimit(p.MaxUnavailable, plan.Name)
		}
	}
	for i, j := range p.Jobs {
		m := plan.Machines[i]
		b, r := all[m.Cluster], d.byID(m.Id)
		if b == nil || j.Failure != "" && (r == nil || !r.Active() || r.Maintenance == nil) {
			continue
		}
		b.out[m.Id] = fmt.Sprintf("%s (roll %s)", m.Name, plan.Name)
		if j.IsControlPlane {
			b.controlPlaneOut = m.Name
		}
		if j.Failure != "" {
			continue
		}
		b.taken++
		b.lowerLimit(p.MaxUnavailable, plan.Name)
		if j.IsControlPlane {
			b.controlPlaneTaken = m.Name
		}
	}
}

func (b *budget) lowerLimit(limit int, roll string) {
	if limit < b.limit {
		b.limit, b.limitedBy = limit, roll
	}
}

// allRolls yields this roll as the draft has it, and the others as they are stored.
func (d *draft) allRolls() iter.Seq2[*musterv1.Roll, *progress] {
	return func(yield func(*musterv1.Roll, *progress) bool) {
		if !yield(d.plan, d.progress) {
			return
		}
		for name, p := range progresses.In(d.snapshot).Scan {
			if name != d.plan.Name && !yield(plans.Get(d.snapshot, name), p) {
				return
			}
		}
	}
}

// holders names the roll that is working on a machine, by the machine's id.
func (d *draft) holders() map[string]string {
	holders := map[string]string{}
	for plan, p := range d.allRolls() {
		for i, j := range p.Jobs {
			if j.Failure == "" {
				holders[plan.Machines[i].Id] = plan.Name
			}
		}
	}
	return holders
}

func (b *budget) isFull() bool { return len(b.out) >= b.limit || b.controlPlaneTaken != "" }

func (b *budget) whyFull() string {
	if b.controlPlaneTaken != "" {
		return fmt.Sprintf("the control-plane machine %s goes alone", b.controlPlaneTaken)
	}
	limit := fmt.Sprintf("--max-unavailable is %d", b.limit)
	if b.limitedBy != "" {
		limit += " in the roll " + b.limitedBy
	}
	return fmt.Sprintf("%s, and the cluster %s has %s out: %s", limit, b.cluster,
		words.Count(len(b.out), "Node"), words.FirstN(slices.Sorted(maps.Values(b.out))))
}

func (d *draft) isControlPlane(r *inventory.Record) bool {
	return slices.ContainsFunc(d.nodes.NodesOf(r.Instance), (*musterv1.Node).GetControlPlane)
}

// whyNotAlone says why a control-plane machine must wait although the budget has room.
func (d *draft) whyNotAlone(r *inventory.Record, b *budget) string {
	switch {
	case !d.isControlPlane(r):
		return ""
	case b.taken > 0:
		return "it is of the control plane, and goes alone"
	case b.controlPlaneOut != "":
		return fmt.Sprintf("it is of the control plane, and so is %s, which is out", b.controlPlaneOut)
	default:
		return d.nodes.WhyControlPlaneNeedsIt(r.Instance)
	}
}
