package token

import (
	"time"

	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Check returns the token whose secret has this hash. It fails if the snapshot has no such token, or the secret has
// stopped working.
func Check(s *ledger.Snapshot, hash Hash) (*musterv1.Token, error) {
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
	if token := tableOf(s).byHash[hash]; token != nil {
		return token, nil
	}
	name := rotationsOf(s).nameByHash[hash]
	r, _ := rotationOf(s, name)
	for _, old := range r.Old {
		if old.Hash == hash {
			return tableOf(s).findByName(name), &old
		}
	}
	return nil, nil
}
