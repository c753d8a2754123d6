package token

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

// In the store, so that the log can name a revoked token or session that is still being used:
//
//	revoked  the first two bytes of a secret's hash, in hex → the hash + the token's or person's name
//
// A later secret may take the place of an earlier one. That bounds the bucket without any trimming.
var revokedSecrets = ledger.Map[string]{Bucket: "revoked", Decode: func(value []byte) (string, error) { return string(value), nil }}

func (h Hash) revokedKey() string { return hex.EncodeToString(h[:2]) }

// Credential tells a token's secrets apart in the audit trail. It has the start of what sha256sum prints for the secret.
func (h Hash) Credential() string { return "token " + hex.EncodeToString(h[:4]) }

// NameOf returns the name of the token that has or had a secret, or "" if that is not known.
func NameOf(s *ledger.Snapshot, hash Hash) string {
	if token, _ := find(s, hash); token != nil {
		return token.Name
	}
	if entry := revokedSecrets.Get(s, hash.revokedKey()); strings.HasPrefix(entry, hash.key()) {
		return entry[sha256.Size:]
	}
	return ""
}

// RememberRevoked lets NameOf find whose a secret was. That of a person's session may be given too.
func RememberRevoked(tx *changelog.Tx, hash Hash, name string) {
	tx.Write(store.Op{Bucket: revokedSecrets.Bucket, Key: hash.revokedKey(), Value: []byte(hash.key() + name)})
}

// forget deletes a token's old secrets and its last use. It keeps only whose the secrets were.
func forget(tx *changelog.Tx, name string) {
	secrets, _ := rotationOf(tx.Snapshot, name)
	RememberRevoked(tx, secrets.Current, name)
	for _, old := range secrets.Old {
		RememberRevoked(tx, old.Hash, name)
	}
	if _, ok := rotationsOf(tx.Snapshot).byName.Get(name); ok {
		tx.Write(store.Op{Bucket: rotationBucket, Key: name})
	}
	if _, ok := lastUses.In(tx.Snapshot).Get(name); ok {
		tx.Write(store.Op{Bucket: lastUses.Bucket, Key: name})
	}
}
