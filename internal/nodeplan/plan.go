// Package nodeplan decides what should happen to a Node, given the daemon's verdict on it. It is pure: the shim
// carries out its plans and muster explain prints them, so the two cannot disagree.
package nodeplan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// An Outcome is what muster does with a Node.
type Outcome string

// The outcomes. Only a Managed Node is given anything, and only a Retired one deleted.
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
	// Node is a Managed Node as it should be. It keeps the cloud taint, which upstream's controller removes.
	Node *v1.Node
	// Changes is how that differs from the Node as it is.
	Changes []Change
	// Notices are what an operator should know, for as long as they hold.
	Notices []Notice
	// Deletion is set for a Retired Node that is not Ready.
	Deletion *PendingDeletion
	// ConflictingNode is the other Node that holds the machine, if that is why this one is Waiting.
	ConflictingNode *v1.Node
	// Unclaimed is a Waiting Node as it should be, if it must give up a provisional claim.
	Unclaimed *v1.Node
}

// HasNotice reports whether the plan has a notice with any of these reasons.
func (p Plan) HasNotice(reasons ...Reason) bool {
	return slices.ContainsFunc(p.Notices, func(n Notice) bool { return slices.Contains(reasons, n.Reason) })
}

// Blocked reports whether something keeps the Node from following its record.
func (p Plan) Blocked() bool {
	return p.Outcome == Waiting || p.Outcome == Frozen ||
		p.HasNotice(ReasonNodeIPMismatch, ReasonNoAddress, ReasonInstanceRetired)
}

// Facts is everything that a plan is made from.
type Facts struct {
	Node *v1.Node
	// Verdict is the daemon's answer to ResolveRequest, or to ClaimRequest. It is read only if DependsOnInventory is true.
	Verdict *musterv1.ResolveNodeResponse
	// Claimants returns the Nodes whose ClaimKeys include a key. Nil means that there are no others.
	Claimants func(key string) []*v1.Node
	// LastRecordID returns the id of the record that the caller last had a Node follow. It may be nil.
	LastRecordID func(*v1.Node) string
	// DeletableSince is when the caller first saw the Node retired and not Ready. Zero means just now.
	DeletableSince time.Time
	Now            time.Time
}

// Selects reports whether a Node is within nodeSelector.
func (p *Planner) Selects(node *v1.Node) bool { return p.selector.Matches(labels.Set(node.Labels)) }

// DependsOnInventory reports whether a Node's plan depends on the inventory.
func (p *Planner) DependsOnInventory(node *v1.Node) bool {
	return p.Selects(node) && (node.Spec.ProviderID != "" || Uninitialized(node) || p.AdoptNodes || provisionalID(node) != "")
}

// ResolveRequest returns what to ask the daemon about a Node.
func (p *Planner) ResolveRequest(node *v1.Node) *musterv1.ResolveNodeRequest {
	req := &musterv1.ResolveNodeRequest{
		Cluster: p.Cluster, Name: node.Name,
		ProviderId: node.Spec.ProviderID, SystemUuid: node.Status.NodeInfo.SystemUUID,
	}
	ips, _ := nodeIPs(node) // the plan reports bad ones
	for _, ip := range ips {
		req.NodeIps = append(req.NodeIps, ip.String())
	}
	return req
}

// PowerRequest returns what to ask the daemon about the power of a Node's machine.
func PowerRequest(node *v1.Node, in *musterv1.Instance) *musterv1.CheckPowerRequest {
	req := &musterv1.CheckPowerRequest{Ref: in.Id, NotReadyTime: NotReadyTime(node)}
	// Without dashes it is a machine-id, which a kubelet gives when it finds no UUID. No BMC knows that.
	if uuid := node.Status.NodeInfo.SystemUUID; strings.Contains(uuid, "-") {
		req.SystemUuid = uuid
	}
	return req
}

