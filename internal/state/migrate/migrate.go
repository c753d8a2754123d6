// Package migrate converts stored data from an older format to store.Format.
//
// The same migrations run when a daemon opens a store and when a backup is restored. They know the resources, so their
// list is in internal/fleet/tables.
package migrate

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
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

// Bucket has an entry only while a migration is in progress. No daemon serves the store during that time.
//
//	migrating  "format" → as a uvarint, the last format that all of the entries have reached
const Bucket store.Bucket = "migrating"

const progressKey = "format"

// A Saver keeps a copy of the entries that a store has at a head, before they are migrated. After store.ErrConflict
// it is called again, with newer ones.
type Saver func(format uint64, head store.Head, entries []store.Op) error

// Store migrates a store, or completes a migration that was interrupted. It returns the format that it started from.
// That is store.Format if there was nothing to do.
//
// The first commit locks out the daemons of the older format. It succeeds only if the head is still the one whose
// entries were saved. So the saved copy has every write of those daemons.
func (l List) Store(ctx context.Context, st store.Store, save Saver) (from uint64, err error) {
	from, _, err = readStatus(ctx, st)
	if err != nil || from == store.Format {
		return from, err // return before taking the write lock, which a full etcd would refuse
	}
	release, err := st.Turn(ctx)
	if err != nil {
		return 0, err
	}
	defer release()
	for {
		from, err = l.attempt(ctx, st, save)
		if !errors.Is(err, store.ErrConflict) {
			return from, err
		}
	}
}

func (l List) attempt(ctx context.Context, st store.Store, save Saver) (from uint64, err error) {
	var entries []store.Op
	head, err := st.Scan(ctx, store.Everything, func(op store.Op) error {
		op.Value = bytes.Clone(op.Value)
		entries = append(entries, op)
		return nil
	})
	if err != nil {
		return 0, err
	}
	// If the store has changed since the scan, the first commit fails.
	from, begun, err := readStatus(ctx, st)
	if err != nil || from == store.Format {
		return from, err
	}
	if !begun {
		if err := save(from, head, entries); err != nil {
			return 0, err
		}
	}

	_, ops, err := l.run(from, entries)
	if err != nil {
		return 0, err
	}
	ops[len(ops)-1].Value = nil // after the last migration, delete the progress entry
	return from, CommitAll(ctx, st, head, ops)
}

func progressOp(format uint64) store.Op {
	return store.Op{Bucket: Bucket, Key: progressKey, Value: binary.AppendUvarint(nil, format)}
}

// readStatus returns the format that all of a store's entries have reached, and whether a migration has begun.
func readStatus(ctx context.Context, st store.Store) (format uint64, begun bool, err error) {
	format, err = st.Format(ctx)
	if err != nil {
		return 0, false, err
	}
	_, err = st.Scan(ctx, []store.Range{{Bucket: Bucket, Prefix: progressKey}}, func(op store.Op) error {
		format, _ = binary.Uvarint(op.Value)
		begun = true
		if format < 1 || format >= store.Format {
			return fmt.Errorf("the progress entry of its last migration is damaged: %q", op.Value)
		}
		return nil
	})
	return format, begun, err
}

// CommitAll commits ops in order, in as few commits as the store allows. The
// first of those marks the store as having the current format.
func CommitAll(ctx context.Context, st store.Store, head store.Head, ops []store.Op) (err error) {
	commit := st.Upgrade
	for len(ops) > 0 {
		n := st.Limits().Fit(ops)
		head, err = commit(ctx, head, ops[:n])
		if err != nil {
			return err
		}
		commit, ops = st.Commit, ops[n:]
	}
	return nil
}
