package drain

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// attachedVolumes returns the volumes that the controller manager or the kubelet lists for a Node, in order.
func attachedVolumes(node *v1.Node) (names []string) {
	for _, volume := range node.Status.VolumesAttached {
		names = append(names, string(volume.Name))
	}
	for _, name := range node.Status.VolumesInUse {
		names = append(names, string(name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// findVolumes gives an inspection the Node's volumes, apart from those of the pods that stay.
func (c *Controller) findVolumes(ctx context.Context, found *inspection, node *v1.Node, staying []v1.Pod) error {
	found.volumes = attachedVolumes(node)
	for _, pod := range staying {
		for _, volume := range pod.Spec.Volumes {
			if len(found.volumes) == 0 {
				return nil
			}
			name, err := c.attachedName(ctx, found, &pod, volume)
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("cannot read the volume %s of %s/%s: %w", volume.Name, pod.Namespace, pod.Name, err)
			}
			found.volumes = slices.DeleteFunc(found.volumes, func(attached string) bool { return attached == name })
		}
	}
	return nil
}

// attachedName returns the name that a pod's volume has in a Node's status, or "".
func (c *Controller) attachedName(ctx context.Context, found *inspection, pod *v1.Pod, volume v1.Volume) (string, error) {
	var claimName string
	switch {
	case volume.PersistentVolumeClaim != nil:
		claimName = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		claimName = pod.Name + "-" + volume.Name
	case volume.ISCSI != nil:
		return iscsiName(volume.ISCSI.TargetPortal, volume.ISCSI.IQN, volume.ISCSI.Lun), nil
	default:
		return fibreChannelName(volume.FC), nil
	}
	found.requests += 2
	claim, err := c.Kube.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, claimName, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" {
		return "", err
	}
	bound, err := c.Kube.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	switch {
	case err != nil:
		return "", err
	case bound.Spec.CSI != nil:
		return "kubernetes.io/csi/" + bound.Spec.CSI.Driver + "^" + bound.Spec.CSI.VolumeHandle, nil
	case bound.Spec.ISCSI != nil:
		return iscsiName(bound.Spec.ISCSI.TargetPortal, bound.Spec.ISCSI.IQN, bound.Spec.ISCSI.Lun), nil
	default:
		return fibreChannelName(bound.Spec.FC), nil
	}
}

func iscsiName(portal, iqn string, lun int32) string {
	return fmt.Sprintf("kubernetes.io/iscsi/%s:%s:%d", portal, iqn, lun)
}

func fibreChannelName(fc *v1.FCVolumeSource) string {
	switch {
	case fc == nil:
		return ""
	case len(fc.TargetWWNs) > 0 && fc.Lun != nil:
		return fmt.Sprintf("kubernetes.io/fc/%v:%d", fc.TargetWWNs, *fc.Lun)
	default:
		return fmt.Sprintf("kubernetes.io/fc/%v", fc.WWIDs)
	}
}
