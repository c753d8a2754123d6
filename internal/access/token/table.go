package token

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"maps"
	"regexp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// In the store:
//
//	tokens  name → SHA-256 of the secret + musterv1.Token
//
// A secret has 128 random bits, so a fast hash is enough.
const bucket store.Bucket = "tokens"

// Schema is what the ledger must be opened with.
var Schema = ledger.Schema{Bucket: bucket, New: func() ledger.Table {
	return &table{byHash: map[Hash]*musterv1.Token{}, byName: map[string]Hash{}}
}}

// A Hash stands for a secret, which is kept nowhere.
type Hash [sha256.Size]byte

// HashOf returns a secret's hash.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// The prefix lets people, scanners and Redact recognise a secret.
func newSecret() string { return "muster_" + rand.Text() }

// It also fits a secret that a message has cut short, or respelt as a name.
var secretPattern = regexp.MustCompile(`(?i:muster[_-][a-z2-7]{26})|muster_[A-Z2-7]{8,25}`)

var exactSecret = regexp.MustCompile(`muster_[A-Z2-7]{26}`)

// HasSecret reports whether a text has a secret in it.
func HasSecret(text string) bool { return exactSecret.MatchString(text) }

// Redact hides secrets in a message, which may quote one that was pasted in the wrong place.
func Redact(text string) string { return secretPattern.ReplaceAllString(text, "[secret]") }

type table struct {
	byHash map[Hash]*musterv1.Token
	byName map[string]Hash
}

func tableOf(s *ledger.Snapshot) *table { return s.Table(bucket).(*table) }

func (t *table) Fork() ledger.Table { return &table{maps.Clone(t.byHash), maps.Clone(t.byName)} }

func (t *table) Apply(name string, value []byte) error {
	delete(t.byHash, t.byName[name])
	delete(t.byName, name)
	if len(value) == 0 {
		return nil
	}
	if len(value) < sha256.Size {
		return errors.New("not a token")
	}
	hash, token := Hash(value), new(musterv1.Token)
	t.byHash[hash], t.byName[name] = token, hash
	return proto.Unmarshal(value[sha256.Size:], token)
}

func (t *table) named(name string) *musterv1.Token { return t.byHash[t.byName[name]] }

// hasAdmin reports whether an admin token other than except works now.
func (t *table) hasAdmin(except string) bool {
	for _, token := range t.byHash {
		if token.Role == Admin && token.Name != except && !expired(token) {
			return true
		}
	}
	return false
}

func expired(token *musterv1.Token) bool {
	return token.ExpireTime != nil && !time.Now().Before(token.ExpireTime.AsTime())
}

func put(token *musterv1.Token, secret string) ([]store.Op, error) {
	hash := HashOf(secret)
	value, err := proto.MarshalOptions{}.MarshalAppend(hash[:], token)
	return []store.Op{{Bucket: bucket, Key: token.Name, Value: value}}, err
}
