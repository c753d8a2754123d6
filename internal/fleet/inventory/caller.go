package inventory

import (
	"cmp"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// A Caller is whoever makes a request.
type Caller struct {
	// Name goes into the history.
	Name string
	// Cluster confines the caller. It sees what that cluster may use, but changes
	// only what is that cluster's own: a record without one may be another's Node.
	Cluster string
	// Seeding dates the caller's records to nodekeys.SeedTime.
	Seeding bool
}

func (c Caller) sees(r *record) bool { return c.Cluster == "" || r.usableBy(c.Cluster) }

// describe names a record in a message, if the caller may know of it.
func (c Caller) describe(r *record) string {
	if !c.sees(r) {
		return "an instance of another cluster"
	}
	return r.describe()
}

func (r *record) describe() string { return r.Name + " (" + r.Id + ")" }

// scope returns the cluster that a request is about, which defaults to the caller's.
func (c Caller) scope(requested string) (string, error) {
	cluster := cmp.Or(fold(requested), c.Cluster)
	if c.Cluster != "" && cluster != c.Cluster {
		return "", refusal.OfField(refusal.Forbidden, "cluster", "the token %s is confined to the cluster %s; name that one, or use another token", c.Name, c.Cluster)
	}
	return cluster, nil
}

// confine refuses an edit that reaches beyond the caller's cluster, and puts a new record into it.
func (c Caller) confine(e edit) error {
	switch {
	case c.Cluster == "":
		return nil
	case e.old == nil:
		e.next.Cluster = cmp.Or(e.next.Cluster, c.Cluster)
	case e.old.Cluster != c.Cluster:
		return refusal.New(refusal.Forbidden, "%s has no cluster, and the token %s changes only the records of %s; use a token that is not confined", e.old.Name, c.Name, c.Cluster)
	}
	if e.next != nil && e.next.Cluster != c.Cluster {
		return refusal.OfField(refusal.Forbidden, "cluster", "the token %s keeps records in the cluster %s; use a token that is not confined", c.Name, c.Cluster)
	}
	return nil
}
