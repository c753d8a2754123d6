// Package controller has what the shim's controllers share: their clients and caches, a work queue, Events, and
// conditional patches. It holds no rules about Nodes.
package controller

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/nodeplan"
)

const (
	// Component is the shim's name as a client, as a field manager and as the source of Events.
	Component = "muster-ccm"
	// CallTimeout bounds one attempt at one object.
	CallTimeout = 15 * time.Second
	// RecheckInterval is how soon an object that has a notice is looked at again. This catches
	// what no watch reports: another cluster's record may change, and Events expire.
	RecheckInterval = time.Minute
)

// An Env is what every controller is given.
type Env struct {
	Daemon  *client.Client
	Planner *nodeplan.Planner
	Kube    kubernetes.Interface
	// Informers is started by the controller manager, after every controller's New has returned.
	Informers informers.SharedInformerFactory
	// NodeInformer has every Node of the cluster, with only the fields that trimNode keeps.
	NodeInformer cache.TypedSharedIndexInformer[*v1.Node]
	// Claimants returns the cached Nodes whose nodeplan.ClaimKeys include a key.
	Claimants func(key string) []*v1.Node
}

// NewEnv must be called before the informers start.
func NewEnv(
	daemon *client.Client, planner *nodeplan.Planner, kube kubernetes.Interface, factory informers.SharedInformerFactory,
) *Env {
	nodes := factory.Core().V1().Nodes().TypedInformer()
	utilruntime.Must(nodes.SetTransform(trimNode))
	return &Env{
		Daemon: daemon, Planner: planner, Kube: kube,
		Informers: factory, NodeInformer: nodes, Claimants: AddIndex(nodes, "claim", nodeplan.ClaimKeys),
	}
}

// CachedNode returns nil if the cache has no Node of that name.
func (e *Env) CachedNode(name string) *v1.Node { return Cached(e.NodeInformer, name) }

// trimNode saves memory by dropping what no controller reads. Writing such a Node back loses nothing: an update
// without managedFields leaves them as they are, and the status is only ever patched.
func trimNode(object any) (any, error) {
	if node, ok := object.(*v1.Node); ok {
		ready := slices.DeleteFunc(node.Status.Conditions, func(c v1.NodeCondition) bool { return c.Type != v1.NodeReady })
		node.ManagedFields = nil
		if !node.Spec.Unschedulable { // only a drain reads these
			node.Status.VolumesAttached, node.Status.VolumesInUse = nil, nil
		}
		node.Status = v1.NodeStatus{
			Addresses:   node.Status.Addresses,
			Allocatable: node.Status.Allocatable,
			NodeInfo:    v1.NodeSystemInfo{SystemUUID: node.Status.NodeInfo.SystemUUID, BootID: node.Status.NodeInfo.BootID},
			Conditions:  slices.Clone(ready),

			VolumesAttached: node.Status.VolumesAttached,
			VolumesInUse:    node.Status.VolumesInUse,
		}
	}
	return object, nil
}

// NodeDiffers reports whether two versions of a Node differ in identity, readiness, labels, annotations or spec.
func NodeDiffers(a, b *v1.Node) bool {
	aReady, _ := nodeplan.Readiness(a)
	bReady, _ := nodeplan.Readiness(b)
	return a.UID != b.UID || aReady != bReady || a.Status.NodeInfo.SystemUUID != b.Status.NodeInfo.SystemUUID ||
		!maps.Equal(a.Labels, b.Labels) || !maps.Equal(a.Annotations, b.Annotations) ||
		!equality.Semantic.DeepEqual(a.Spec, b.Spec)
}

// A PlanFunc asks the daemon about a Node, and returns its plan. The plan is for reading: only nodesync applies plans.
type PlanFunc func(context.Context, *v1.Node) (nodeplan.Plan, error)

// A SyncResult is what a Node's last sync found.
type SyncResult struct {
	// Outcome is empty if the Node has not been resolved yet.
	Outcome nodeplan.Outcome
	// InstanceID is set if the Node is Managed or Retired.
	InstanceID string
	// Notice is the first of the Node's current notices, if it has any.
	Notice nodeplan.Notice
}

// A Patch is a JSON merge patch, or an object within one.
type Patch = map[string]any

// EncodePatch sets one field of a patch's metadata, and returns the patch as JSON. If that field is uid or
// resourceVersion, the API server refuses the patch unless the object has the same value.
func EncodePatch(patch Patch, field, value string) ([]byte, error) {
	metadata, ok := patch["metadata"].(Patch)
	if !ok {
		metadata = Patch{}
		patch["metadata"] = metadata
	}
	metadata[field] = value
	return json.Marshal(patch)
}

// PatchNode fails with a conflict if the Node has changed since this copy of it was read.
func (e *Env) PatchNode(ctx context.Context, node *v1.Node, patch Patch) (*v1.Node, error) {
	return e.patchNode(ctx, node, types.MergePatchType, patch)
}

// PatchNodeStatus is PatchNode for the status. It takes a strategic merge patch, which costs the API server less.
func (e *Env) PatchNodeStatus(ctx context.Context, node *v1.Node, patch Patch) (*v1.Node, error) {
	return e.patchNode(ctx, node, types.StrategicMergePatchType, patch, "status")
}

func (e *Env) patchNode(
	ctx context.Context, node *v1.Node, kind types.PatchType, patch Patch, subresource ...string,
) (*v1.Node, error) {
	data, err := EncodePatch(patch, "resourceVersion", node.ResourceVersion)
	if err != nil {
		return nil, err
	}
	return e.Kube.CoreV1().Nodes().Patch(ctx, node.Name, kind, data, metav1.PatchOptions{FieldManager: Component}, subresource...)
}

// ClusterUID reads the UID of the namespace kube-system, which tells this cluster from another with the same name.
func (e *Env) ClusterUID(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	namespace, err := e.Kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return string(namespace.UID), nil
}
