// Package seed gives a daemon its first tokens and records from files, for where
// nobody can call it yet: in a cluster whose Nodes are all waiting for it.
//
// The files stay mounted for ever, and must not undo what people do afterwards.
// So the store remembers what was planted, and a seed counts only when it changes.
package seed

import (
	"bytes"
	"context"
	"crypto/sha256"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// In the store:
//
//	seeds  "instance/" or "token/", + name → SHA-256 of what was last planted
const bucket store.Bucket = "seeds"

// marksPerCommit is within what any store takes.
const marksPerCommit = 100

// Schema is what the ledger must be opened with.
var Schema = ledger.Schema{Bucket: bucket, New: func() ledger.Table { return table{} }}

type table map[string][]byte

func (t table) Fork() ledger.Table { return maps.Clone(t) }

func (t table) Apply(key string, value []byte) error {
	t[key] = bytes.Clone(value)
	return nil
}

// mark returns the op that remembers a seed.
func mark(key string, seed proto.Message) (store.Op, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(seed)
	digest := sha256.Sum256(data)
	return store.Op{Bucket: bucket, Key: key, Value: digest[:]}, err
}

func planted(s *ledger.Snapshot, mark store.Op) bool {
	return bytes.Equal(s.Table(bucket).(table)[mark.Key], mark.Value)
}

// Tokens creates or replaces each token that is new or changed since the last
// time. One that was revoked stays so until its seed changes.
func Tokens(ctx context.Context, l *ledger.Ledger, tokens []*musterv1.Token, log *slog.Logger) error {
	puts, err := token.Supplied(tokens)
	if err != nil {
		return err
	}
	for i, put := range puts {
		done, err := mark("token/"+put.Key, tokens[i])
		if err != nil {
			return err
		}
		if planted(l.Latest(), done) {
			continue
		}
		err = l.Write(ctx, func(s *ledger.Snapshot) ([]store.Op, error) {
			if planted(s, done) { // by another replica
				return nil, nil
			}
			return []store.Op{put, done}, token.CheckUnshared(s, put.Key, tokens[i].Secret)
		})
		if err != nil {
			return err
		}
		log.Info("seeded a token", "name", put.Key)
	}
	return nil
}

// Inventory registers the machines of new or changed rows if the inventory lacks them.
// A file that has fallen behind must not re-address running Nodes. So it changes no
// record, and those that it makes on an empty disk yield to what a Node has followed.
//
// A bad file or row is an error only while there are no records. Later a row may merely
// clash with a newer one, and neither is a reason to leave a cluster without its daemon.
func Inventory(ctx context.Context, l *ledger.Ledger, read func(context.Context) ([]*musterv1.ImportRow, error), log *slog.Logger) error {
	if read == nil {
		return nil
	}
	hasRecords := slices.Max(slices.Collect(maps.Values(inventory.Count(l.Latest())))) > 0
	rows, err := read(ctx)
	if err != nil && hasRecords {
		log.Warn("the seed cannot be read, so the daemon serves what it has", "error", err)
		return nil
	} else if err != nil {
		return err
	}

	req := &musterv1.ImportInstancesRequest{CreateOnly: true, SkipInvalid: hasRecords}
	var marks []store.Op
	if req.Rows, marks, err = changedRows(l.Latest(), rows); err != nil {
		return err
	}
	if len(req.Rows) == 0 {
		return nil
	}
	report, err := merge.Apply(ctx, l, auth.Caller{Name: token.SeedActor, Seeding: true}, req)
	if err != nil {
		return err
	}

	var done []store.Op
	for i, result := range report.Results {
		if result.Action == musterv1.ImportResult_INVALID || result.Action == musterv1.ImportResult_SKIPPED {
			log.Warn("left out a row of the seed", "row", result.Location, "name", result.Name, "why", strings.Join(result.Notes, "; "))
		}
		if result.Action != musterv1.ImportResult_INVALID {
			done = append(done, marks[i])
		}
	}
	log.Info("seeded the inventory", "rows", len(done))
	for batch := range slices.Chunk(done, marksPerCommit) {
		if err := l.Write(ctx, func(*ledger.Snapshot) ([]store.Op, error) { return batch, nil }); err != nil {
			return err
		}
	}
	return nil
}

// changedRows returns copies of the rows that have not been planted, each with its mark.
// The import has one result for each of them, since none is filtered.
func changedRows(s *ledger.Snapshot, rows []*musterv1.ImportRow) (changed []*musterv1.ImportRow, marks []store.Op, err error) {
	machine := func(row *musterv1.ImportRow) string { return strings.ToLower(row.Instance.GetName()) }
	rows = slices.DeleteFunc(slices.Clone(rows), (*musterv1.ImportRow).GetFiltered)
	all := make([]store.Op, len(rows))
	done := map[string]bool{} // by machine, so that a second row about it is not taken for a change
	for i, row := range rows {
		// The marks of format 1 were made without notes, even if the file had such a column.
		seed := proto.CloneOf(row.Instance)
		if seed != nil {
			seed.Notes = ""
		}
		all[i], err = mark("instance/"+seed.GetName(), seed)
		if err != nil {
			return nil, nil, err
		}
		if planted(s, all[i]) {
			done[machine(row)] = true
		}
	}
	for i, row := range rows {
		if !done[machine(row)] {
			changed, marks = append(changed, proto.CloneOf(row)), append(marks, all[i])
		}
	}
	return changed, marks, nil
}
