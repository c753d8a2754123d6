package nodeplan

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	v1 "k8s.io/api/core/v1"

	"github.com/muster-ccm/muster/internal/api/nodekeys"
)

// cloudTaint is what a kubelet with --cloud-provider=external registers with.
const cloudTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// HasTaint reports whether a Node has a taint with this key.
func HasTaint(node *v1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == key })
}

// Uninitialized reports whether a Node has the cloud taint, and so still waits for its cloud provider.
func Uninitialized(node *v1.Node) bool { return HasTaint(node, cloudTaint) }

// BelongsToMuster reports whether a Node has a muster:// providerID or a sync annotation.
func BelongsToMuster(node *v1.Node) bool {
	_, ownScheme := nodekeys.ParseProviderID(node.Spec.ProviderID)
	return ownScheme || HasSyncAnnotation(node)
}

// Readiness reports whether a Node is Ready, and when that last changed.
func Readiness(node *v1.Node) (ready bool, since time.Time) {
	since = node.CreationTimestamp.Time
	for _, c := range node.Status.Conditions {
		if c.Type == v1.NodeReady {
			return c.Status == v1.ConditionTrue, latest(since, c.LastTransitionTime.Time)
		}
	}
	return false, since
}

// NotReadyTime tells one outage of a Node from the next, in reports and for fences. It is nil for a Ready Node.
func NotReadyTime(node *v1.Node) *timestamppb.Timestamp {
	ready, since := Readiness(node)
	if ready {
		return nil
	}
	return timestamppb.New(since)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// JoiningNode returns the Node that a kubelet with these values would register.
func JoiningNode(name, providerID, systemUUID, nodeIP string) *v1.Node {
	node := new(v1.Node)
	node.Name = name
	node.CreationTimestamp.Time = time.Now()
	node.Spec.ProviderID = providerID
	node.Spec.Taints = []v1.Taint{{Key: cloudTaint, Effect: v1.TaintEffectNoSchedule}}
	node.Status.NodeInfo.SystemUUID = systemUUID
	if nodeIP != "" {
		node.Annotations = map[string]string{nodeIPAnnotation: nodeIP}
	}
	return node
}
