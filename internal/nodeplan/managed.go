package nodeplan

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// planMatched is the plan for a Node that matches an active record.
func (p *Planner) planMatched(f Facts, last syncAnnotation, relation relation) Plan {
	node, in := f.Node, f.Verdict.Instance
	// A reseeded record may have a new id. It is refused at the end if it would change anything.
	if relation != reseeded && movedByProviderIDAlone(node, last, f.Verdict) {
		return refuse(Frozen, ReasonInstanceAmbiguous,
			"it has followed the record %s, but its providerID now names %s, and its name, UUID and InternalIP do not; "+
				"correct that record's providerId, or if it is this machine, give it the alias %s, "+
				"and no other record the Node's UUID", refusal.Quote(last.ID), in.Name, node.Name)
	}
	if other := conflictingNode(f); other != nil {
		plan := refuse(Waiting, ReasonInstanceInUse, "%s, but %s", f.Verdict.Reason, describeConflict(other, in))
		plan.ConflictingNode = other
		return plan
	}
	if adoptedOnWeakEvidence(node, f.Verdict) {
		return refuse(Waiting, ReasonInstanceAmbiguous,
			"%s, but has none of its IPs; if it is that machine, give the record the alias %s", f.Verdict.Reason, node.Name)
	}
	removable := last
	if relation == recreated {
		removable = last.limitedTo(in)
	}

	plan := Plan{Outcome: Managed, Instance: in, Node: node.DeepCopy()}
	next := syncAnnotation{ID: in.Id, UpdateTime: in.UpdateTime.AsTime(), CreateTime: in.CreateTime.AsTime()}
	next.NodeUID = last.NodeUID
	if node.Spec.ProviderID == "" && Uninitialized(node) {
		next.NodeUID = node.UID
	}
	var problem *Notice
	next.Addresses, problem = p.setAddresses(plan.Node, in, removable.Addresses)
	if problem != nil {
		// A providerID can never be changed, so none is given while the addresses suggest that the match is wrong.
		if Uninitialized(node) || node.Spec.ProviderID == "" {
			return refuse(Waiting, problem.Reason, "%s", problem.Message)
		}
		plan.Notices = append(plan.Notices, Noticef(problem.Reason, "addresses are left as they are: %s", problem.Message))
	}
	for _, warning := range f.Verdict.Warnings {
		plan.Notices = append(plan.Notices, Notice{ReasonHardwareChanged, warning})
	}

	if node.Spec.ProviderID == "" {
		plan.Node.Spec.ProviderID = in.ProviderId
	}
	joining := Uninitialized(node) || provisionalID(node) != ""
	next.Labels = setLabels(plan.Node, in, removable.Labels, func(key string) bool {
		return p.SyncTopology || joining || relation == firstRecord && !hasTopology(node, key)
	})
	if !p.Selects(plan.Node) { // outside the selector, no later correction of the record would reach the Node
		return refuse(Waiting, ReasonLeavesNodeSelector,
			"the labels of %s would take the Node out of nodeSelector (%s); change one of them", in.Name, p.NodeSelector)
	}
	next.Taints = setTaints(plan.Node, in, removable.Taints)
	setCordon(plan.Node, in, relation)
	next.write(plan.Node)
	plan.Changes = changes(node, plan.Node)

	if relation == recreated {
		plan.Notices = append(plan.Notices, leftoverNotices(node, plan, last, next)...)
	}
	if relation == reseeded && len(plan.Changes) > 0 {
		return refuse(Frozen, ReasonRecordOutdated,
			"the record of %s was seeded anew, as after losing a disk, and differs (%s); restore a backup, "+
				"or correct all of that in one change of the record; %s",
			in.Name, join(plan.Changes, "; ", Change.String), howToAcceptRecord(node, in))
	}
	return plan
}

// movedByProviderIDAlone reports whether a Node's providerID now names another record than the one it followed, and
// nothing else ties the Node to that record. A mistyped providerId would give a healthy Node another machine's
// addresses and taints.
func movedByProviderIDAlone(node *v1.Node, last syncAnnotation, verdict *musterv1.ResolveNodeResponse) bool {
	in := verdict.Instance
	if last.ID == "" || strings.EqualFold(last.ID, in.Id) || node.Spec.ProviderID == "" || verdict.Corroborated {
		return false
	}
	return !slices.ContainsFunc(recordedAddresses(in), func(a v1.NodeAddress) bool {
		return a.Type == v1.NodeInternalIP && slices.Contains(node.Status.Addresses, a)
	})
}

// adoptedOnWeakEvidence reports whether a running Node would get a providerID and different IPs, when all that matches
// is its short name, or a name that is an IP.
func adoptedOnWeakEvidence(node *v1.Node, verdict *musterv1.ResolveNodeResponse) bool {
	weak := slices.Contains(verdict.Evidence, musterv1.ResolveNodeResponse_SHORT_NAME) ||
		slices.Contains(verdict.Evidence, musterv1.ResolveNodeResponse_NODE_IP) && !hasNodeIP(node)
	if Uninitialized(node) || !weak {
		return false
	}
	recorded := recordedIPs(verdict.Instance)
	return len(recorded) > 0 && slices.ContainsFunc(node.Status.Addresses, isIP) &&
		!slices.ContainsFunc(recorded, func(a v1.NodeAddress) bool { return slices.Contains(node.Status.Addresses, a) })
}

// CordonedByShim reports whether a Node has the shim's cordon annotation. It is separate from the sync annotation, so
// that people and their programs can tell muster's cordon from another.
func CordonedByShim(node *v1.Node) bool { return hasKey(node.Annotations, nodekeys.CordonAnnotation) }

// setCordon cordons a Node while its machine is in maintenance. Afterwards it lifts the cordon, if the shim made it.
func setCordon(node *v1.Node, in *musterv1.Instance, relation relation) {
	switch {
	case in.Maintenance != nil && !node.Spec.Unschedulable:
		node.Spec.Unschedulable = true
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, nodekeys.CordonAnnotation, "true")
	case in.Maintenance == nil && CordonedByShim(node):
		delete(node.Annotations, nodekeys.CordonAnnotation)
		// A record that is new to the Node does not show that anybody has ended the maintenance, so the cordon stays.
		if relation != firstRecord && relation != recreated && relation != rematched {
			node.Spec.Unschedulable = false
		}
	}
}

// CordonNotice returns the Event to write once a plan has been applied to a Node, if the plan cordons or uncordons it.
func CordonNotice(node *v1.Node, plan Plan) (_ Notice, changed bool) {
	if plan.Node == nil || plan.Node.Spec.Unschedulable == node.Spec.Unschedulable {
		return Notice{}, false
	}
	in := plan.Instance
	if in.Maintenance == nil {
		return Noticef(ReasonUncordoned, "%s is no longer in maintenance, so the Node is uncordoned", in.Name), true
	}
	why := ""
	if in.Maintenance.Reason != "" {
		why = fmt.Sprintf(" (%s)", in.Maintenance.Reason)
	}
	pods := "its pods stay"
	if in.Maintenance.Drain != nil {
		pods = "a drain is asked for"
	}
	return Noticef(ReasonCordoned, "%s is in maintenance%s, so the Node is cordoned, and %s; "+
		"to uncordon it, run: muster maintenance end %s", in.Name, why, pods, in.Name), true
}
