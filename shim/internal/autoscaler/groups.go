package autoscaler

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/shim/internal/autoscaler/externalgrpc"
)

// The autoscaler sees a pool as two node groups. The Nodes that must stay are in the second, whose size is fixed.
//
// Refusing to release such a Node would not do, because the autoscaler would drain it again at each scan. Nor would its
// annotation scale-down-disabled: a person who sets that while the shim has it set changes nothing on the Node, so the
// shim would later remove their annotation. And a Node that loses its group during a drain can crash the autoscaler.

// keptSuffix follows the pool's name in the second group's id. No pool's name has a colon.
const keptSuffix = ":kept"

// A group is one of a pool's two node groups.
type group struct {
	pool   *pool
	isKept bool
}

// isKept leaves out a member without a Node, because the autoscaler cannot give up on one in a group of fixed size.
func (m *member) isKept() bool {
	return m.ScaleDownDisabled && m.Status.GetState() == musterv1.PoolStatus_SERVING && m.NodeName != ""
}

func (m *member) group() group { return group{m.pool, m.isKept()} }

// group also finds a kept group that is empty, since the autoscaler may have listed it a moment ago.
func (snap *snapshot) group(id string) (group, error) {
	name, isKept := strings.CutSuffix(id, keptSuffix)
	for _, p := range snap.pools {
		if p.Name == name {
			return group{p, isKept}, nil
		}
	}
	return group{}, status.Errorf(codes.NotFound, "this cluster has no machine pool %q; see muster pool list", name)
}

func (g group) members() []*member {
	if g.isKept {
		return g.pool.kept
	}
	return g.pool.scaled
}

// describe shares the pool's limits between its groups.
func (g group) describe() *externalgrpc.Group {
	p, kept := g.pool, int32(len(g.pool.kept))
	debug := fmt.Sprintf("the machine pool %[1]s; see muster pool get %[1]s", p.Name)
	if g.isKept {
		debug = "the Nodes that must stay in " + debug
		return &externalgrpc.Group{Id: p.Name + keptSuffix, MinSize: kept, MaxSize: kept, Debug: debug}
	}
	maxSize := max(p.Status.GetMaxSize()-kept, int32(len(p.scaled)))
	return &externalgrpc.Group{Id: p.Name, MinSize: min(max(p.MinSize-kept, 0), maxSize), MaxSize: maxSize, Debug: debug}
}
