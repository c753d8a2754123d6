// Package signed makes the credentials that booting machines get. They are signed and not stored, so that any number of
// them costs the store nothing, and every replica knows them.
//
// A credential is "muster." + its fields + "." + their HMAC-SHA256, both in Base64 for URLs. In the store:
//
//	signing  "key" → 32 random bytes
package signed

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/muster-ccm/muster/internal/state/ledger"
	"github.com/muster-ccm/muster/store"
)

const (
	prefix    = "muster."
	keyName   = "key"
	separator = "\x00"
)

var keys = ledger.Map[Key]{Bucket: "signing", Decode: func(value []byte) (Key, error) { return bytes.Clone(value), nil }}

// Schema must be passed to ledger.Open.
var Schema = keys.Schema()

var encoding = base64.RawURLEncoding.Strict()

// A Key signs credentials.
type Key []byte

// KeyOf returns the store's key, and makes it if there is none yet.
func KeyOf(ctx context.Context, l *ledger.Ledger) (Key, error) {
	if key := keys.Get(l.Latest(), keyName); key != nil {
		return key, nil
	}
	return ledger.Apply(ctx, l, false, func(s *ledger.Snapshot) (Key, []store.Op, error) {
		if key := keys.Get(s, keyName); key != nil {
			return key, nil, nil
		}
		key := make(Key, sha256.Size)
		_, _ = rand.Read(key) // it never fails
		return key, []store.Op{{Bucket: keys.Bucket, Key: keyName, Value: key}}, nil
	})
}

// Sign returns a credential that is good for one purpose. Its bearer can read the fields, which must have no zero byte.
func (k Key) Sign(purpose string, fields ...string) string {
	text := encoding.EncodeToString([]byte(strings.Join(fields, separator)))
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(purpose + separator + text))
	return prefix + text + "." + encoding.EncodeToString(mac.Sum(nil))
}

// IsCredential tells a credential from a token's secret. It does not verify it.
func IsCredential(text string) bool { return strings.HasPrefix(text, prefix) }

// Verify returns a credential's fields, or nil unless this store has signed it for that purpose.
func Verify(s *ledger.Snapshot, purpose, credential string) []string {
	text, _, _ := strings.Cut(strings.TrimPrefix(credential, prefix), ".")
	joined, err := encoding.DecodeString(text)
	key := keys.Get(s, keyName)
	if err != nil || key == nil {
		return nil
	}
	fields := strings.Split(string(joined), separator)
	if !hmac.Equal([]byte(credential), []byte(key.Sign(purpose, fields...))) {
		return nil
	}
	return fields
}
