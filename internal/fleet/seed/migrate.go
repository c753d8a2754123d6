package seed

import (
	"slices"
	"strings"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// A migration has no seed file, so it cannot make a row's digest again. It stores unknown instead, which means that the
// row has been applied, whatever it says. The next start that reads the file stores the row's digest, and registers
// nothing for it. Under the key everyRow, unknown stands for all rows of the file.
const (
	unknown  = "unknown"
	everyRow = "inventory"
)

func isRowDigest(entry store.Op) bool {
	return entry.Bucket == bucket && strings.HasPrefix(entry.Key, rowPrefix)
}

// AssumeEveryRow is the migration to format 2. Format 1 may lack the digests of some rows that were applied, if the
// file has comments.
func AssumeEveryRow(entries []store.Op) ([]store.Op, error) {
	if !slices.ContainsFunc(entries, isRowDigest) {
		return nil, nil
	}
	return []store.Op{{Bucket: bucket, Key: everyRow, Value: []byte(unknown)}}, nil
}

// DropDigests is the migration to a format whose muster reads a seed file into other bytes than the one before.
func DropDigests(entries []store.Op) (ops []store.Op, _ error) {
	for _, entry := range entries {
		if isRowDigest(entry) {
			ops = append(ops, store.Op{Bucket: bucket, Key: entry.Key, Value: []byte(unknown)})
		}
	}
	return ops, nil
}

// replaceUnknown takes the digests of a file's rows. It returns the ops that store those that a migration left unknown.
func replaceUnknown(s *ledger.Snapshot, digests []store.Op) []store.Op {
	if stored.Get(s, everyRow) == unknown {
		return append(slices.Clone(digests), store.Op{Bucket: bucket, Key: everyRow})
	}
	return slices.DeleteFunc(slices.Clone(digests), func(digest store.Op) bool { return stored.Get(s, digest.Key) != unknown })
}
