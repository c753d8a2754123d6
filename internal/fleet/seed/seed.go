// Package seed gives a daemon its first tokens and records from files. That is for a daemon that nobody can call yet,
// such as one in a cluster whose Nodes are all waiting for it.
//
// The files are read at every start, and must not undo what people have done since. So the store keeps a digest of
// each token and row that has been applied, and one is applied again only when it changes.
package seed

import (
	"context"
	"crypto/sha256"
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/edit"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	"github.com/muster-ccm/muster/internal/fleet/merge"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// In the store:
//
//	seeds  "instance/" or "token/", + name → SHA-256 of what was last applied
//
// A migration may replace a row's digest with a mark; see migrate.go.
const bucket store.Bucket = "seeds"

const rowPrefix = "instance/"

var stored = ledger.Map[string]{Bucket: bucket, Decode: func(value []byte) (string, error) { return string(value), nil }}

// Schema must be passed to ledger.Open.
var Schema = stored.Schema()

// digestOf returns the op that stores the digest of a token or row.
func digestOf(key string, seed proto.Message) (store.Op, error) {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(seed)
	sum := sha256.Sum256(data)
	return store.Op{Bucket: bucket, Key: key, Value: sum[:]}, err
}

func alreadyApplied(s *ledger.Snapshot, digest store.Op) bool {
	return stored.Get(s, digest.Key) == string(digest.Value)
}

// Tokens creates or replaces each token that is new or has changed since the last start.
// A token that was revoked stays revoked until its entry changes.
func Tokens(ctx context.Context, l *ledger.Ledger, tokens []*musterv1.Token, log *slog.Logger) error {
	supplied, err := token.CheckSupplied(tokens)
	if err != nil {
		return err
	}
	caller := changelog.WithID(auth.Caller{Name: token.SeedActor})
	for i, t := range supplied {
		digest, err := digestOf("token/"+t.Name, tokens[i])
		if err != nil {
			return err
		}
		if alreadyApplied(l.Latest(), digest) {
			continue
		}
		wrote, err := changelog.Apply(ctx, l, caller, false, func(tx *changelog.Tx) (bool, error) {
			if alreadyApplied(tx.Snapshot, digest) { // by another replica
				return false, nil
			}
			tx.Write(digest)
			return true, t.Put(tx)
		})
		if err != nil {
			return err
		}
		if wrote {
			log.Info("seeded a token", "name", t.Name)
		}
	}
	return nil
}

// Inventory registers the machines of new or changed rows, if the inventory lacks them.
//
// An outdated file must not change the addresses of running Nodes. So Inventory never changes an existing record, and
// the records that it makes get the oldest possible updateTime. If the daemon loses its disk and seeds again, the shim
// then freezes a Node that has had a later change, and does not roll it back.
//
// A bad file or row is an error only while there are no records. After that it is only logged: a row may just clash
// with a newer record, and the cluster still needs its daemon.
func Inventory(ctx context.Context, l *ledger.Ledger, read func(context.Context) ([]*musterv1.ImportRow, error), log *slog.Logger) error {
	if read == nil {
		return nil
	}
	hasRecords := inventory.IndexOf(l.Latest()).Len() > 0
	rows, err := read(ctx)
	if err != nil && hasRecords {
		log.Warn("the seed cannot be read, so the daemon serves what it has", "error", err)
		return nil
	}
	if err != nil {
		return err
	}

	rows = slices.DeleteFunc(slices.Clone(rows), (*musterv1.ImportRow).GetFiltered) // these get no result
	digests := make([]store.Op, len(rows))
	for i, row := range rows {
		digests[i], err = digestOf(rowPrefix+row.Instance.GetName(), row.Instance)
		if err != nil {
			return err
		}
	}
	if err := write(ctx, l, replaceUnknown(l.Latest(), digests)); err != nil {
		return err
	}
	rows, digests = changedRows(l.Latest(), rows, digests)
	if len(rows) == 0 {
		return nil
	}
	req := &musterv1.ImportInstancesRequest{Rows: rows, CreateOnly: true, SkipInvalid: hasRecords}
	report, err := merge.Apply(ctx, edit.Service{Ledger: l, Now: time.Now}, auth.Caller{Name: token.SeedActor, Seeding: true}, req)
	if err != nil {
		return err
	}

	var applied []store.Op
	for i, result := range report.Results {
		if result.Action == musterv1.ImportResult_INVALID || result.Action == musterv1.ImportResult_SKIPPED {
			log.Warn("left out a row of the seed",
				"row", result.Location, "name", result.Name, "why", strings.Join(result.Notes, "; "))
		}
		if result.Action != musterv1.ImportResult_INVALID {
			applied = append(applied, digests[i])
		}
	}
	log.Info("seeded the inventory", "rows", len(applied))
	return write(ctx, l, applied)
}

func write(ctx context.Context, l *ledger.Ledger, digests []store.Op) error {
	for len(digests) > 0 {
		batch := digests[:l.Limits().Fit(digests)]
		digests = digests[len(batch):]
		err := l.Write(ctx, func(*ledger.Snapshot) ([]store.Op, error) { return batch, nil })
		if err != nil {
			return err
		}
	}
	return nil
}

// changedRows takes rows and the digest of each. It returns copies of those that have not been applied.
func changedRows(
	s *ledger.Snapshot, rows []*musterv1.ImportRow, digests []store.Op,
) (changed []*musterv1.ImportRow, theirDigests []store.Op) {
	machine := func(row *musterv1.ImportRow) string { return strings.ToLower(row.Instance.GetName()) }
	// The store has one digest for each machine. A second row about the same machine must not count as a change.
	applied := map[string]bool{}
	for i, row := range rows {
		if alreadyApplied(s, digests[i]) {
			applied[machine(row)] = true
		}
	}
	for i, row := range rows {
		if !applied[machine(row)] {
			changed = append(changed, proto.CloneOf(row))
			theirDigests = append(theirDigests, digests[i])
		}
	}
	return changed, theirDigests
}
