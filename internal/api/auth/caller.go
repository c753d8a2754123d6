// Package auth says who makes a request, and which clusters that caller may reach.
package auth

import (
	"cmp"
	"strings"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// A Caller is whoever makes a request.
type Caller struct {
	// Name goes into the history.
	Name string
	// Cluster confines the caller, unless it is empty. A confined caller also reads what
	// has no cluster. It may not change that, because another cluster may be using it.
	Cluster string
	// Seeding dates the caller's records to nodekeys.SeedTime.
	Seeding bool
}

// Sees reports whether the caller may read something that belongs to a cluster.
func (c Caller) Sees(cluster string) bool {
	return c.Cluster == "" || cluster == "" || cluster == c.Cluster
}

// Scope returns the cluster that a request is about, which defaults to the caller's.
func (c Caller) Scope(requested string) (string, error) {
	cluster := cmp.Or(strings.ToLower(strings.TrimSpace(requested)), c.Cluster)
	if !c.Sees(cluster) {
		return "", refusal.OfField(refusal.Forbidden, "cluster",
			"the token %s is confined to the cluster %s; name that one, or use another token", c.Name, c.Cluster)
	}
	return cluster, nil
}

// CheckOwns refuses a change to something that the caller sees, but that is not its cluster's own.
func (c Caller) CheckOwns(name, cluster string) error {
	if c.Cluster != "" && cluster != c.Cluster {
		return refusal.New(refusal.Forbidden,
			"%s has no cluster, and the token %s changes only the records of %s; use a token that is not confined",
			name, c.Name, c.Cluster)
	}
	return nil
}

// CheckDestination refuses to put something into another cluster than the caller's, or into none.
func (c Caller) CheckDestination(cluster string) error {
	if c.Cluster != "" && cluster != c.Cluster {
		return refusal.OfField(refusal.Forbidden, "cluster",
			"the token %s keeps records in the cluster %s; use a token that is not confined", c.Name, c.Cluster)
	}
	return nil
}
