package nodeplan

import (
	"maps"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
)

// A PendingDeletion says when a Node may be deleted. The Node is not Ready, and its machine is retired.
type PendingDeletion struct {
	// Held is why the Node is kept however long it waits, or "".
	Held Hold
	// At is when it may be deleted, if it is not held and the budget allows.
	At time.Time
}

// A Hold is a reason to keep a Node that could otherwise be deleted.
type Hold string

// The holds. The shim decides HoldBudget, and the planner decides the others.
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

// planRetired is the plan for a Node whose providerID names a retired record.
func (p *Planner) planRetired(f Facts) Plan {
	node, in := f.Node, f.Verdict.Instance
	plan := Plan{Outcome: Retired, Instance: in}
	addNotice := func(reason Reason, rest string) {
		parts := append([]string{in.Name + " is retired" + rest}, f.Verdict.Warnings...)
		plan.Notices = append(plan.Notices, Notice{reason, strings.Join(parts, "; ")})
	}
	ready, notReadySince := Readiness(node)
	switch {
	case Uninitialized(node):
		addNotice(ReasonInstanceRetired, ", so the Node is not initialised; reinstate it if the machine is to serve again")
	case ready:
		addNotice(ReasonInstanceRetired, ", but the Node is Ready, so it is kept; "+
			"drain it and turn the machine off, or run: muster reinstate "+in.Id)
	}
	if ready {
		return plan
	}

	// Kubernetes rounds a creation time down to the second. Within that second, only the sync annotation proves that
	// the Node was created before the retirement.
	retiredAt, created := in.RetireTime.AsTime(), node.CreationTimestamp.Time
	if !HasSyncAnnotation(node) {
		created = created.Add(time.Second)
	}
	plan.Deletion = new(PendingDeletion)
	switch {
	case !p.Deletion.Enabled:
		plan.Deletion.Held = HoldDisabled
		addNotice(ReasonDeletionHeld, ", but deletion.enabled is false; delete the Node yourself")
	case created.After(retiredAt):
		plan.Deletion.Held = HoldNewerNode
		addNotice(ReasonDeletionHeld, ", but the Node was created after that, and may be another machine; "+
			"register it, or delete the Node yourself")
	case IsControlPlane(node) && !p.Deletion.ControlPlane:
		plan.Deletion.Held = HoldControlPlane
		addNotice(ReasonDeletionHeld, ", but this is a control-plane or etcd Node; "+
			"delete it yourself, or set deletion.controlPlane")
	default:
		// retiredAt and notReadySince come from other machines' clocks, and a machine that has just booted may say
		// 1970. So the wait must also have passed on this process's clock.
		seenAt := f.DeletableSince
		if seenAt.IsZero() {
			seenAt = f.Now
		}
		plan.Deletion.At = latest(retiredAt, notReadySince, seenAt).Add(p.Deletion.After)
		addNotice(ReasonDeletionScheduled, " and the Node is not Ready, so it will be deleted from "+
			formatTime(plan.Deletion.At)+"; to keep it, run: muster reinstate "+in.Id)
	}
	return plan
}

// IsControlPlane reports whether a Node has a control-plane or etcd role.
func IsControlPlane(node *v1.Node) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(node.Labels)), nodekeys.ControlPlaneRole) ||
		slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return nodekeys.ControlPlaneRole(t.Key) })
}
