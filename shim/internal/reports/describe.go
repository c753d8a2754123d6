package reports

import (
	"crypto/sha256"
	"encoding/binary"
	"strings"

	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/wire"
	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

var outcomes = map[nodeplan.Outcome]musterv1.InstanceNode_Outcome{
	nodeplan.Managed:   musterv1.InstanceNode_MANAGED,
	nodeplan.Waiting:   musterv1.InstanceNode_WAITING,
	nodeplan.Frozen:    musterv1.InstanceNode_FROZEN,
	nodeplan.Retired:   musterv1.InstanceNode_RETIRED,
	nodeplan.Foreign:   musterv1.InstanceNode_FOREIGN,
	nodeplan.Unmanaged: musterv1.InstanceNode_UNMANAGED,
	nodeplan.Excluded:  musterv1.InstanceNode_EXCLUDED,
}

// describe returns what a report says of a Node. It keeps the daemon's limits,
// because one value that is too long would have the whole report refused.
func describe(planner *nodeplan.Planner, node *v1.Node, last controller.SyncResult, drain *musterv1.DrainStatus) *musterv1.Node {
	if last.Outcome == "" {
		last.Outcome = guessOutcome(planner, node)
	}
	ready, _ := nodeplan.Readiness(node)
	facts := planner.ResolveRequest(node)
	n := &musterv1.Node{
		Name: node.Name, Ready: ready, Cordoned: node.Spec.Unschedulable || drain != nil,
		Outcome: outcomes[last.Outcome], InstanceId: last.InstanceID,
		Reason:     truncate(string(last.Notice.Reason), wire.MaxReportedWord),
		Message:    truncate(last.Notice.Message, wire.MaxReportedMessage),
		ProviderId: truncate(facts.ProviderId, wire.MaxReportedProviderID),
		SystemUuid: truncate(facts.SystemUuid, wire.MaxReportedWord),
		NodeIps:    facts.NodeIps[:min(len(facts.NodeIps), wire.MaxReportedIPs)],
		BootId:     new(truncate(node.Status.NodeInfo.BootID, wire.MaxReportedWord)),

		Drain: drain, NotReadyTime: nodeplan.NotReadyTime(node),
		ControlPlane:   trueOrUnset(nodeplan.IsControlPlane(node)),
		OutOfService:   trueOrUnset(nodeplan.HasTaint(node, v1.TaintNodeOutOfService)),
		CordonedByShim: trueOrUnset(node.Spec.Unschedulable && nodeplan.CordonedByShim(node)),
	}
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(n) // it fails only for text that is not UTF-8
	sum := sha256.Sum256(encoded)
	n.Hash = binary.BigEndian.Uint64(sum[:])
	return n
}

// trueOrUnset keeps false out of what the daemon stores and shows.
func trueOrUnset(value bool) *bool {
	if !value {
		return nil
	}
	return &value
}

// guessOutcome is for a Node that has not been resolved yet. Its report names no record, so the daemon finds its machine.
func guessOutcome(planner *nodeplan.Planner, node *v1.Node) nodeplan.Outcome {
	switch {
	case !planner.Selects(node):
		return nodeplan.Excluded
	case nodeplan.Uninitialized(node):
		return nodeplan.Waiting
	case nodeplan.BelongsToMuster(node):
		return nodeplan.Managed
	case node.Spec.ProviderID != "":
		return nodeplan.Foreign
	default:
		return nodeplan.Unmanaged
	}
}

// truncate returns at most limit bytes of valid UTF-8.
func truncate(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
