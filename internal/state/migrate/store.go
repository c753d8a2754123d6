package migrate

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/muster-ccm/muster/store"
)

// Bucket has an entry only while a migration is in progress. No daemon serves the store during that time.
//
//	migrating  "format" → as a uvarint, the last format that all of the entries have reached
const Bucket store.Bucket = "migrating"

const progressKey = "format"

// A Saver keeps a copy of a store's entries before they are migrated.
type Saver func(format uint64, entries []store.Op) error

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
		if err := save(from, entries); err != nil {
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
