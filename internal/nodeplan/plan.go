// Package nodeplan decides what should happen to a Node, given the daemon's
// verdict on it. It is pure: the shim carries its plans out, and muster explain
// prints them, so the two cannot disagree.
package nodeplan

import (
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// cloudTaint is what a kubelet with --cloud-provider=external registers with.
const cloudTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// An Outcome is how a Node stands with muster.
type Outcome string

// The outcomes. Only a Managed Node is changed, and only a Retired one deleted.
const (
	Managed   Outcome = "Managed"   // follows its record
	Waiting   Outcome = "Waiting"   // refused, until something is corrected
	Frozen    Outcome = "Frozen"    // was managed, but its record is now in doubt
	Retired   Outcome = "Retired"   // its providerID names a retired record
	Foreign   Outcome = "Foreign"   // has someone else's providerID
	Unmanaged Outcome = "Unmanaged" // has no providerID, and waits for none
	Excluded  Outcome = "Excluded"  // outside nodeSelector
)

// Outcomes lists them all.
var Outcomes = []Outcome{Managed, Waiting, Frozen, Retired, Foreign, Unmanaged, Excluded}

// A Plan is what should happen to one Node.
type Plan struct {
	Outcome Outcome
	// Instance is the Node's machine, if it is Managed or Retired.
	Instance *musterv1.Instance
	// Node is a Managed Node as it should be, apart from the cloud taint, which is upstream's to lift.
	Node *v1.Node
	// Changes is how that differs from the Node as it is.
	Changes []Change
	// Notices are what an operator should know, for as long as they hold.
	Notices []Notice
	// Deletion is set for a Retired Node that is not Ready.
	Deletion *PendingDeletion
	// ConflictingNode is the other Node that holds the machine, if that is why this one is Waiting.
	ConflictingNode *v1.Node
}

// Blocked reports whether something keeps the Node from following its record.
func (p Plan) Blocked() bool {
	return p.Outcome == Waiting || p.Outcome == Frozen || slices.ContainsFunc(p.Notices, func(n Notice) bool {
		return n.Reason == ReasonNodeIPMismatch || n.Reason == ReasonNoAddress || n.Reason == ReasonInstanceRetired
	})
}

// Facts is everything that a plan rests on.
type Facts struct {
	Node *v1.Node
	// Verdict answers the planner's ResolveRequest. It is not read if there was none.
	Verdict *musterv1.ResolveNodeResponse
	// Claimants returns the Nodes whose ClaimKeys include a key. Nil means that there are no others.
	Claimants func(key string) []*v1.Node
	// LastServed returns the id of the record that the caller last had a Node follow. It may be nil.
	LastServed func(*v1.Node) string
	// DeletableSince is when the caller first saw the Node retired and not Ready. Zero means just now.
	DeletableSince time.Time
	Now            time.Time
}

// Uninitialized reports whether a Node still waits for its cloud provider.
func Uninitialized(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == cloudTaint })
}

// JoiningNode returns the Node that a kubelet with these facts would register.
func JoiningNode(name, providerID, systemUUID, nodeIP string) *v1.Node {
	node := &v1.Node{Spec: v1.NodeSpec{ProviderID: providerID, Taints: []v1.Taint{{Key: cloudTaint, Effect: v1.TaintEffectNoSchedule}}}}
	node.Name, node.CreationTimestamp.Time, node.Status.NodeInfo.SystemUUID = name, time.Now(), systemUUID
	if nodeIP != "" {
		node.Annotations = map[string]string{nodeIPAnnotation: nodeIP}
	}
	return node
}

// Selects reports whether a Node is within nodeSelector.
func (p *Planner) Selects(node *v1.Node) bool { return p.selector.Matches(labels.Set(node.Labels)) }

// DependsOnInventory reports whether a Node's plan depends on the inventory.
func (p *Planner) DependsOnInventory(node *v1.Node) bool {
	return p.Selects(node) && (node.Spec.ProviderID != "" || Uninitialized(node) || p.AdoptNodes)
}

