// Package migrate converts stored data from an older format to store.Format.
//
// A migration is a function that takes a store's entries and returns the changes that they need. The same function is
// used when a daemon opens a store and when a backup is restored.
package migrate

import (
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/store"
)

// A Migration converts data from format To-1 to format To.
type Migration struct {
	To uint64
	// Changes returns the ops that migrate the entries. It is nil if they stay as they are.
	//
	// Changes must accept entries that are already migrated. There are two reasons. A large migration takes several
	// commits, so it may be interrupted and run again. And an older client marks a backup with the client's own
	// format, even if the daemon's entries are newer.
	//
	// Changes must not change a record's etag or updateTime. The shim freezes a Node whose record has been rolled
	// back, and a higher value would look like a new edit and unfreeze the Node.
	Changes func(entries []store.Op) ([]store.Op, error)
}

// A List holds migrations, ordered by format.
type List []Migration

// All lists the migrations from format 1 to store.Format.
var All = List{
	// In format 2, the head in etcd names its parent, and a write keeps the fields that the daemon does not know. A
	// daemon of format 1 does neither. No entry changes: the new number only locks such a daemon out.
	{To: 2},
}

// Entries migrates entries of the given format in memory, and returns the result.
func (l List) Entries(format uint64, entries []store.Op) ([]store.Op, error) {
	return l.run(format, entries, func(Migration, []store.Op) {})
}

// run applies the migrations that are newer than format, and calls visit with the changes of each one.
func (l List) run(format uint64, entries []store.Op, visit func(Migration, []store.Op)) ([]store.Op, error) {
	for _, m := range l {
		if m.To <= format {
			continue
		}
		var changes []store.Op
		if m.Changes != nil {
			var err error
			changes, err = m.Changes(entries)
			if err != nil {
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
