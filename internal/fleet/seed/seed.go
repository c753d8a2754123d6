// Package seed gives a daemon its first tokens and records from files. That is for a daemon that nobody can call yet,
// such as one in a cluster whose Nodes are all waiting for it.
//
// The files are read at every start, and must not undo what people have done since. So the store keeps a digest of
// each token and row that has been applied, and one is applied again only when it changes.
package seed

import (
	"crypto/sha256"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/state/ledger"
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
