// Package nodekeys names what muster may put on a Node. The inventory refuses a
// record that asks for anything else, and the shim removes nothing else.
package nodekeys

import (
	"slices"
	"strings"
	"time"
)

const (
	// ProviderScheme starts muster's own providerIDs.
	ProviderScheme = "muster://"
	// RackLabel holds the record's rack.
	RackLabel = "muster.internal/rack"
	// SyncAnnotation says which record a Node last followed, and which keys the shim set on it.
	SyncAnnotation = "muster.internal/instance"
	// CordonAnnotation says that the shim has cordoned a Node, and so may uncordon it.
	CordonAnnotation = "muster.internal/cordoned"
	// StoppingTaint keeps pods off the Node of a pool's member that is being shut down.
	StoppingTaint = "muster.internal/stopping"
	// ScaleDownAnnotation says why the shim has told the autoscaler to keep a Node.
	ScaleDownAnnotation = "muster.internal/scale-down-disabled"

	rolePrefix          = "node-role.kubernetes.io/"
	excludeFromLBsLabel = "node.kubernetes.io/exclude-from-external-load-balancers"
)

// SeedTime is the updateTime of a record that a daemon's seed made. It is older than any change, so if the daemon
// loses its disk and seeds again, those records cannot undo later changes on a Node.
var SeedTime = time.Unix(0, 0)

// ProviderID returns the providerID that always resolves to the record with this id.
func ProviderID(id string) string { return ProviderScheme + id }

// ParseProviderID returns the id in a providerID of muster's own scheme.
func ParseProviderID(providerID string) (id string, ok bool) {
	return strings.CutPrefix(providerID, ProviderScheme)
}

// ControlPlaneRole reports whether a label or taint key marks a control-plane or etcd Node in some distribution.
func ControlPlaneRole(key string) bool {
	role, ok := strings.CutPrefix(key, rolePrefix)
	return ok && slices.Contains([]string{"control-plane", "controlplane", "master", "etcd"}, strings.ToLower(role))
}

// ReservedDomain returns the reserved domain that a key is in, or "". A record's taints may not use such keys.
func ReservedDomain(key string) string {
	domain, _, qualified := strings.Cut(key, "/")
	for _, reserved := range []string{"kubernetes.io", "k8s.io", "muster.internal"} {
		if qualified && strings.HasSuffix("."+domain, "."+reserved) {
			return reserved
		}
	}
	return ""
}

// RecordLabel reports whether a record's labels may have the key.
func RecordLabel(key string) bool {
	return ReservedDomain(key) == "" || key == excludeFromLBsLabel ||
		strings.HasPrefix(key, rolePrefix) && !ControlPlaneRole(key)
}
