package token

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/tidwall/btree"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/state/changelog"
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

// Schemas must be passed to ledger.Open.
var Schemas = []ledger.Schema{
	{Bucket: bucket, New: func() ledger.Table { return new(table) }},
	{Bucket: rotationBucket, New: func() ledger.Table { return new(rotations) }},
	lastUses.Schema(),
	revokedSecrets.Schema(),
}

// A Hash identifies a secret. The secret itself is never stored.
type Hash [sha256.Size]byte

func (h Hash) key() string { return string(h[:]) }

// HashOf returns a secret's hash.
func HashOf(secret string) Hash { return sha256.Sum256([]byte(secret)) }

// newSecret returns a random secret. Its prefix lets people, secret scanners and Redact recognise it.
func newSecret() string { return "muster_" + rand.Text() }

// secretPattern matches a secret. It also matches one that an error message has truncated, or that has been
// normalised as a name (lower case, with a dash). And it matches a credential of package signed, and a JWT.
var secretPattern = regexp.MustCompile(`(?i:muster[_-][a-z2-7]{26})|muster_[A-Z2-7]{8,25}|muster\.[\w-]{36,}\.[\w-]*|eyJ[\w-]{12,}\.[\w.-]*`)

var exactSecret = regexp.MustCompile(`muster_[A-Z2-7]{26}`)

var exactCredential = regexp.MustCompile(`muster\.[\w-]{36,}\.[\w-]{43}`)

var exactJWT = regexp.MustCompile(`eyJ[\w-]{12,}\.eyJ[\w-]+\.[\w-]{43}`)

// HasSecret reports whether text contains a whole secret, JWT or credential of a booting machine.
func HasSecret(text string) bool {
	return exactSecret.MatchString(text) || exactCredential.MatchString(text) || exactJWT.MatchString(text)
}

// Redact hides the secrets in a message. An error message may quote a secret that a user pasted into the wrong field.
func Redact(text string) string { return secretPattern.ReplaceAllString(text, "[secret]") }

// A table is copy-on-write, so that a commit costs the same however many tokens there are.
type table struct {
	byHash btree.Map[string, *musterv1.Token]
	byName btree.Map[string, Hash]
}

func tableOf(s *ledger.Snapshot) *table { return s.Table(bucket).(*table) }

func (t *table) Fork() ledger.Table { return &table{*t.byHash.Copy(), *t.byName.Copy()} }

func (t *table) Apply(name string, value []byte) error {
	if old, found := t.byName.Delete(name); found {
		t.byHash.Delete(old.key())
	}
	if len(value) == 0 {
		return nil
	}
	if len(value) < sha256.Size {
		return errors.New("not a token")
	}
	hash, token := Hash(value), new(musterv1.Token)
	t.byHash.Set(hash.key(), token)
	t.byName.Set(name, hash)
	err := proto.Unmarshal(value[sha256.Size:], token)
	token.Grants = GrantsOf(token).Texts() // a token with one grant may be stored with only its role and cluster
	return err
}

func (t *table) findByName(name string) *musterv1.Token {
	hash, _ := t.byName.Get(name)
	token, _ := t.byHash.Get(hash.key())
	return token
}

// hasAdmin reports whether an admin token works, other than those with these names.
func (t *table) hasAdmin(except ...string) bool {
	for _, token := range t.byHash.Scan {
		if isWorkingAdmin(token) && !slices.Contains(except, token.Name) {
			return true
		}
	}
	return false
}

func isWorkingAdmin(token *musterv1.Token) bool {
	return IsAdmin(token) && !expired(token) && !token.Suspended
}

func expired(token *musterv1.Token) bool {
	return token.ExpireTime != nil && !time.Now().Before(token.ExpireTime.AsTime())
}

func encode(token *musterv1.Token, hash Hash) (store.Op, error) {
	value, err := proto.MarshalOptions{}.MarshalAppend(hash[:], token)
	return store.Op{Bucket: bucket, Key: token.Name, Value: value}, err
}

func put(tx *changelog.Tx, token *musterv1.Token, hash Hash) error {
	op, err := encode(token, hash)
	tx.Write(op)
	return err
}

// putNew stores a token, in place of any other of that name.
func putNew(tx *changelog.Tx, token *musterv1.Token, hash Hash) error {
	old := tableOf(tx.Snapshot).findByName(token.Name)
	if old == nil {
		logChange(tx, "created", nil, token)
	} else {
		logChange(tx, "replaced", old, token)
		forget(tx, token.Name)
	}
	return put(tx, token, hash)
}

// update changes a token, and leaves its secrets as they are.
func update(tx *changelog.Tx, action string, old, next *musterv1.Token) error {
	hash, _ := tableOf(tx.Snapshot).byName.Get(old.Name)
	logChange(tx, action, old, next)
	return put(tx, next, hash)
}

// loggedFields are those that the change log shows. The secret must never be among them.
var loggedFields = []string{
	"role", "cluster", "grants", "region", "zone", "rack", "bootProfile", "instance", "autoApprove", "scale",
	"expireTime", "graceEndTime", "maker",
}

// logChange adds an item to the change log. old is nil for a new token, and next for a revoked one.
func logChange(tx *changelog.Tx, action string, old, next *musterv1.Token) {
	token := cmp.Or(next, old)
	item := &musterv1.ChangeItem{Kind: Kind, Action: action, Name: token.Name, Cluster: token.Cluster}
	if old.GetCluster() != token.Cluster {
		item.FormerCluster = old.GetCluster()
	}
	for _, field := range loggedFields {
		before, after := fieldText(old, field), fieldText(next, field)
		isActor := field == "maker" && old == nil
		if before != after && !isActor {
			item.Changes = append(item.Changes, &musterv1.FieldChange{Field: field, OldValue: before, NewValue: after})
		}
	}
	tx.Log(item)
}

// Logged returns each token's fields as the change log writes them, by the token's name. It adds createTime.
func Logged(s *ledger.Snapshot) map[string]map[string]string {
	all := map[string]map[string]string{}
	for _, token := range tableOf(s).byHash.Scan {
		all[token.Name] = map[string]string{"createTime": fieldText(token, "createTime")}
		for _, field := range loggedFields {
			all[token.Name][field] = fieldText(token, field)
		}
	}
	return all
}

// fieldText returns "" for a field that is not set.
func fieldText(token *musterv1.Token, name string) string {
	m := token.ProtoReflect()
	switch field := m.Descriptor().Fields().ByJSONName(name); {
	case !m.Has(field):
		return ""
	case name == "grants" && token.Role != "": // they would repeat the role and the cluster
		return ""
	case name == "grants":
		return GrantsOf(token).String()
	case field.Message() != nil:
		return timeText(m.Get(field).Message().Interface().(*timestamppb.Timestamp))
	default:
		return m.Get(field).String()
	}
}

func timeText(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) }
