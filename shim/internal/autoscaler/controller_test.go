package autoscaler

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/internal/text/bootid"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/controller/controllertest"
)

// A faultyDaemon has pools and members whose names say how it answers for them.
type faultyDaemon struct {
	musterv1.MachinePoolServiceClient
	musterv1.ScalingServiceClient
	// advanced has the last *musterv1.Observation of each member that it has advanced, by id.
	advanced sync.Map
}

func (*faultyDaemon) ListMachinePools(context.Context, *musterv1.ListMachinePoolsRequest, ...grpc.CallOption,
) (*musterv1.ListMachinePoolsResponse, error) {
	return &musterv1.ListMachinePoolsResponse{MachinePools: []*musterv1.MachinePool{{Name: "deleted"}, {Name: "huge"}, {Name: "p"}}}, nil
}

func (*faultyDaemon) ListPoolMembers(_ context.Context, req *musterv1.ListPoolMembersRequest, _ ...grpc.CallOption,
) (*musterv1.ListPoolMembersResponse, error) {
	if code := map[string]codes.Code{"deleted": codes.NotFound, "huge": codes.ResourceExhausted}[req.Ref]; code != codes.OK {
		return nil, status.Error(code, req.Ref)
	}
	list := new(musterv1.ListPoolMembersResponse)
	for _, id := range []string{"hangs", "refused", "bad-node", "fine", "own"} {
		list.Members = append(list.Members, &musterv1.PoolMember{
			Id: id, Etag: "1", ProviderId: nodekeys.ProviderID(id), Status: &musterv1.PoolStatus{State: musterv1.PoolStatus_SERVING},
		})
	}
	return list, nil
}

func (d *faultyDaemon) AdvancePoolMember(ctx context.Context, req *musterv1.AdvancePoolMemberRequest, _ ...grpc.CallOption,
) (*musterv1.AdvancePoolMemberResponse, error) {
	switch req.Observation.Id {
	case "hangs":
		<-ctx.Done()
		return nil, ctx.Err()
	case "refused":
		return nil, status.Error(codes.InvalidArgument, "refused")
	}
	d.advanced.Store(req.Observation.Id, req.Observation)
	return new(musterv1.AdvancePoolMemberResponse), nil
}

func (d *faultyDaemon) awaitAdvanced(t *testing.T, id string) *musterv1.ObservedNode {
	t.Helper()
	var seen any
	err := wait.PollUntilContextTimeout(t.Context(), time.Millisecond, 30*time.Second, true, func(context.Context) (found bool, _ error) {
		seen, found = d.advanced.Load(id)
		return found, nil
	})
	if err != nil {
		t.Fatalf("%s was never advanced", id)
	}
	return seen.(*musterv1.Observation).Node
}

func nodeOf(id string) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: id}, Spec: v1.NodeSpec{ProviderID: nodekeys.ProviderID(id)}}
}

// startAdvancing lists the pools once, and advances their members until the test ends.
func startAdvancing(t *testing.T, env controllertest.Env) (*Controller, *faultyDaemon) {
	daemon := new(faultyDaemon)
	env.Daemon.MachinePoolServiceClient, env.Daemon.ScalingServiceClient = daemon, daemon
	a := &Autoscaler{poolCache: &poolCache{daemon: env.Daemon}}
	c := a.NewController(env.Env, func(_ context.Context, node *v1.Node) (nodeplan.Plan, error) {
		if node.Name == "bad-node" {
			return nodeplan.Plan{}, status.Error(codes.InvalidArgument, "it cannot be resolved")
		}
		return nodeplan.Plan{}, nil
	})
	c.poolCache.setOnLoad(c.queueChanges)
	if _, err := c.poolCache.reload(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.members.Work(t.Context(), workers, c.advance)
	return c, daemon
}

func TestABadPoolMemberOrNodeDoesNotStopTheOthers(t *testing.T) {
	stopping := nodeOf("member-of-huge")
	stopping.Spec.Taints = []v1.Taint{{Key: nodekeys.StoppingTaint, Effect: v1.TaintEffectNoSchedule}}
	env := controllertest.NewEnv(t, nodeOf("bad-node"), nodeOf("fine"), stopping)
	c, daemon := startAdvancing(t, env)
	daemon.awaitAdvanced(t, "fine")

	if got := fmt.Sprint(c.snapshot.Load().skipped); !strings.Contains(got, "the pool huge") || strings.Contains(got, "deleted") {
		t.Errorf("the problem to log is %q", got)
	}
	if err := c.syncNode(t.Context(), stopping.Name); err != nil || env.Patches() != nil {
		t.Errorf("a Node of the pool that is left out got the patches %v (%v)", env.Patches(), err)
	}
}

func TestTheShimSaysWhichNodeItRunsOn(t *testing.T) {
	own, other := nodeOf("own"), nodeOf("fine")
	own.Status.NodeInfo.BootID, other.Status.NodeInfo.BootID = bootid.Read(), "another"
	if own.Status.NodeInfo.BootID == "" {
		t.Skip("this system has no boot id")
	}
	_, daemon := startAdvancing(t, controllertest.NewEnv(t, own, other))
	if a, b := daemon.awaitAdvanced(t, "own"), daemon.awaitAdvanced(t, "fine"); !a.RunsShim || b.RunsShim || b.BootId != "another" {
		t.Errorf("its own Node is %v, and the other %v", a, b)
	}
}
