package backup

import (
	"context"
	"errors"
	"slices"

	"github.com/muster-ccm/muster/internal/state/migrate"
	"github.com/muster-ccm/muster/store"
)

// Restoring is a bucket that has an entry only while a restore is under way. A
// part of an inventory must not be served as if it were the whole.
const Restoring store.Bucket = "restoring"

// ErrNotEmpty refuses to restore over anything.
var ErrNotEmpty = errors.New("the store is not empty")

// Restore loads the backup into an empty store, or one in which a restore was
// interrupted. Where that takes several commits, no daemon will serve the store
// until the last. The amendments are applied after the backup's own entries.
func (b *Backup) Restore(ctx context.Context, st store.Store, amendments ...store.Op) error {
	var leftovers []store.Op
	interrupted := false
	head, err := st.Scan(ctx, store.Everything, func(op store.Op) error {
		if op.Bucket == Restoring {
			interrupted = true
		} else {
			leftovers = append(leftovers, store.Op{Bucket: op.Bucket, Key: op.Key})
		}
		return nil
	})
	if err != nil {
		return err
	}
	if len(leftovers) > 0 && !interrupted {
		return ErrNotEmpty
	}

	begin := store.Op{Bucket: Restoring, Key: "begun", Value: []byte{1}}
	end := store.Op{Bucket: begin.Bucket, Key: begin.Key}
	return migrate.CommitAll(ctx, st, head, slices.Concat([]store.Op{begin}, leftovers, b.entries, amendments, []store.Op{end}))
}