// ResolveRequest returns what to ask the daemon about a Node.
func (p *Planner) ResolveRequest(node *v1.Node) *musterv1.ResolveNodeRequest {
	req := &musterv1.ResolveNodeRequest{
		Cluster: p.Cluster, Name: node.Name, ProviderId: node.Spec.ProviderID, SystemUuid: node.Status.NodeInfo.SystemUUID,
	}
	ips, _ := nodeIPs(node) // the plan reports bad ones
	for _, ip := range ips {
		req.NodeIps = append(req.NodeIps, ip.String())
	}
	return req
}

// BelongsToMuster reports whether a Node shows by itself that muster serves it.
func BelongsToMuster(node *v1.Node) bool {
	_, ownScheme := nodekeys.ParseProviderID(node.Spec.ProviderID)
	return ownScheme || HasSyncAnnotation(node)
}

// Plan decides. It changes nothing that it is given.
func (p *Planner) Plan(f Facts) Plan {
	node, verdict := f.Node, f.Verdict
	switch {
	case !p.Selects(node):
		return Plan{Outcome: Excluded}
	case !p.DependsOnInventory(node):
		return Plan{Outcome: Unmanaged}
	}

	last, err := readNote(node)
	if err != nil {
		return refuse(Frozen, ReasonAnnotationUnreadable, "its annotation cannot be read (%v); %s", err, forget(node))
	}
	bound := node.Spec.ProviderID != ""
	if verdict.Instance != nil && (bound || verdict.Outcome == musterv1.ResolveNodeResponse_MATCHED) {
		if doubt := last.doubt(verdict.Instance); doubt != "" {
			return refuse(Frozen, ReasonRecordOutdated, "%s, as after restoring a backup; restore a later one, or to go on from this record and leave what muster has set on the Node, %s", doubt, forget(node))
		}
	}

	switch {
	case verdict.Outcome == musterv1.ResolveNodeResponse_MATCHED:
		return p.serve(f, last)
	case bound && verdict.Outcome == musterv1.ResolveNodeResponse_RETIRED:
		return p.retire(f)
	default:
		return withoutMachine(node, verdict)
	}
}

// withoutMachine is the plan for a Node that no record may serve.
func withoutMachine(node *v1.Node, verdict *musterv1.ResolveNodeResponse) Plan {
	bound, tainted := node.Spec.ProviderID != "", Uninitialized(node)
	unmatched := verdict.Outcome == musterv1.ResolveNodeResponse_UNMATCHED
	elsewhere := verdict.Outcome == musterv1.ResolveNodeResponse_OTHER_CLUSTER
	switch {
	case bound && BelongsToMuster(node) && !tainted:
		return refuse(Frozen, ReasonRecordMissing, "%s", verdict.Reason)
	case bound && !BelongsToMuster(node) && (unmatched || elsewhere && !tainted): // k3s://cp-1 is in many clusters
		return Plan{Outcome: Foreign}
	case !bound && !tainted && unmatched:
		return Plan{Outcome: Unmanaged}
	default:
		return refuse(Waiting, reasonFor(verdict.Outcome), "%s", verdict.Reason)
	}
}

