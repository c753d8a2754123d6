package scaling

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/muster-ccm/muster/internal/testing/bmcsim"
	"github.com/muster-ccm/muster/internal/testing/rig"
)

// A Kubelet keeps a Node in step with a simulated machine's power. Like a real one, it registers once for each boot.
// It also does the controller manager's part, which is to notice that the Node has gone silent.
type Kubelet struct {
	*bmcsim.Machine
	Name string
	// CannotJoin makes the machine boot without registering.
	CannotJoin atomic.Bool
}

// Run follows the machine until ctx ends.
func (k *Kubelet) Run(ctx context.Context, kube kubernetes.Interface) {
	running := false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		shouldRun := k.IsOn() && !k.CannotJoin.Load()
		if shouldRun != running && k.report(ctx, kube, shouldRun) == nil {
			running = shouldRun
		}
	}, 20*time.Millisecond)
}

func (k *Kubelet) report(ctx context.Context, kube kubernetes.Interface, running bool) error {
	nodes, status := kube.CoreV1().Nodes(), v1.ConditionUnknown
	if running {
		status = v1.ConditionTrue
		if _, err := nodes.Create(ctx, k.newNode(), metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}}`,
		status, time.Now().UTC().Format(time.RFC3339))
	_, err := nodes.Patch(ctx, k.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if apierrors.IsNotFound(err) && !running {
		return nil
	}
	return err
}

func (k *Kubelet) newNode() *v1.Node {
	node := rig.NewNode(k.Name)
	node.Labels[v1.LabelArchStable] = "amd64"
	node.Status.NodeInfo.SystemUUID = k.UUID
	node.Status.Allocatable = v1.ResourceList{
		v1.ResourceCPU: resource.MustParse("4"), v1.ResourceMemory: resource.MustParse("16Gi"), v1.ResourcePods: resource.MustParse("110"),
	}
	node.Status.Capacity = node.Status.Allocatable
	return node
}

// NewPod returns a pod that fills one Kubelet's Node.
func NewPod(name string) *v1.Pod {
	return &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: v1.PodSpec{AutomountServiceAccountToken: new(false), Containers: []v1.Container{{
			Name: "work", Image: "work",
			Resources: v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceCPU: resource.MustParse("3")}},
		}}},
	}
}
