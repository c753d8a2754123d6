package drain

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"
	v1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// evictTimeout bounds one round of a Node's evictions. It is longer than an admission webhook may take.
const evictTimeout = 35 * time.Second

// evictAll tries once to evict each pod. It marks the evicted ones as terminating, and notes why others were refused.
func (c *Controller) evictAll(ctx context.Context, cordon *cordon, maintenance *musterv1.Maintenance, pods []*v1.Pod) error {
	ctx, cancel := context.WithTimeout(ctx, evictTimeout)
	defer cancel()
	refusals := map[types.UID]string{}
	for _, pod := range pods {
		refusals[pod.UID] = cordon.refusalOf(pod) // in case this round does not reach it
	}
	defer cordon.refusals.Store(&refusals)

	// In a fixed order, a pod whose eviction hangs would always use up the time of the same others.
	rand.Shuffle(len(pods), func(i, j int) { pods[i], pods[j] = pods[j], pods[i] })
	for _, pod := range pods {
		node := c.CachedNode(cordon.name)
		if ctx.Err() != nil || !cordon.appliesTo(node) {
			return nil
		}
		latest, err := c.requestedDrain(ctx, node)
		if !proto.Equal(latest, maintenance) {
			return err
		}
		err = c.evict(ctx, pod)
		switch {
		case err == nil:
			klog.InfoS("Evicted pod", "node", node.Name, "pod", klog.KObj(pod))
			pod.DeletionTimestamp = new(metav1.Now())
			delete(refusals, pod.UID)
		case apierrors.IsNotFound(err), apierrors.IsConflict(err): // the next inspection shows what has become of the pod
			delete(refusals, pod.UID)
		default:
			refusals[pod.UID] = describeRefusal(err)
		}
	}
	return nil
}

// postEviction evicts the pod with this UID, and not a later one of the same name. It turns off client-go's retries,
// which would each wait ten seconds while a PodDisruptionBudget is being processed.
func (c *Controller) postEviction(ctx context.Context, pod *v1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	return c.Kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
}

// describeRefusal prefers the error's cause, because only that names the PodDisruptionBudget.
func describeRefusal(err error) string {
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return cause.Message
	}
	return explainError(err)
}
