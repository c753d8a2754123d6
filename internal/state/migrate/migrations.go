// Package migrate brings stored data of an earlier format to store.Format.
//
// A migration is a function from a store's entries to the changes that they need.
// The same function serves a store that a daemon opens and a backup that is restored.
package migrate

import (
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/store"
)

// A Migration leads from the format before To.
type Migration struct {
	To uint64
	// Changes returns the ops that migrate the entries. It is nil if they stay as they are.
	//
	// It must accept entries that have been migrated already. A large migration takes several commits
	// and may be interrupted, and the backup that an earlier client takes is marked with its format.
	//
	// It must not move a record's etag or updateTime:
	// a rise would unfreeze the record's Node.
	Changes func(entries []store.Op) ([]store.Op, error)
}

// A List is migrations in the order of their formats.
type List []Migration

// All leads from format 1 to store.Format.
var All = List{
	// etcd's head names its parent, and a write keeps the fields that the daemon does not
	// know. A daemon of format 1 does neither, so the new number must lock it out.
	{To: 2},
}

// Entries returns the entries of a format as they are after the migrations.
func (l List) Entries(format uint64, entries []store.Op) ([]store.Op, error) {
	return l.run(format, entries, func(Migration, []store.Op) {})
}

// run applies the migrations after a format, and tells visit what each one changes.
func (l List) run(format uint64, entries []store.Op, visit func(Migration, []store.Op)) ([]store.Op, error) {
	for _, m := range l {
		if m.To <= format {
			continue
		}
		var changes []store.Op
		if m.Changes != nil {
			var err error
			if changes, err = m.Changes(entries); err != nil {
				return nil, fmt.Errorf("to format %d: %w", m.To, err)
			}
			entries = apply(entries, changes)
		}
		visit(m, changes)
	}
	return entries, nil
}

func apply(entries, changes []store.Op) []store.Op {
	isDeletion := func(op store.Op) bool { return len(op.Value) == 0 }
	return slices.DeleteFunc(store.Coalesce(slices.Concat(entries, changes)), isDeletion)
}
