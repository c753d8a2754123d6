package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	cloudprovider "k8s.io/cloud-provider"
	cloudproviderapi "k8s.io/cloud-provider/api"

	"github.com/muster-ccm/muster/internal/nodeplan"
	"github.com/muster-ccm/muster/shim/internal/controller"
)

// An Action is something that upstream does to a Node because of the shim's answer.
type Action string

// The actions. Their texts complete "will not ... Node NAME".
const (
	Initialise       Action = "initialise"
	SetShutdownTaint Action = "set the shutdown taint on"
	Delete           Action = "delete"
)

// A WriteGuard ties each write of upstream's controllers to the Node that the shim was asked about.
//
// Upstream asks about a Node, and then writes to whichever Node has that name. If the Node is
// deleted in between and another machine joins under its name, that machine would get the old
// one's providerID, or be deleted. So each answer leaves a permit here, and the client that
// upstream is given has the API server check the write against it.
//
// One permit for each name and action is enough, since no two of upstream's workers have the same name at once.
type WriteGuard struct {
	// OnUpdateError is called when the API server fails a write that initialises a Node. Set it before upstream starts.
	OnUpdateError func(*v1.Node, error)

	mu      sync.Mutex
	permits map[string]map[Action]permit // by Node name
}

// A permit names the Node that an answer was about.
type permit = metav1.Preconditions

// NewWriteGuard returns a guard that allows nothing yet.
func NewWriteGuard() *WriteGuard { return &WriteGuard{permits: map[string]map[Action]permit{}} }

// Allow permits an action on this Node, and on no other Node of its name.
func (g *WriteGuard) Allow(what Action, node *v1.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.permits[node.Name] == nil {
		g.permits[node.Name] = map[Action]permit{}
	}
	g.permits[node.Name][what] = permit{UID: new(node.UID), ResourceVersion: new(node.ResourceVersion)}
}

func (g *WriteGuard) permitTo(what Action, name string) (permit, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	found, ok := g.permits[name][what]
	if !ok {
		return permit{}, replacedError(what, name)
	}
	return found, nil
}

// Forget drops the permits of a Node that has been deleted.
func (g *WriteGuard) Forget(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.permits, name)
}

func replacedError(what Action, name string) error {
	return fmt.Errorf("will not %s Node %s, because the Node that muster was asked about has been deleted", what, name)
}

// Wrap returns a builder whose clients need a permit to write to a Node.
func (g *WriteGuard) Wrap(builder cloudprovider.ControllerClientBuilder) cloudprovider.ControllerClientBuilder {
	return guardedBuilder{builder, g}
}

// Each of these replaces one step of ClientOrDie().CoreV1().Nodes().
type (
	guardedBuilder struct {
		cloudprovider.ControllerClientBuilder
		guard *WriteGuard
	}
	guardedClient struct {
		kubernetes.Interface
		guard *WriteGuard
	}
	guardedCore struct {
		typedcore.CoreV1Interface
		guard *WriteGuard
	}
	guardedNodes struct {
		typedcore.NodeInterface
		guard *WriteGuard
	}
)

func (b guardedBuilder) ClientOrDie(name string) kubernetes.Interface {
	client := b.ControllerClientBuilder.ClientOrDie(name)
	if name == controller.Component { // the shim's own writes are all conditional on a resource version
		return client
	}
	return guardedClient{client, b.guard}
}

func (c guardedClient) CoreV1() typedcore.CoreV1Interface {
	return guardedCore{c.Interface.CoreV1(), c.guard}
}

func (c guardedCore) Nodes() typedcore.NodeInterface {
	return guardedNodes{c.CoreV1Interface.Nodes(), c.guard}
}

// Update is how upstream initialises a Node. On a conflict it tries again with its old answer, and whichever Node has
// the name by then. But the answer and its providerID are only for the version that the shim was asked about.
func (n guardedNodes) Update(ctx context.Context, node *v1.Node, options metav1.UpdateOptions) (*v1.Node, error) {
	allowed, err := n.guard.permitTo(Initialise, node.Name)
	if err != nil {
		return nil, err
	}
	if node.UID != *allowed.UID {
		return nil, replacedError(Initialise, node.Name)
	}
	if node.ResourceVersion != *allowed.ResourceVersion {
		return nil, fmt.Errorf("the Node %s has changed, so muster must be asked about it again", node.Name)
	}
	written, err := n.NodeInterface.Update(ctx, node, options)
	if err != nil {
		n.guard.OnUpdateError(node, err)
	}
	return written, err
}

// Patch is how upstream sets the shutdown taint. It also removes that taint from a Ready Node this
// way. It does not ask the shim about that, so it needs no permit.
//
// Upstream's patch of the addresses, after it has initialised a Node, is never sent: the Node has them already.
func (n guardedNodes) Patch(
	ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string,
) (*v1.Node, error) {
	if slices.Contains(subresources, "status") {
		return new(v1.Node), nil
	}
	var patched v1.Node
	if err := json.Unmarshal(data, &patched); err != nil {
		return nil, err
	}
	if !nodeplan.HasTaint(&patched, cloudproviderapi.TaintNodeShutdown) {
		return n.NodeInterface.Patch(ctx, name, kind, data, options, subresources...)
	}

	allowed, err := n.guard.permitTo(SetShutdownTaint, name)
	if err != nil {
		return nil, err
	}
	data, err = withUID(data, *allowed.UID)
	if err != nil {
		return nil, err
	}
	return n.NodeInterface.Patch(ctx, name, kind, data, options, subresources...)
}

// withUID makes a merge patch fail on any other object, since a UID cannot be changed.
func withUID(data []byte, uid types.UID) ([]byte, error) {
	var patch controller.Patch
	if err := json.Unmarshal(data, &patch); err != nil {
		return nil, err
	}
	return controller.EncodePatch(patch, "uid", string(uid))
}

// Delete also fails if the Node has changed since the shim read it, such as by becoming Ready.
func (n guardedNodes) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	allowed, err := n.guard.permitTo(Delete, name)
	if err != nil {
		return err
	}
	options.Preconditions = &allowed
	return n.NodeInterface.Delete(ctx, name, options)
}
