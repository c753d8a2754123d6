// Package session keeps who is signed in: the sessions of people whom an OpenID provider vouches for, the console's
// cookies, and the links and codes that lead to them.
//
// A cookie has no rights of its own. It stands for one secret, of a token or of a person's session, and so ends with
// that secret. In the store, with each key as a SHA-256 in hex:
//
//	sessions  a cookie, or a link's code              → an entry, in JSON
//	people    a session's secret, or muster login's code → a person, in JSON
package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// These are left out of backups, so that a restore signs nobody in again.
const (
	Bucket       store.Bucket = "sessions"
	PeopleBucket store.Bucket = "people"
)

// How long a session and a link last at most.
const (
	Life     = 12 * time.Hour
	LinkLife = 2 * time.Minute
)

const (
	// maxPerSecret bounds what a token that only reads can store. Beyond it, the entry that ends first is deleted.
	maxPerSecret = 100
	// maxDeleted keeps the deletion of ended entries within one commit on etcd.
	maxDeleted = 50
)

var entries = ledger.Map[entry]{Bucket: Bucket, Decode: func(value []byte) (e entry, err error) {
	err = json.Unmarshal(value, &e)
	return e, err
}}

// Schemas must be passed to ledger.Open.
var Schemas = []ledger.Schema{entries.Schema(), people.Schema()}

type entry struct {
	Secret token.Hash `json:"secret"`
	End    time.Time  `json:"end"`
	IsLink bool       `json:"isLink,omitempty"`
}

func keyOf(id string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(id))) }

// put returns the ops that store an entry, and that make room for it.
func put(s *ledger.Snapshot, id string, added entry, now time.Time) ([]store.Op, error) {
	var ops []store.Op
	var siblings []string
	for key, e := range entries.In(s).Scan {
		if !now.Before(e.End) && len(ops) < maxDeleted {
			ops = append(ops, store.Op{Bucket: Bucket, Key: key})
		} else if e.Secret == added.Secret && e.IsLink == added.IsLink {
			siblings = append(siblings, key)
		}
	}
	if len(siblings) >= maxPerSecret {
		first := slices.MinFunc(siblings, func(a, b string) int { return entries.Get(s, a).End.Compare(entries.Get(s, b).End) })
		ops = append(ops, store.Op{Bucket: Bucket, Key: first})
	}
	value, err := json.Marshal(added)
	return append(ops, store.Op{Bucket: Bucket, Key: keyOf(id), Value: value}), err
}

// Check returns the hash of the secret that a session stands for. Whether that secret still works is for the caller to check.
func Check(s *ledger.Snapshot, id string, now time.Time) (token.Hash, error) {
	e, found := entries.In(s).Get(keyOf(id))
	if !found || e.IsLink || !now.Before(e.End) {
		return token.Hash{}, refusal.New(refusal.Unauthenticated, "the session has ended; sign in again")
	}
	return e.Secret, nil
}

// Sessions starts and ends them.
type Sessions struct {
	Ledger *ledger.Ledger
	Now    func() time.Time
	OIDC   *oidc.File
	Log    *slog.Logger
}

// Start returns the id of a new session.
func (s Sessions) Start(ctx context.Context, secret token.Hash) (string, error) {
	return s.add(ctx, entry{Secret: secret, End: s.Now().Add(Life)})
}

// NewLink returns a code for Redeem.
func (s Sessions) NewLink(ctx context.Context, secret token.Hash) (string, error) {
	return s.add(ctx, entry{Secret: secret, End: s.Now().Add(LinkLife), IsLink: true})
}

func (s Sessions) add(ctx context.Context, e entry) (string, error) {
	id := rand.Text()
	return id, s.Ledger.Write(ctx, func(snapshot *ledger.Snapshot) ([]store.Op, error) {
		return put(snapshot, id, e, s.Now())
	})
}

// Redeem uses up a link's code, and returns the id of a new session.
func (s Sessions) Redeem(ctx context.Context, code string) (string, error) {
	id := rand.Text()
	return id, s.Ledger.Write(ctx, func(snapshot *ledger.Snapshot) ([]store.Op, error) {
		link, now := entries.Get(snapshot, keyOf(code)), s.Now()
		if !link.IsLink || !now.Before(link.End) {
			return nil, refusal.New(refusal.Unauthenticated, "this link has been used or has expired; run muster console for a new one")
		}
		if _, err := token.Check(snapshot, link.Secret); err != nil && !IsPerson(snapshot, link.Secret) {
			return nil, err
		}
		ops, err := put(snapshot, id, entry{Secret: link.Secret, End: now.Add(Life)}, now)
		return append(ops, store.Op{Bucket: Bucket, Key: keyOf(code)}), err
	})
}

// End signs a cookie out on every replica. A person's session ends with it, unless that is the CLI's.
func (s Sessions) End(ctx context.Context, id, address string) error {
	return s.write(store.WithReserve(ctx), auth.Caller{}, func(tx *changelog.Tx) error {
		e, found := entries.In(tx.Snapshot).Get(keyOf(id))
		if !found {
			return nil
		}
		tx.Write(store.Op{Bucket: Bucket, Key: keyOf(id)})
		if p := personOf(tx.Snapshot, e.Secret); p != nil && p.Client == consoleClient {
			tx.Caller = changelog.WithID(p.actor(address))
			p.remove(tx, "ended")
		}
		return nil
	})
}
