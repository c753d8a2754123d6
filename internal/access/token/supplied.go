package token

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A Supplied is a token whose secret the user has chosen, as in a seed file.
type Supplied struct {
	*musterv1.Token
	hash Hash
}

// CheckSupplied validates tokens that come with their secrets, and returns them in the same order.
func CheckSupplied(tokens []*musterv1.Token) (all []Supplied, _ error) {
	var bad refusal.Fields
	names, secrets := map[string]bool{}, map[string]bool{}
	for i, in := range tokens {
		path := fmt.Sprintf("tokens[%d].", i)
		token, err := normalize(in, time.Now())
		if problems, ok := errors.AsType[*refusal.Error](err); ok {
			for _, f := range problems.Fields {
				bad.Add(path+f.Path, "%s", f.Problem)
			}
		}
		if in.Name == "" || names[token.Name] {
			bad.Add(path+"name", "is required, and must be unique")
		}
		// Redact would not recognise a secret of any other form, and such a secret might be weak.
		if in.Secret == "" || exactSecret.FindString(in.Secret) != in.Secret || secrets[in.Secret] {
			bad.Add(path+"secret", "must be unique, and muster_ with 26 random characters of A-Z and 2-7; "+
				"make one with: echo muster_$(head -c 20 /dev/urandom | base32 | cut -c -26)")
		}
		if in.Ttl != nil || in.ExpireTime != nil || in.Instance != "" {
			bad.Add(path+"name", "has an expiry or an instance; make such a token with muster token create")
		}
		names[token.Name], secrets[in.Secret] = true, true
		all = append(all, Supplied{token, HashOf(in.Secret)})
	}
	return all, bad.Err(refusal.Invalid)
}

// Put creates the token, or replaces the one of that name.
//
// It does not undo a rotation. If the supplied secret is the one that was rotated away, or the one that the rotation
// made, the token's secrets stay as they are and only its other fields change.
func (s Supplied) Put(tx *changelog.Tx) error {
	other, _ := find(tx.Snapshot, s.hash)
	if other != nil && other.Name != s.Name {
		return refusal.New(refusal.Taken,
			"%s has the secret of the token %s; give it a different secret", s.Name, other.Name)
	}
	r, rotated := rotationOf(tx.Snapshot, s.Name)
	if !rotated || !r.knows(s.hash) {
		return putNew(tx, s.Token, s.hash)
	}

	old, next := tableOf(tx.Snapshot).findByName(s.Name), proto.CloneOf(s.Token)
	next.CreateTime, next.ExpireTime, next.Maker = old.CreateTime, old.ExpireTime, old.Maker
	next.RotateTime, next.GraceEndTime, next.Suspended = old.RotateTime, old.GraceEndTime, old.Suspended
	if !proto.Equal(old, next) {
		logChange(tx, "updated", old, next)
	}
	r.Supplied = s.hash
	return errors.Join(put(tx, next, r.Current), r.put(tx, s.Name))
}
