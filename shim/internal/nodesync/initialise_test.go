package nodesync

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
	"github.com/muster-ccm/muster/shim/internal/upstream"
)

// An inventory matches every Node with one record.
type inventory struct {
	musterv1.InventoryServiceClient
	record *musterv1.Instance
}

func (i inventory) ResolveNode(
	context.Context, *musterv1.ResolveNodeRequest, ...grpc.CallOption,
) (*musterv1.ResolveNodeResponse, error) {
	return matching(nil, i.record).Verdict, nil
}

// withClaimedNode returns a controller whose cache shows a new Node after its first write.
func withClaimedNode(t *testing.T, record *musterv1.Instance) (*Controller, *v1.Node) {
	env := controllertest.NewEnv(t)
	env.Daemon.InventoryServiceClient = inventory{record: record}
	c := New(env.Env, upstream.NewNodeFilter(nil), upstream.NewWriteGuard(), 1)
	t.Cleanup(c.queue.ShutDown)
	node := newNode("n")
	planned := env.Planner.Plan(matching(node, record)).Node
	node.Annotations, node.Status = planned.Annotations, planned.Status
	env.Cache(node)
	return c, node
}

// The annotation claims only the record's id, and its providerID may meanwhile be moved to another record.
func TestAProviderIDIsReservedWhileUpstreamWritesIt(t *testing.T) {
	record, other := newRecord("m"), newRecord("other")
	record.ProviderId, other.ProviderId = "metal://1", "metal://1"
	c, node := withClaimedNode(t, record)
	metadata, err := c.ApproveInitialisation(t.Context(), node)
	if err != nil || metadata == nil || metadata.ProviderID != "metal://1" {
		t.Fatalf("got %v and %v", metadata, err)
	}
	if plan := c.claims.planAndReserve(matching(newNode("second"), other)); plan.Outcome != nodeplan.Waiting {
		t.Errorf("a second Node with that providerID is %s", plan.Outcome)
	}
}

func TestANodeWhoseRecordChangedAfterTheHandOverIsSyncedAndNotInitialised(t *testing.T) {
	record := newRecord("m")
	c, node := withClaimedNode(t, record)
	record.Taints = []*musterv1.Taint{{Key: "late", Effect: "NoSchedule"}}
	metadata, err := c.ApproveInitialisation(t.Context(), node)
	if err != nil || metadata != nil || c.queue.Len() != 1 {
		t.Errorf("got %v and %v, with %d Nodes queued", metadata, err, c.queue.Len())
	}
}
