package autoscaler

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-ccm/muster/internal/nodeplan"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/autoscaler/externalgrpc"
)

// gpuLabel marks the Nodes that the autoscaler counts as starting until their NVIDIA GPUs are allocatable.
// It is not one of NVIDIA's own labels, because a Node that offers only MIG devices has those too.
const gpuLabel = "muster/accelerator"

// otherErrorClass is the autoscaler's class for a failure that is not a lack of resources.
const otherErrorClass = 99

// A server answers the autoscaler.
type server struct {
	externalgrpc.UnimplementedCloudProviderServer
	*Autoscaler
	kube kubernetes.Interface
}

// Refresh begins each of the autoscaler's loops. Only an error from this call stops the loop cleanly.
func (s *server) Refresh(ctx context.Context, _ *externalgrpc.Empty) (*externalgrpc.Empty, error) {
	snap, err := s.poolCache.reload(ctx)
	if err == nil && !snap.mayScale { // the autoscaler would drain Nodes that it cannot have switched off
		err = status.Error(codes.PermissionDenied,
			"the shim's token may not scale; make one with muster token create --role ccm --scale")
	}
	return new(externalgrpc.Empty), err
}

func (s *server) Cleanup(context.Context, *externalgrpc.Empty) (*externalgrpc.Empty, error) {
	return new(externalgrpc.Empty), nil
}

func (s *server) NodeGroupGetOptions(context.Context, *externalgrpc.GroupQuery) (*externalgrpc.Empty, error) {
	return new(externalgrpc.Empty), nil
}

func (s *server) GPULabel(context.Context, *externalgrpc.Empty) (*externalgrpc.Label, error) {
	return &externalgrpc.Label{Label: gpuLabel}, nil
}

func (s *server) GetAvailableGPUTypes(context.Context, *externalgrpc.Empty) (*externalgrpc.Empty, error) {
	return new(externalgrpc.Empty), nil
}

func (s *server) NodeGroups(ctx context.Context, _ *externalgrpc.Empty) (*externalgrpc.Groups, error) {
	snap, err := s.poolCache.current(ctx)
	if err != nil {
		return nil, err
	}
	groups := new(externalgrpc.Groups)
	for _, p := range snap.pools {
		// Before 1.29, one group without a template stops the autoscaler for all of them.
		if len(p.scaled) > 0 || p.hasTemplate() {
			groups.Groups = append(groups.Groups, group{pool: p}.describe())
		}
		if len(p.kept) > 0 {
			groups.Groups = append(groups.Groups, group{pool: p, isKept: true}.describe())
		}
	}
	return groups, nil
}

// NodeGroupForNode gives no group for a machine that has been released. When the autoscaler restarts, it untaints every
// Node that has a group, and pods would land on a machine that is shutting down.
func (s *server) NodeGroupForNode(ctx context.Context, req *externalgrpc.NodeQuery) (*externalgrpc.GroupOfNode, error) {
	snap, err := s.poolCache.current(ctx)
	if err != nil {
		return nil, err
	}
	if m := snap.memberWithProviderID(req.Node.GetProviderId()); m != nil && m.Counted {
		return &externalgrpc.GroupOfNode{Group: m.group().describe()}, nil
	}
	return &externalgrpc.GroupOfNode{Group: new(externalgrpc.Group)}, nil
}

func (snap *snapshot) memberWithProviderID(providerID string) *member {
	return snap.memberOf(&v1.Node{Spec: v1.NodeSpec{ProviderID: providerID}})
}

func (s *server) group(ctx context.Context, id string) (group, error) {
	snap, err := s.poolCache.current(ctx)
	if err != nil {
		return group{}, err
	}
	return snap.group(id)
}

func (s *server) NodeGroupTargetSize(ctx context.Context, req *externalgrpc.GroupQuery) (*externalgrpc.TargetSize, error) {
	g, err := s.group(ctx, req.Id)
	if err != nil {
		return nil, err
	}
	return &externalgrpc.TargetSize{Size: int32(len(g.members()))}, nil
}

func (s *server) NodeGroupNodes(ctx context.Context, req *externalgrpc.GroupQuery) (*externalgrpc.Instances, error) {
	g, err := s.group(ctx, req.Id)
	if err != nil {
		return nil, err
	}
	list := new(externalgrpc.Instances)
	for _, m := range g.members() {
		state := &externalgrpc.Status{State: externalgrpc.Status_CREATING}
		switch m.Status.GetState() {
		case musterv1.PoolStatus_SERVING:
			state.State = externalgrpc.Status_RUNNING
		case musterv1.PoolStatus_FAILED:
			state.Failure = &externalgrpc.Failure{
				Code: "StartFailed", Message: m.Name + ": " + m.Status.Problem, Class: otherErrorClass,
			}
		}
		list.Instances = append(list.Instances, &externalgrpc.Instance{Id: m.ProviderId, Status: state})
	}
	return list, nil
}

func (s *server) NodeGroupTemplateNodeInfo(ctx context.Context, req *externalgrpc.GroupQuery) (*externalgrpc.Template, error) {
	g, err := s.group(ctx, req.Id)
	if err != nil {
		return nil, err
	}
	return g.pool.template()
}

func (s *server) NodeGroupIncreaseSize(ctx context.Context, req *externalgrpc.SizeChange) (*externalgrpc.Empty, error) {
	if req.Delta <= 0 {
		return nil, status.Errorf(codes.InvalidArgument, "delta: %d is not positive", req.Delta)
	}
	return s.scale(ctx, req)
}

