package autoscaler

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/autoscaler/externalgrpc"
)

const (
	// standInAnnotation marks a Node that the autoscaler has made up, for a machine that it has waited for in vain.
	standInAnnotation = "k8s.io/cluster-autoscaler/fake-node-reason"
	// maxReleased is how many members the daemon releases in one call.
	maxReleased = 100
)

// NodeGroupDeleteNodes releases machines. The request has no UIDs or taints, so each Node is read from the API server.
func (s *server) NodeGroupDeleteNodes(ctx context.Context, req *externalgrpc.Deletion) (*externalgrpc.Empty, error) {
	l, err := s.catalog.reload(ctx) // the daemon wants the records' current etags
	if err != nil {
		return nil, err
	}
	p, err := l.pool(req.Id)
	if err != nil {
		return nil, err
	}
	defer s.showWrite(ctx)
	for nodes := range slices.Chunk(req.Nodes, maxReleased) {
		release := &musterv1.ReleasePoolMembersRequest{Ref: p.Name}
		for _, node := range nodes {
			if err := s.addToRelease(ctx, release, l.memberOf(withProviderID(node)), node); err != nil {
				return nil, err
			}
		}
		if _, err := s.daemon.ReleasePoolMembers(ctx, release); err != nil {
			return nil, err
		}
	}
	return new(externalgrpc.Empty), nil
}

func (s *server) addToRelease(ctx context.Context, release *musterv1.ReleasePoolMembersRequest, m *member, named *externalgrpc.Node) error {
	_, isStandIn := named.Annotations[standInAnnotation]
	isStandIn = isStandIn || named.Name == named.ProviderId
	if m == nil || m.pool.Name != release.Ref {
		if isStandIn {
			return nil // it is from a list of up to two minutes ago
		}
		return status.Errorf(codes.FailedPrecondition, "the Node %q is not a member of the pool %s", named.Name, release.Ref)
	}
	// The machine behind a stand-in has not been drained, whatever Node it may have by now.
	if isStandIn {
		release.Abandoned = append(release.Abandoned, m.Id)
		return nil
	}
	node, err := readNode(ctx, s.kube, m, named.Name)
	if err != nil || node == nil { // without a Node, this repeats a release that has finished
		return err
	}
	seen, err := observe(ctx, s.planAlone, m, node)
	if err != nil {
		return err
	}
	seen.JustRead = true
	release.Drained = append(release.Drained, seen)
	return nil
}
