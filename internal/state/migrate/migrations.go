// Package migrate converts stored data from an older format to store.Format.
//
// The same migrations run when a daemon opens a store and when a backup is restored. They know the resources, so their
// list is in internal/fleet/tables.
package migrate

import (
	"fmt"
	"slices"

	"github.com/muster-ccm/muster/store"
)

// A Step takes all of a store's entries, and returns the ops that migrate some of them. It belongs to the package that
// owns those entries, and must not change its argument.
//
// A Step must accept entries that it has already migrated. A large migration takes several commits, so it may be
// interrupted after any op and run again.
//
// A Step must not change a record's etag or updateTime. The shim freezes a Node whose record has been rolled back, and
// a higher value would look like a new edit and unfreeze the Node.
type Step func(entries []store.Op) ([]store.Op, error)

// A Migration converts data from format To-1 to format To.
type Migration struct {
	To uint64
	// Steps run in order, and each sees the changes of those before it.
	Steps []Step
}

// A List holds migrations, ordered by format.
type List []Migration

// Entries migrates entries of the given format in memory, and returns the result.
func (l List) Entries(format uint64, entries []store.Op) ([]store.Op, error) {
	migrated, _, err := l.run(format, entries)
	return migrated, err
}

// run applies the migrations that are newer than format. It returns the migrated entries, and the ops that take a
// store there. Those note the progress at the start, and after each migration.
func (l List) run(format uint64, entries []store.Op) (migrated, ops []store.Op, _ error) {
	isDeletion := func(op store.Op) bool { return len(op.Value) == 0 }
	ops = []store.Op{progressOp(format)}
	for _, m := range l {
		if m.To <= format {
			continue
		}
		for _, step := range m.Steps {
			changes, err := step(entries)
			if err != nil {
				return nil, nil, fmt.Errorf("to format %d: %w", m.To, err)
			}
			entries = slices.DeleteFunc(store.Coalesce(slices.Concat(entries, changes)), isDeletion)
			ops = append(ops, changes...)
		}
		ops = append(ops, progressOp(m.To))
	}
	return entries, ops, nil
}
