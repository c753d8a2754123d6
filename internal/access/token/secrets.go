package token

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// In the store, for each token that has been rotated:
//
//	rotations  name → a rotation, in JSON
const rotationBucket store.Bucket = "rotations"

// A rotation has the hashes of a token's secrets.
type rotation struct {
	// Current ties the entry to its token. It counts only while the token has this secret.
	Current Hash `json:"current"`
	// Supplied is the secret that the token was made with, or that its seed last had.
	Supplied Hash `json:"supplied"`
	// Old has the replaced secrets. One that has ended stays until the next rotation, so that its user is told why.
	Old []oldSecret `json:"old"`
}

type oldSecret struct {
	Hash Hash      `json:"hash"`
	End  time.Time `json:"end"`
	// Ended is true for a secret that got no grace. It is refused even by a replica whose clock is behind.
	Ended bool `json:"ended,omitempty"`
}

func (s *oldSecret) works(now time.Time) bool { return !s.Ended && now.Before(s.End) }

// knows reports whether a secret is the token's, or is remembered as an earlier one.
func (r rotation) knows(hash Hash) bool {
	return hash == r.Current || hash == r.Supplied ||
		slices.ContainsFunc(r.Old, func(old oldSecret) bool { return old.Hash == hash })
}

func (r rotation) put(tx *changelog.Tx, name string) error {
	value, err := json.Marshal(r)
	tx.Write(store.Op{Bucket: rotationBucket, Key: name, Value: value})
	return err
}

// MarshalText implements encoding.TextMarshaler.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return errors.New("not a hash")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

type rotations struct {
	byName     btree.Map[string, rotation]
	nameByHash btree.Map[string, string] // of the old secrets
}

func rotationsOf(s *ledger.Snapshot) *rotations { return s.Table(rotationBucket).(*rotations) }

// rotationOf returns a token's secrets. If it has never been rotated, there is only the one that it was made with.
func rotationOf(s *ledger.Snapshot, name string) (_ rotation, rotated bool) {
	current, _ := tableOf(s).byName.Get(name)
	r, ok := rotationsOf(s).byName.Get(name)
	if ok && r.Current == current {
		return r, true
	}
	return rotation{Current: current, Supplied: current}, false
}

func (t *rotations) Fork() ledger.Table {
	return &rotations{*t.byName.Copy(), *t.nameByHash.Copy()}
}

func (t *rotations) Apply(name string, value []byte) error {
	before, _ := t.byName.Delete(name)
	for _, old := range before.Old {
		t.nameByHash.Delete(old.Hash.key())
	}
	if len(value) == 0 {
		return nil
	}
	var r rotation
	if err := json.Unmarshal(value, &r); err != nil {
		return err
	}
	t.byName.Set(name, r)
	for _, old := range r.Old {
		t.nameByHash.Set(old.Hash.key(), name)
	}
	return nil
}

// Check returns the token whose secret has this hash. It fails unless that secret works now.
func Check(s *ledger.Snapshot, hash Hash) (*musterv1.Token, error) {
	token, err := CheckSecret(s, hash)
	if token.GetSuspended() {
		return nil, refusal.New(refusal.Unauthenticated, "the token %[1]s is suspended, because the daemon was restored from a backup; "+
			"ask an administrator to run: muster token resume %[1]s", token.Name)
	}
	return token, err
}

// CheckSecret is like Check, but it accepts a suspended token.
func CheckSecret(s *ledger.Snapshot, hash Hash) (*musterv1.Token, error) {
	token, old := find(s, hash)
	switch {
	case token == nil:
		return nil, refusal.New(refusal.Unauthenticated, "the token is not known here: "+
			"it was revoked or rotated, or belongs to another daemon; ask an administrator for a new one")
	case expired(token):
		return nil, refusal.New(refusal.Unauthenticated, "the token %s expired at %s; ask an administrator for a new one",
			token.Name, timeText(token.ExpireTime))
	case old != nil && !old.works(time.Now()):
		return nil, refusal.New(refusal.Unauthenticated,
			"the token %s was rotated, and this secret stopped working at %s; use its new secret",
			token.Name, old.End.Format(time.RFC3339))
	default:
		return token, nil
	}
}

// EndOf returns when a secret stops working: at the end of its grace period, or when its token expires.
// ends is false if the secret has no such time.
func EndOf(s *ledger.Snapshot, hash Hash) (end time.Time, ends bool) {
	token, old := find(s, hash)
	if old != nil {
		return old.End, true
	}
	return token.GetExpireTime().AsTime(), token.GetExpireTime() != nil
}

// find returns the token that has or had a secret, or nil. The oldSecret is nil for the token's current secret.
func find(s *ledger.Snapshot, hash Hash) (*musterv1.Token, *oldSecret) {
	if token, found := tableOf(s).byHash.Get(hash.key()); found {
		return token, nil
	}
	name, _ := rotationsOf(s).nameByHash.Get(hash.key())
	r, _ := rotationOf(s, name)
	for _, old := range r.Old {
		if old.Hash == hash {
			return tableOf(s).findByName(name), &old
		}
	}
	return nil, nil
}
