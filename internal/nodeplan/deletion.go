package nodeplan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
)

// A PendingDeletion is what becomes of a Node that is not Ready, and whose machine is retired.
type PendingDeletion struct {
	// Held is why the Node is kept however long it waits, or "".
	Held Hold
	// At is when it may be deleted, if it is not held and the budget allows.
	At time.Time
}

// A Hold is a reason to keep a Node that could otherwise be deleted.
type Hold string

// The holds. The shim keeps the budget; the planner finds the rest.
const (
	HoldDisabled     Hold = "Disabled"
	HoldControlPlane Hold = "ControlPlane"
	HoldNewerNode    Hold = "NodeNewerThanRetirement"
	HoldBudget       Hold = "Budget"
)

// Holds lists them all.
var Holds = []Hold{HoldDisabled, HoldControlPlane, HoldNewerNode, HoldBudget}

// Due reports whether the Node may be deleted now, budget allowing.
func (d *PendingDeletion) Due(now time.Time) bool {
	return d != nil && d.Held == "" && !now.Before(d.At)
}

// Readiness reports whether a Node is Ready, and since when that has been so.
func Readiness(node *v1.Node) (ready bool, since time.Time) {
	since = node.CreationTimestamp.Time
	for _, c := range node.Status.Conditions {
		if c.Type == v1.NodeReady {
			return c.Status == v1.ConditionTrue, latest(since, c.LastTransitionTime.Time)
		}
	}
	return false, since
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// retire is the plan for a Node whose providerID names a retired record.
func (p *Planner) retire(f Facts) Plan {
	node, in := f.Node, f.Verdict.Instance
	plan := Plan{Outcome: Retired, Instance: in}
	notice := func(reason Reason, format string, args ...any) Plan {
		message := in.Name + " is retired" + fmt.Sprintf(format, args...)
		plan.Notices = append(plan.Notices, Notice{reason, strings.Join(append([]string{message}, f.Verdict.Warnings...), "; ")})
		return plan
	}
	ready, notReadySince := Readiness(node)
	switch {
	case Uninitialized(node):
		notice(ReasonInstanceRetired, ", so the Node is not initialised; reinstate it if the machine is to serve again")
	case ready:
		notice(ReasonInstanceRetired, ", but the Node is Ready, so it is kept; drain it and turn the machine off, or run: muster reinstate %s", in.Id)
	}
	if ready {
		return plan
	}

	// A creation time is rounded down to the second. Within that second, only
	// having served the Node proves that it came before the retirement.
	retiredAt, created := in.RetireTime.AsTime(), node.CreationTimestamp.Time
	if !HasSyncAnnotation(node) {
		created = created.Add(time.Second)
	}
	plan.Deletion = new(PendingDeletion)
	switch {
	case !p.Deletion.Enabled:
		plan.Deletion.Held = HoldDisabled
		return notice(ReasonDeletionHeld, ", but deletion.enabled is false; delete the Node yourself")
	case created.After(retiredAt):
		plan.Deletion.Held = HoldNewerNode
		return notice(ReasonDeletionHeld, ", but the Node was created after that, and may be another machine; register it, or delete the Node yourself")
	case controlPlane(node) && !p.Deletion.ControlPlane:
		plan.Deletion.Held = HoldControlPlane
		return notice(ReasonDeletionHeld, ", but this is a control-plane or etcd Node; delete it yourself, or set deletion.controlPlane")
	}

	// The first two times come from other machines' clocks, and one that has just
	// booted may say 1970. So the wait must also have passed on ours.
	seen := f.DeletableSince
	if seen.IsZero() {
		seen = f.Now
	}
	plan.Deletion.At = latest(retiredAt, notReadySince, seen).Add(p.Deletion.After)
	return notice(ReasonDeletionScheduled, " and the Node is not Ready, so it will be deleted from %s; to keep it, run: muster reinstate %s", stamp(plan.Deletion.At), in.Id)
}

func controlPlane(node *v1.Node) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(node.Labels)), nodekeys.ControlPlaneRole) ||
		slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return nodekeys.ControlPlaneRole(t.Key) })
}