// Plan decides what should happen to a Node. It changes nothing that it is given.
func (p *Planner) Plan(f Facts) Plan {
	plan := p.decide(f)
	if plan.Outcome == Waiting {
		plan.Unclaimed = withoutLostClaim(f.Node, f.Verdict)
	}
	return plan
}

func (p *Planner) decide(f Facts) Plan {
	node, verdict := f.Node, f.Verdict
	switch {
	case !p.Selects(node):
		return Plan{Outcome: Excluded}
	case !p.DependsOnInventory(node):
		return Plan{Outcome: Unmanaged}
	}

	last, err := readAnnotation(node)
	if err != nil {
		return refuse(Frozen, ReasonAnnotationUnreadable,
			"its annotation cannot be read (%v); %s", err, howToRemoveAnnotation(node))
	}
	// A Node that may run pods is deleted only by its providerID, and never by a provisional claim.
	identified := node.Spec.ProviderID != "" || Uninitialized(node) && claimsRecord(node, verdict)
	matched := verdict.Outcome == musterv1.ResolveNodeResponse_MATCHED
	if verdict.Instance == nil || !identified && !matched {
		return planWithoutRecord(node, verdict)
	}

	relation, why := relationOf(node, verdict.Instance, last)
	switch {
	case relation == rolledBack:
		return refuse(Frozen, ReasonRecordOutdated, "%s, as after restoring a backup; restore a later backup; %s",
			why, howToAcceptRecord(node, verdict.Instance))
	case matched:
		return p.planMatched(f, last, relation)
	case verdict.Outcome == musterv1.ResolveNodeResponse_RETIRED:
		return p.planRetired(f)
	default:
		return planWithoutRecord(node, verdict)
	}
}

// planWithoutRecord is the plan for a Node that has no record it may follow.
func planWithoutRecord(node *v1.Node, verdict *musterv1.ResolveNodeResponse) Plan {
	hasProviderID, running := node.Spec.ProviderID != "", !Uninitialized(node)
	unmatched := verdict.Outcome == musterv1.ResolveNodeResponse_UNMATCHED
	// A providerID such as k3s://cp-1 exists in many clusters, so another cluster's record says nothing of this Node.
	inOtherCluster := verdict.Outcome == musterv1.ResolveNodeResponse_OTHER_CLUSTER
	switch {
	case hasProviderID && BelongsToMuster(node) && running && unmatched:
		return refuse(Frozen, ReasonRecordMissing, "%s; if a move or another change has caused that, take it back with muster undo",
			verdict.Reason)
	case hasProviderID && BelongsToMuster(node) && running,
		provisionalID(node) != "" && running && verdict.Instance == nil:
		return refuse(Frozen, ReasonRecordMissing, "%s", verdict.Reason)
	case hasProviderID && !BelongsToMuster(node) && (unmatched || inOtherCluster && running):
		return Plan{Outcome: Foreign}
	case !hasProviderID && running && unmatched:
		return Plan{Outcome: Unmanaged}
	default:
		return refuse(Waiting, cmp.Or(verdictReasons[verdict.Outcome], ReasonInstanceNotFound), "%s", verdict.Reason)
	}
}

func refuse(outcome Outcome, reason Reason, format string, args ...any) Plan {
	if outcome == Frozen {
		format = "the Node is neither changed nor deleted: " + format
	}
	return Plan{Outcome: outcome, Notices: []Notice{Noticef(reason, format, args...)}}
}

// verdictReasons has the reason for each verdict that says more than that no record was found.
var verdictReasons = map[musterv1.ResolveNodeResponse_Outcome]Reason{
	musterv1.ResolveNodeResponse_AMBIGUOUS:     ReasonInstanceAmbiguous,
	musterv1.ResolveNodeResponse_PENDING:       ReasonInstancePending,
	musterv1.ResolveNodeResponse_RETIRED:       ReasonInstanceRetired,
	musterv1.ResolveNodeResponse_OTHER_CLUSTER: ReasonInstanceInOtherCluster,
}
