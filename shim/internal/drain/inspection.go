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
	order           *musterv1.Maintenance
	notDrainedCount int64     // the cordon's, when the inspection began
	pods            []*v1.Pod // those that have to go
	stranded        *v1.Pod   // the shim's own, if it is to be evicted and no other Node would take it
	volumes         []string  // those that have to be detached, once the pods are gone
	requests        int       // what the inspection has cost the API server
	err             error
}

func newInspection(cordon *cordon) *inspection {
	return &inspection{order: cordon.order.Load(), notDrainedCount: cordon.notDrainedCount.Load()}
}

func (l *inspection) drained() bool { return l.err == nil && len(l.pods)+len(l.volumes) == 0 }

// inspect reads from caches, unless they would make the Node count as drained, or do not show its cordon.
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
	if found.err == nil && !cordon.covers(node) {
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
		if stays(pod) {
			continue
		}
		found.pods = append(found.pods, pod)
		if found.order != nil && isShim(pod) && !hasFinished(pod) && !isEnding(pod) && c.hasNowhereToGo(pod) {
			found.stranded = pod
		}
	}
	if len(found.pods) > 0 {
		return nil
	}
	return c.findVolumes(ctx, found, node, list.Items)
}

// evictableNow returns the pods to evict. The shim's own come last, because the drain stops until another takes over.
func (l *inspection) evictableNow() []*v1.Pod {
	needsPermission := func(pod *v1.Pod) bool { return missingPermission(pod, l.order) != "" }
	if l.order == nil || slices.ContainsFunc(l.pods, needsPermission) {
		return nil
	}
	othersLeft := slices.ContainsFunc(l.pods, func(pod *v1.Pod) bool { return !isShim(pod) })
	return slices.DeleteFunc(slices.Clone(l.pods), func(pod *v1.Pod) bool {
		return isEnding(pod) || ignoresCordon(pod, l.order) || isShim(pod) && (othersLeft || l.stranded != nil)
	})
}

// status sums up an inspection, with the reasons for which evictions were last refused.
func (l *inspection) status(refusalOf func(*v1.Pod) string) *musterv1.DrainStatus {
	status := &musterv1.DrainStatus{Drained: l.drained(), Pods: int32(len(l.pods))}
	if l.err != nil {
		status.Message, status.Blocked = summarize([]string{explainError(l.err)}), apierrors.IsForbidden(l.err)
		return status
	}
	var forbidden, refused, others []string
	for _, pod := range l.pods {
		name := pod.Namespace + "/" + pod.Name
		switch missing := missingPermission(pod, l.order); {
		case isEnding(pod) && len(pod.Finalizers) > 0:
			others = append(others, name+" is ending, and has the finalizer "+pod.Finalizers[0])
		case isEnding(pod):
			others = append(others, name+" is ending")
		case missing != "":
			forbidden = append(forbidden, name+" "+missing)
		case pod == l.stranded:
			refused = append(refused, name+" is muster's own, and no other Node would take it")
		case ignoresCordon(pod, l.order):
			refused = append(refused, name+" tolerates the cordon and came during the maintenance, so evicting it would not help")
		case refusalOf(pod) != "":
			refused = append(refused, name+" cannot be evicted: "+refusalOf(pod))
		default:
			others = append(others, name+" is still there")
		}
	}
	for _, volume := range l.volumes {
		others = append(others, "the volume "+volume+" is still attached")
	}
	status.NeedsPermission, status.Blocked = len(forbidden) > 0, len(forbidden)+len(refused) > 0
	for _, lines := range [][]string{others, refused, forbidden} { // the most serious kind is the one that is named
		if len(lines) > 0 {
			status.Message = summarize(lines)
		}
	}
	return status
}

// explainError adds the way out to an error that comes from the shim's rights.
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
