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

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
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
