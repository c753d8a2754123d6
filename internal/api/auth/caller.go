// Package auth describes the caller of a request, and which clusters that caller may access.
package auth

import (
	"cmp"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// A Caller is whoever makes a request.
type Caller struct {
	// Name is recorded in the history as the actor.
	Name string
	// Role is that of the caller's token.
	Role string
	// Cluster, if it is not empty, confines the caller to that cluster. A confined caller may also read resources
	// that have no cluster. It may not change them, because another cluster may be using them.
	Cluster string
	// MayOperate allows the caller to put machines in pools. MayScale allows it to scale its cluster's pools.
	MayOperate, MayScale bool
	// ExpireTime is when the caller's token stops working. It is zero for one that never does.
	ExpireTime time.Time
	// Seeding is true for the daemon's seed. The records that it writes get nodekeys.SeedTime as their updateTime.
	Seeding bool

	// ChangeID names the change that the caller's writes are a part of, and Reason says why it is made.
	ChangeID, Reason string
	// Automatic is true for writes that no person decides on, such as a power state.
	Automatic bool
}

// Sees reports whether the caller may read something that belongs to a cluster.
func (c Caller) Sees(cluster string) bool {
	return c.Cluster == "" || cluster == "" || cluster == c.Cluster
}

// Owns reports whether the caller may change something that belongs to a cluster, or to none.
func (c Caller) Owns(cluster string) bool { return c.Cluster == "" || cluster == c.Cluster }

// Scope returns the cluster that a request is about, which defaults to the caller's.
func (c Caller) Scope(requested string) (string, error) {
	cluster := cmp.Or(strings.ToLower(strings.TrimSpace(requested)), c.Cluster)
	if !c.Sees(cluster) {
		return "", refusal.OfField(refusal.Forbidden, "cluster",
			"the token %s is confined to the cluster %s; name that one, or use another token", c.Name, c.Cluster)
	}
	return cluster, nil
}

// CheckOwns returns an error if a confined caller tries to change a resource that is not in its cluster. Call it only
// for a resource that the caller sees: the message assumes that the resource has no cluster.
func (c Caller) CheckOwns(name, cluster string) error {
	if !c.Owns(cluster) {
		return refusal.New(refusal.Forbidden,
			"%s has no cluster, and the token %s changes only the records of %s; use a token that is not confined",
			name, c.Name, c.Cluster)
	}
	return nil
}

// CheckDestination returns an error if a confined caller tries to put a resource in another cluster, or in no
// cluster.
func (c Caller) CheckDestination(cluster string) error {
	if !c.Owns(cluster) {
		return refusal.OfField(refusal.Forbidden, "cluster",
			"the token %s keeps records in the cluster %s; use a token that is not confined", c.Name, c.Cluster)
	}
	return nil
}
