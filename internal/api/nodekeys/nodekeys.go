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
	// SyncAnnotation holds what the shim remembers about a Node.
	SyncAnnotation = "muster.internal/instance"

	rolePrefix          = "node-role.kubernetes.io/"
	excludeFromLBsLabel = "node.kubernetes.io/exclude-from-external-load-balancers"
)

// SeedTime is the updateTime of a record as a daemon's seed made it. Being older than
// any change, such a record cannot take a Node back after the daemon's disk is lost.
var SeedTime = time.Unix(0, 0)

// ProviderID returns the providerID that always resolves to the record with this id.
func ProviderID(id string) string { return ProviderScheme + id }

// ParseProviderID returns the id in a providerID of muster's own scheme.
func ParseProviderID(providerID string) (id string, ok bool) {
	return strings.CutPrefix(providerID, ProviderScheme)
}

// ControlPlaneRole reports whether a label or taint key is one by which some
// distribution marks the Nodes that a cluster cannot do without.
func ControlPlaneRole(key string) bool {
	role, ok := strings.CutPrefix(key, rolePrefix)
	return ok && slices.Contains([]string{"control-plane", "controlplane", "master", "etcd"}, strings.ToLower(role))
}

// ReservedDomain returns the domain that keeps a key out of records' taints, or "".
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
	return ReservedDomain(key) == "" || key == excludeFromLBsLabel || strings.HasPrefix(key, rolePrefix) && !ControlPlaneRole(key)
}
