package nodeplan

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A plain new Node gets its sync annotation before its providerID. In between, the annotation is a provisional claim,
// and one rule holds: the claim counts as the providerID, unless the Node's own facts point to another record while it
// still has the cloud taint. Then the Node follows that record, or else gives up the claim and its addresses.

// provisionalID returns the providerID that a Node has claimed and still lacks, or "". An annotation that was copied
// from another Node is no such claim.
func provisionalID(node *v1.Node) string {
	if node.Spec.ProviderID != "" {
		return ""
	}
	last, _ := readAnnotation(node)
	if last.ID == "" || last.NodeUID != node.UID {
		return ""
	}
	return nodekeys.ProviderID(last.ID)
}

// claimsRecord reports whether a verdict has the record that a Node names.
func claimsRecord(node *v1.Node, verdict *musterv1.ResolveNodeResponse) bool {
	return verdict.Instance != nil && namesRecord(node, verdict.Instance)
}

// ClaimRequest returns what to ask the daemon after its verdict on ResolveRequest, or nil if that verdict stands.
// The second answer replaces the first. Only a Node with a provisional claim can need it, as when its record is renamed.
func (p *Planner) ClaimRequest(node *v1.Node, verdict *musterv1.ResolveNodeResponse) *musterv1.ResolveNodeRequest {
	claimed := provisionalID(node)
	pointsToRecord := verdict.GetInstance() != nil || verdict.GetOutcome() == musterv1.ResolveNodeResponse_AMBIGUOUS
	if claimed == "" || pointsToRecord && Uninitialized(node) {
		return nil
	}
	req := p.ResolveRequest(node)
	req.ProviderId = claimed
	return req
}

// withoutLostClaim returns a new Node without its provisional claim and the addresses that came with it. It returns
// nil if there is no such claim, or if the verdict still names the claimed record.
func withoutLostClaim(node *v1.Node, verdict *musterv1.ResolveNodeResponse) *v1.Node {
	if provisionalID(node) == "" || !Uninitialized(node) || claimsRecord(node, verdict) {
		return nil
	}
	last, _ := readAnnotation(node)
	node = node.DeepCopy()
	delete(node.Annotations, nodekeys.SyncAnnotation)
	node.Status.Addresses = slices.DeleteFunc(node.Status.Addresses, func(a v1.NodeAddress) bool {
		return slices.Contains(last.Addresses, addressKind(a))
	})
	return node
}

// AnnotationForAddresses returns the sync annotation of a Node that has been given its planned addresses, and nothing
// else yet. It claims the planned record and owns those addresses, but owns the labels and taints that it did before.
func AnnotationForAddresses(node, planned *v1.Node) string {
	last, _ := readAnnotation(node)
	next, _ := readAnnotation(planned)
	next.Labels, next.Taints = last.Labels, last.Taints
	return next.String()
}
