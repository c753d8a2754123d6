package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/muster-ccm/muster/internal/api/wire"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// maxNamed is how many pods or volumes a status names.
const maxNamed = 5

var errCordonEnded = errors.New("the Node has been uncordoned, restarted or replaced")

// An inspection is one reading of what is left on a Node.
type inspection struct {
	maintenance     *musterv1.Maintenance
	notDrainedCount int64     // the cordon's, when the inspection began
	pods            []*v1.Pod // those that the drain must remove
	unplaceableShim *v1.Pod   // the shim's own, if it is to be evicted and no other Node would take it
	volumes         []string  // those that have to be detached, once the pods are gone
	requests        int       // how many it has made to the API server
	err             error
}

func newInspection(cordon *cordon) *inspection {
	return &inspection{maintenance: cordon.maintenance.Load(), notDrainedCount: cordon.notDrainedCount.Load()}
}

func (i *inspection) drained() bool { return i.err == nil && len(i.pods)+len(i.volumes) == 0 }

// inspect reads from caches first. It makes consistent reads if the cached Node is not cordoned yet, or if the caches
// would change the Node's status to drained.
func (c *Controller) inspect(ctx context.Context, node *v1.Node, cordon *cordon) *inspection {
	if node.Spec.Unschedulable {
		found := newInspection(cordon)
		found.err = c.readPods(ctx, found, node, "0")
		if !found.drained() || cordon.status.Load().GetDrained() {
			return found
		}
	}
	found := newInspection(cordon)
	found.requests++
	node, found.err = c.readNode(ctx, node.Name)
	if found.err == nil && !cordon.appliesTo(node) {
		found.err = errCordonEnded
	}
	if found.err == nil {
		found.err = c.readPods(ctx, found, node, "")
	}
	return found
}

// readNode makes a consistent read, and ends the Node's cordon if it is over.
func (c *Controller) readNode(ctx context.Context, name string) (*v1.Node, error) {
	node, err := c.Kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot read the Node: %w", err)
	}
	c.cordons.observe(node)
	return node, nil
}

// readPods fills in an inspection. The resourceVersion "0" allows an old answer, and "" does not.
func (c *Controller) readPods(ctx context.Context, found *inspection, node *v1.Node, resourceVersion string) error {
	found.requests++
	list, err := c.Kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node.Name).String(), ResourceVersion: resourceVersion,
	})
	if err != nil {
		return fmt.Errorf("cannot list the Node's pods: %w", err)
	}
	for i := range list.Items {
		pod := &list.Items[i]
		if staysOnNode(pod) {
			continue
		}
		found.pods = append(found.pods, pod)
		if found.maintenance != nil && isShim(pod) && !hasFinished(pod) && !isTerminating(pod) && c.fitsNoNode(pod) {
			found.unplaceableShim = pod
		}
	}
	if len(found.pods) > 0 {
		return nil
	}
	return c.findVolumes(ctx, found, node, list.Items)
}

// evictableNow returns the pods to evict. The shim's own come last, because the drain stops until another takes over.
func (i *inspection) evictableNow() []*v1.Pod {
	needsPermission := func(pod *v1.Pod) bool { return missingPermission(pod, i.maintenance) != "" }
	if i.maintenance == nil || slices.ContainsFunc(i.pods, needsPermission) {
		return nil
	}
	othersLeft := slices.ContainsFunc(i.pods, func(pod *v1.Pod) bool { return !isShim(pod) })
	shimMustWait := othersLeft || i.unplaceableShim != nil
	return slices.DeleteFunc(slices.Clone(i.pods), func(pod *v1.Pod) bool {
		return isTerminating(pod) || ignoresCordon(pod, i.maintenance) || isShim(pod) && shimMustWait
	})
}

// status sums up an inspection, with the reasons for which evictions were last refused.
func (i *inspection) status(refusalOf func(*v1.Pod) string) *musterv1.DrainStatus {
	status := &musterv1.DrainStatus{Drained: i.drained(), Pods: int32(len(i.pods))}
	if i.err != nil {
		status.Message, status.Blocked = summarize([]string{explainError(i.err)}), apierrors.IsForbidden(i.err)
		return status
	}
	var needPermission, refused, others []string
	for _, pod := range i.pods {
		name := pod.Namespace + "/" + pod.Name
		switch missing := missingPermission(pod, i.maintenance); {
		case isTerminating(pod) && len(pod.Finalizers) > 0:
			others = append(others, name+" is ending, and has the finalizer "+pod.Finalizers[0])
		case isTerminating(pod):
			others = append(others, name+" is ending")
		case missing != "":
			needPermission = append(needPermission, name+" "+missing)
		case pod == i.unplaceableShim:
			refused = append(refused, name+" is muster's own, and no other Node would take it")
		case ignoresCordon(pod, i.maintenance):
			refused = append(refused, name+" tolerates the cordon and came during the maintenance, so evicting it would not help")
		case refusalOf(pod) != "":
			refused = append(refused, name+" cannot be evicted: "+refusalOf(pod))
		default:
			others = append(others, name+" is still there")
		}
	}
	for _, volume := range i.volumes {
		others = append(others, "the volume "+volume+" is still attached")
	}
	status.NeedsPermission, status.Blocked = len(needPermission) > 0, len(needPermission)+len(refused) > 0
	for _, lines := range [][]string{others, refused, needPermission} { // the most serious kind is the one that is named
		if len(lines) > 0 {
			status.Message = summarize(lines)
		}
	}
	return status
}

// explainError adds advice to an error that comes from the shim's RBAC rights.
func explainError(err error) string {
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "in API group") {
		return err.Error() + "; the chart grants the rights with config.drain.enabled"
	}
	return err.Error()
}

// summarize joins as many of the first lines as a report has room for, and counts the others.
func summarize(lines []string) string {
	const room = wire.MaxReportedMessage - len("; and 1000000 more")
	slices.Sort(lines)
	text, named := strings.ToValidUTF8(lines[0][:min(len(lines[0]), room)], ""), 1
	for named < min(len(lines), maxNamed) && len(text)+len("; ")+len(lines[named]) <= room {
		text += "; " + strings.ToValidUTF8(lines[named], "")
		named++
	}
	if named < len(lines) {
		text += fmt.Sprintf("; and %d more", len(lines)-named)
	}
	return text
}
