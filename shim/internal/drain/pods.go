package drain

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// staysOnNode reports whether a drain leaves a pod alone, as kubectl drain --ignore-daemonsets does. Unlike kubectl, it does
// not ask whether the DaemonSet still exists: if not, the garbage collector is about to delete the pod.
func staysOnNode(pod *v1.Pod) bool {
	if metav1.HasAnnotation(pod.ObjectMeta, v1.MirrorPodAnnotationKey) {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.APIVersion == "apps/v1" && owner.Kind == "DaemonSet" && !hasFinished(pod)
}

func hasFinished(pod *v1.Pod) bool {
	return pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

func isTerminating(pod *v1.Pod) bool { return pod.DeletionTimestamp != nil }

// missingPermission says what evicting a pod would lose that the maintenance does not allow, or returns "".
func missingPermission(pod *v1.Pod, maintenance *musterv1.Maintenance) string {
	if maintenance == nil || hasFinished(pod) || isTerminating(pod) {
		return ""
	}
	unmanaged := metav1.GetControllerOfNoCopy(pod) == nil && !maintenance.Drain.DeleteUnmanagedPods
	// The shim's own emptyDirs hold nothing that it needs again.
	hasData := slices.ContainsFunc(pod.Spec.Volumes, func(v v1.Volume) bool { return v.EmptyDir != nil }) &&
		!isShim(pod) && !maintenance.Drain.DeleteEmptydirData
	switch {
	case unmanaged && hasData:
		return "has no controller and has an emptyDir (allow that with --delete-unmanaged-pods and --delete-emptydir-data)"
	case unmanaged:
		return "has no controller (allow that with --delete-unmanaged-pods)"
	case hasData:
		return "has an emptyDir (allow that with --delete-emptydir-data)"
	default:
		return ""
	}
}

// ignoresCordon reports whether a controller has put a pod on the Node during the maintenance, and would do so again
// after each eviction. If two clocks differ, such a pod is only evicted a few times more, or once less.
func ignoresCordon(pod *v1.Pod, maintenance *musterv1.Maintenance) bool {
	if maintenance.GetStartTime() == nil || hasFinished(pod) || metav1.GetControllerOfNoCopy(pod) == nil {
		return false
	}
	isNew := !pod.CreationTimestamp.Time.Before(maintenance.StartTime.AsTime().Truncate(time.Second))
	return isNew && slices.ContainsFunc(pod.Spec.Tolerations, func(t v1.Toleration) bool {
		return (t.Key == "" || t.Key == v1.TaintNodeUnschedulable) && t.Value == "" &&
			(t.Effect == "" || t.Effect == v1.TaintEffectNoSchedule)
	})
}
