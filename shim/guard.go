package shim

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
)

// An action is something that upstream does to a Node on the shim's answer.
type action string

const (
	actionInitialise action = "initialise"
	actionShutDown   action = "set the shutdown taint on"
	actionDelete     action = "delete"
)

// A writeGuard ties each write of upstream's controllers to the Node that the shim was asked about.
//
// Upstream asks about a Node, and then writes to whichever Node has that name. If the Node is
// deleted in between and another machine joins under its name, that machine would get the old
// one's addresses, or be deleted. So each answer leaves a permit here, and the client that
// upstream is given has the API server check the write against it.
//
// One permit for each name and action is enough, since upstream has a name in one worker at a time.
type writeGuard struct {
	mu      sync.Mutex
	permits map[string]map[action]permit // by Node name
}

// A permit names the Node that an answer was about.
type permit struct {
	uid             types.UID
	resourceVersion string
}

func newWriteGuard() *writeGuard { return &writeGuard{permits: map[string]map[action]permit{}} }

func (g *writeGuard) allow(what action, node *v1.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.permits[node.Name] == nil {
		g.permits[node.Name] = map[action]permit{}
	}
	g.permits[node.Name][what] = permit{node.UID, node.ResourceVersion}
}

func (g *writeGuard) permitTo(what action, name string) (permit, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	found, ok := g.permits[name][what]
	if !ok {
		return permit{}, replacedError(what, name)
	}
	return found, nil
}

// forget is for a name that no Node has any longer.
func (g *writeGuard) forget(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.permits, name)
}

func replacedError(what action, name string) error {
	return fmt.Errorf("will not %s Node %s, because the Node that muster was asked about has been deleted", what, name)
}

// within returns a builder whose clients are the same but for their writes to Nodes.
func (g *writeGuard) within(builder cloudprovider.ControllerClientBuilder) cloudprovider.ControllerClientBuilder {
	return guardedBuilder{builder, g}
}

// Each of these replaces one step of ClientOrDie().CoreV1().Nodes().
type (
	guardedBuilder struct {
		cloudprovider.ControllerClientBuilder
		guard *writeGuard
	}
	guardedClient struct {
		kubernetes.Interface
		guard *writeGuard
	}
	guardedCore struct {
		typedcore.CoreV1Interface
		guard *writeGuard
	}
	guardedNodes struct {
		typedcore.NodeInterface
		guard *writeGuard
	}
)

func (b guardedBuilder) ClientOrDie(name string) kubernetes.Interface {
	client := b.ControllerClientBuilder.ClientOrDie(name)
	if name == component { // the shim's own writes all name a resource version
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

// Update is how upstream lifts the cloud taint.
func (n guardedNodes) Update(ctx context.Context, node *v1.Node, options metav1.UpdateOptions) (*v1.Node, error) {
	allowed, err := n.guard.permitTo(actionInitialise, node.Name)
	if err != nil {
		return nil, err
	}
	if node.UID != allowed.uid {
		return nil, replacedError(actionInitialise, node.Name)
	}
	return n.NodeInterface.Update(ctx, node, options)
}

// Patch is how upstream sets addresses and the shutdown taint. It also lifts that taint from
// a Ready Node this way, for which it does not ask and needs no permit.
func (n guardedNodes) Patch(
	ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string,
) (*v1.Node, error) {
	var patched v1.Node
	if err := json.Unmarshal(data, &patched); err != nil {
		return nil, err
	}
	var what action
	switch {
	case slices.Contains(subresources, "status"):
		what = actionInitialise
	case slices.ContainsFunc(patched.Spec.Taints, isShutdown):
		what = actionShutDown
	default:
		return n.NodeInterface.Patch(ctx, name, kind, data, options, subresources...)
	}

	allowed, err := n.guard.permitTo(what, name)
	if err != nil {
		return nil, err
	}
	data, err = withUID(data, allowed.uid)
	if err != nil {
		return nil, err
	}
	return n.NodeInterface.Patch(ctx, name, kind, data, options, subresources...)
}

// withUID makes a merge patch fail on any other object, since a UID cannot be changed.
func withUID(data []byte, uid types.UID) ([]byte, error) {
	var patch object
	if err := json.Unmarshal(data, &patch); err != nil {
		return nil, err
	}
	metadata, ok := patch["metadata"].(object)
	if !ok {
		metadata = object{}
		patch["metadata"] = metadata
	}
	metadata["uid"] = uid
	return json.Marshal(patch)
}

// Delete also fails if the Node has changed since the shim read it, such as by becoming Ready.
func (n guardedNodes) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	allowed, err := n.guard.permitTo(actionDelete, name)
	if err != nil {
		return err
	}
	options.Preconditions = &metav1.Preconditions{UID: &allowed.uid, ResourceVersion: &allowed.resourceVersion}
	return n.NodeInterface.Delete(ctx, name, options)
}
