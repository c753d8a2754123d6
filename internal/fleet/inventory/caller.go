package inventory

import (
	"cmp"

	"github.com/muster-ccm/muster/internal/api/auth"
)

// visibleTo picks the records that a caller may read.
func visibleTo(caller auth.Caller) filter {
	return func(r *record) bool { return caller.Sees(r.Cluster) }
}

// describeTo names a record in a message, if the caller may know of it.
func (r *record) describeTo(caller auth.Caller) string {
	if !caller.Sees(r.Cluster) {
		return "an instance of another cluster"
	}
	return r.describe()
}

func (r *record) describe() string { return r.Name + " (" + r.Id + ")" }

// confine refuses an edit that reaches beyond the caller's cluster, and puts a new record into that cluster.
func (e edit) confine(caller auth.Caller) error {
	if e.old == nil {
		e.next.Cluster = cmp.Or(e.next.Cluster, caller.Cluster)
	} else if err := caller.CheckOwns(e.old.Name, e.old.Cluster); err != nil {
		return err
	}
	if e.next == nil {
		return nil
	}
	return caller.CheckDestination(e.next.Cluster)
}
