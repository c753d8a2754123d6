package token

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// Supplied validates tokens whose secrets the user has chosen, as in a seed file. For each token it returns the op
// that creates or replaces it. The op's key is the token's name.
func Supplied(tokens []*musterv1.Token) (ops []store.Op, err error) {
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
		op, err := putOps(token, in.Secret)
		if err != nil {
			return nil, err
		}
		ops = append(ops, op...)
	}
	return ops, bad.Err(refusal.Invalid)
}

// CheckUnshared returns an error if a token with a different name already has this secret.
func CheckUnshared(s *ledger.Snapshot, name, secret string) error {
	if other := tableOf(s).byHash[HashOf(secret)]; other != nil && other.Name != name {
		return refusal.New(refusal.Taken,
			"%s has the secret of the token %s; give it a different secret", name, other.Name)
	}
	return nil
}
