// Package auth describes the caller of a request: its grants, and the clusters that they reach.
//
// The gate confines each call to the clusters in which the caller has a role that allows that call.
// So the rules ask only whether a caller sees or owns a cluster, however many grants it has.
package auth

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// Clusters are those to which something is confined. If there are none, it is not confined.
type Clusters []string

// Only returns the confinement to one cluster, or to none if that is empty.
func Only(cluster string) Clusters {
	if cluster == "" {
		return nil
	}
	return Clusters{cluster}
}

// Has reports whether a cluster is within the confinement. The empty cluster is within none.
func (c Clusters) Has(cluster string) bool { return len(c) == 0 || slices.Contains(c, cluster) }

// Shares is like Has, but it includes what belongs to no cluster.
func (c Clusters) Shares(cluster string) bool { return cluster == "" || c.Has(cluster) }

// Single returns the cluster if there is exactly one, and otherwise "".
func (c Clusters) Single() string {
	if len(c) != 1 {
		return ""
	}
	return c[0]
}

func (c Clusters) String() string { return strings.Join(c, " or ") }

// A Caller is whoever makes a request.
type Caller struct {
	// Name is recorded in the history as the actor.
	Name string
	// Issuer is the OpenID provider that vouches for a person or a pipeline. It is empty for a token.
	Issuer string
	// Grants are all that the caller has.
	Grants Grants
	// Clusters confines this call. A confined caller may also read resources that have no cluster. It may not change
	// them, because another cluster may be using them.
	Clusters Clusters
	// MayScale allows it to scale its cluster's pools.
	MayScale bool
	// ExpireTime is when the caller's credential stops working. It is zero for one that never does.
	ExpireTime time.Time
	// Seeding is true for the daemon's seed. The records that it writes get nodekeys.SeedTime as their updateTime.
	Seeding bool

	// Address is where the request came from, and Credential says with what. Both are for the audit trail.
	Address, Credential string
	// ChangeID names the change that the caller's writes are a part of, and Reason says why it is made.
	ChangeID, Reason string
	// Automatic is true for writes that no person decides on, such as a power state.
	Automatic bool
}

// As returns the caller confined to the clusters in which it has one of the roles.
func (c Caller) As(roles ...string) (_ Caller, isGranted bool) {
	reach, isGranted := c.Grants.Reach(roles...)
	if isGranted {
		c.Clusters = reach
	}
	return c, isGranted
}

// Describe names the caller in a message.
func (c Caller) Describe() string {
	if c.Issuer != "" {
		return c.Name
	}
	return "the token " + c.Name
}

// RoleError says that the caller has none of the roles that something needs.
func (c Caller) RoleError(what string, roles []string) error {
	return refusal.New(refusal.Forbidden, "%s has the role %s, and %s needs one of: %s",
		c.Describe(), c.Grants, what, strings.Join(roles, ", "))
}

// IsConfined reports whether some cluster is beyond this call.
func (c Caller) IsConfined() bool { return len(c.Clusters) > 0 }

// Sees reports whether the caller may read something that belongs to a cluster.
func (c Caller) Sees(cluster string) bool { return c.Clusters.Shares(cluster) }

// Owns reports whether the caller may change something that belongs to a cluster, or to none.
func (c Caller) Owns(cluster string) bool { return c.Clusters.Has(cluster) }

// Narrow confines the caller to the cluster that a list asks for, if it asks for one.
func (c Caller) Narrow(requested string) (Caller, error) {
	cluster := strings.ToLower(strings.TrimSpace(requested))
	if !c.Sees(cluster) {
		return c, refusal.OfField(refusal.Forbidden, "cluster",
			"%s is confined to the cluster %s; name that one, or ask for another grant", c.Describe(), c.Clusters)
	}
	if cluster != "" {
		c.Clusters = Only(cluster)
	}
	return c, nil
}

// Scope returns the one cluster that a request is about, which defaults to the caller's.
func (c Caller) Scope(requested string) (string, error) {
	narrowed, err := c.Narrow(requested)
	switch {
	case err != nil:
		return "", err
	case len(narrowed.Clusters) > 1:
		return "", refusal.OfField(refusal.Invalid, "cluster", "is required, because it could be %s", c.Clusters)
	}
	return narrowed.Clusters.Single(), nil
}

// CheckOwns returns an error if a confined caller tries to change a resource that is not in its cluster. Call it only
// for a resource that the caller sees: the message assumes that the resource has no cluster.
func (c Caller) CheckOwns(name, cluster string) error {
	if !c.Owns(cluster) {
		return refusal.New(refusal.Forbidden,
			"%s has no cluster, and %s changes only the records of %s; ask for a grant that is not confined",
			name, c.Describe(), c.Clusters)
	}
	return nil
}

// CheckDestination returns an error if a confined caller tries to put a resource in another cluster, or in no
// cluster.
func (c Caller) CheckDestination(cluster string) error {
	if !c.Owns(cluster) {
		return refusal.OfField(refusal.Forbidden, "cluster",
			"%s keeps records in the cluster %s; ask for a grant that is not confined", c.Describe(), c.Clusters)
	}
	return nil
}