// serve is the plan for a Node that matches an active record.
func (p *Planner) serve(f Facts, last note) Plan {
	node, in := f.Node, f.Verdict.Instance
	reseeded := last.otherSeed(in) // whatever its id, it is refused below if it would change anything
	if !reseeded && last.stranger(node, f.Verdict) {
		return refuse(Frozen, ReasonInstanceAmbiguous, "it has followed the record %s, but its providerID now names %s, and its name, UUID and InternalIP do not; "+
			"correct that record's providerId, or if it is this machine, give it the alias %s, and no other record the Node's UUID", refusal.Quote(last.ID), in.Name, node.Name)
	}
	if other := rival(f); other != nil {
		plan := refuse(Waiting, ReasonInstanceInUse, "%s, but %s", f.Verdict.Reason, rivalry(other, in))
		plan.ConflictingNode = other
		return plan
	}
	if doubtfulAdoption(node, f.Verdict) {
		return refuse(Waiting, ReasonInstanceAmbiguous, "%s, but has none of its IPs; if it is that machine, give the record the alias %s", f.Verdict.Reason, node.Name)
	}
	// A record that is younger than the note was made anew, perhaps in haste after a
	// loss. What it lacks was never taken out of it, and so stays on the Node.
	followed, remade := last, last.predates(in) && !reseeded
	if remade {
		last = last.within(in)
	}

	plan := Plan{Outcome: Managed, Instance: in, Node: node.DeepCopy()}
	next := note{ID: in.Id, UpdateTime: in.UpdateTime.AsTime(), CreateTime: in.CreateTime.AsTime()}
	if problem := p.setAddresses(plan.Node, in, last, &next); problem != nil {
		// A providerID is for good, so none is given while the addresses say that the match may be wrong.
		if Uninitialized(node) || node.Spec.ProviderID == "" {
			return refuse(Waiting, problem.Reason, "%s", problem.Message)
		}
		problem.Message = "addresses are left as they are: " + problem.Message
		plan.Notices = append(plan.Notices, *problem)
	}
	for _, warning := range f.Verdict.Warnings {
		plan.Notices = append(plan.Notices, Notice{Reason: ReasonHardwareChanged, Message: warning})
	}

	if node.Spec.ProviderID == "" {
		plan.Node.Spec.ProviderID = in.ProviderId
	}
	next.Labels = setLabels(plan.Node, in, last.Labels, func(key string) bool {
		return p.SyncTopology || Uninitialized(node) || last.ID == "" && !hasTopology(node, key)
	})
	if !p.Selects(plan.Node) { // no correction of the record could reach it there
		return refuse(Waiting, ReasonLeavesNodeSelector, "the labels of %s would take the Node out of nodeSelector (%s); change one of them", in.Name, p.NodeSelector)
	}
	next.Taints = setTaints(plan.Node, in, last.Taints)
	next.write(plan.Node)
	if remade {
		plan.Notices = append(plan.Notices, followed.leftBehind(plan, next)...)
	}
	if plan.Changes = changes(node, plan.Node); len(plan.Changes) > 0 && reseeded {
		return refuse(Frozen, ReasonRecordOutdated, "the record of %s was seeded anew, as after losing a disk, and differs (%s); restore a backup, correct all of that in one change of the record, or to go on from it, %s",
			in.Name, changesText(plan.Changes), forget(node))
	}
	return plan
}

// doubtfulAdoption reports whether a running Node would be bound for good, and
// given other IPs, on no better evidence than its short name, or an IP that is only its name.
func doubtfulAdoption(node *v1.Node, verdict *musterv1.ResolveNodeResponse) bool {
	_, hasNodeIP := node.Annotations[nodeIPAnnotation]
	weak := slices.Contains(verdict.Evidence, musterv1.ResolveNodeResponse_SHORT_NAME) ||
		slices.Contains(verdict.Evidence, musterv1.ResolveNodeResponse_NODE_IP) && !hasNodeIP
	if Uninitialized(node) || !weak {
		return false
	}
	recorded := slices.DeleteFunc(recordedAddresses(verdict.Instance), func(a v1.NodeAddress) bool { return !isIP(a) })
	return len(recorded) > 0 && slices.ContainsFunc(node.Status.Addresses, isIP) &&
		!slices.ContainsFunc(recorded, func(a v1.NodeAddress) bool { return slices.Contains(node.Status.Addresses, a) })
}

func refuse(outcome Outcome, reason Reason, format string, args ...any) Plan {
	message := fmt.Sprintf(format, args...)
	if outcome == Frozen {
		message = "the Node is neither changed nor deleted: " + message
	}
	return Plan{Outcome: outcome, Notices: []Notice{{Reason: reason, Message: message}}}
}