func (s *server) NodeGroupDecreaseTargetSize(ctx context.Context, req *externalgrpc.SizeChange) (*externalgrpc.Empty, error) {
	if req.Delta > 0 {
		return nil, status.Errorf(codes.InvalidArgument, "delta: %d is not negative", req.Delta)
	}
	return s.scale(ctx, req)
}

func (s *server) scale(ctx context.Context, req *externalgrpc.SizeChange) (*externalgrpc.Empty, error) {
	g, err := s.group(ctx, req.Id)
	if err != nil {
		return nil, err
	}
	if g.isKept {
		return nil, status.Errorf(codes.FailedPrecondition, "the group %s has a fixed size; resize %s instead", req.Id, g.pool.Name)
	}
	defer s.reloadAfterWrite(ctx)
	_, err = s.daemon.ScaleMachinePool(ctx, &musterv1.ScaleMachinePoolRequest{Ref: req.Id, Delta: req.Delta})
	return new(externalgrpc.Empty), err
}

// reloadAfterWrite makes the next answer show a write, even one that has failed but may have happened.
func (s *server) reloadAfterWrite(ctx context.Context) {
	_, _ = s.poolCache.reload(ctx) // if this fails, the next call loads again
}

func (p *pool) hasTemplate() bool {
	return p.Status.GetTemplate() != nil && len(p.Status.Allocatable) > 0
}

// template describes the Node that a spare would become.
func (p *pool) template() (*externalgrpc.Template, error) {
	record := p.Status.GetTemplate()
	if !p.hasTemplate() {
		// An empty answer would crash the autoscaler, and any other error would stop it for all pools.
		return nil, status.Errorf(codes.Unimplemented,
			"the pool %[1]s has no members, or their cpu and memory are not known; see muster pool get %[1]s", p.Name)
	}
	name := "template-" + p.Name
	node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1.LabelHostname: name}}}
	maps.Copy(node.Labels, p.Status.NodeLabels)
	maps.Copy(node.Labels, nodeplan.LabelsOf(record))
	for _, t := range record.Taints {
		node.Spec.Taints = append(node.Spec.Taints, nodeplan.TaintOf(t))
	}
	resources := v1.ResourceList{}
	for name, text := range p.Status.Allocatable {
		quantity, err := resource.ParseQuantity(text)
		if err != nil {
			return nil, status.Errorf(codes.Unimplemented, "the allocatable %s of the pool %s: %v", name, p.Name, err)
		}
		resources[v1.ResourceName(name)] = quantity
	}
	node.Status = v1.NodeStatus{
		Allocatable: resources, Capacity: resources,
		Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
	}
	encoded, err := node.Marshal()
	return &externalgrpc.Template{NodeInfo: encoded, NodeBytes: encoded}, err
}

const (
	// fakeNodeAnnotation marks a Node that the autoscaler has made up, for a machine whose Node has not appeared in time.
	fakeNodeAnnotation = "k8s.io/cluster-autoscaler/fake-node-reason"
	// maxPerRelease is how many members the daemon releases in one call.
	maxPerRelease = 100
)

// NodeGroupDeleteNodes releases machines. The request has no UIDs or taints, so each Node is read from the API server.
func (s *server) NodeGroupDeleteNodes(ctx context.Context, req *externalgrpc.Deletion) (*externalgrpc.Empty, error) {
	snap, err := s.poolCache.reload(ctx) // the daemon wants the records' current etags
	if err != nil {
		return nil, err
	}
	g, err := snap.group(req.Id)
	if err != nil {
		return nil, err
	}
	defer s.reloadAfterWrite(ctx)
	for nodes := range slices.Chunk(req.Nodes, maxPerRelease) {
		release := &musterv1.ReleasePoolMembersRequest{Ref: g.pool.Name}
		for _, node := range nodes {
			m := snap.memberWithProviderID(node.GetProviderId())
			if err := s.addToRelease(ctx, release, m, node); err != nil {
				return nil, err
			}
		}
		if _, err := s.daemon.ReleasePoolMembers(ctx, release); err != nil {
			return nil, err
		}
	}
	return new(externalgrpc.Empty), nil
}

func (s *server) addToRelease(
	ctx context.Context, release *musterv1.ReleasePoolMembersRequest, m *member, requested *externalgrpc.Node,
) error {
	_, isFakeNode := requested.Annotations[fakeNodeAnnotation]
	isFakeNode = isFakeNode || requested.Name == requested.ProviderId
	if m == nil || m.pool.Name != release.Ref {
		if isFakeNode {
			return nil // it is from a list of up to two minutes ago
		}
		return status.Errorf(codes.FailedPrecondition, "the Node %q is not a member of the pool %s", requested.Name, release.Ref)
	}
	// The machine behind a fake Node has not been drained, whatever Node it may have by now.
	if isFakeNode {
		release.Abandoned = append(release.Abandoned, m.Id)
		return nil
	}
	node, err := readNode(ctx, s.kube, m, requested.Name)
	if err != nil || node == nil { // without a Node, this repeats a release that has finished
		return err
	}
	seen, err := observe(ctx, s.planWithoutCache, m, node)
	if err != nil {
		return err
	}
	seen.JustRead = true
	release.Drained = append(release.Drained, seen)
	return nil
}
