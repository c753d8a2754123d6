package session

import (
	"context"
	"crypto/rand"
	"time"

	"golang.org/x/oauth2"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

// codeLife leaves time to paste a code into a terminal.
const codeLife = 5 * time.Minute

func (s Sessions) newPerson(in oidc.SignIn, secret, client, address string) *person {
	now := s.Now()
	return &person{
		SignIn: in, Key: keyOf(secret), Client: client, Address: address,
		Start: now, Confirmed: now, NextCheck: now.Add(s.OIDC.Config().RecheckEvery),
	}
}

// write is changelog.Apply for a plan that has no result.
func (s Sessions) write(ctx context.Context, actor auth.Caller, plan func(*changelog.Tx) error) error {
	_, err := changelog.Apply(ctx, s.Ledger, actor, false, func(tx *changelog.Tx) (struct{}, error) {
		return struct{}{}, plan(tx)
	})
	return err
}

// SignIn starts a person's session in the console, and returns its cookie. Nobody learns the session's own secret.
func (s Sessions) SignIn(ctx context.Context, in oidc.SignIn, address string) (cookie string, _ auth.Caller, _ error) {
	secret, id := newSecret(), rand.Text()
	p := s.newPerson(in, secret, consoleClient, address)
	return id, p.caller(), s.write(ctx, p.actor(address), func(tx *changelog.Tx) error {
		ops, err := put(tx.Snapshot, id, entry{Secret: token.HashOf(secret), End: p.Start.Add(Life)}, p.Start)
		if err != nil {
			return err
		}
		tx.Write(ops...)
		return p.add(tx)
	})
}

// NewCode returns a code for Login. Only whoever made the challenge can use it.
func (s Sessions) NewCode(ctx context.Context, in oidc.SignIn, challenge string) (string, error) {
	code := rand.Text()
	p := s.newPerson(in, code, cliClient, "")
	p.Challenge = challenge
	return code, s.write(ctx, p.caller(), p.add)
}

var errBadCode = refusal.OfField(refusal.Invalid, "code",
	"is wrong, used or expired, or is for another muster login; run muster login again")

// Login uses up a code, and returns a new session with its secret.
func (s Sessions) Login(ctx context.Context, req *musterv1.LoginRequest, address string) (*musterv1.Session, auth.Caller, error) {
	snapshot, err := s.Ledger.Read(ctx) // so that a stranger's guess never reaches the writer
	if err != nil {
		return nil, auth.Caller{}, err
	}
	code := people.Get(snapshot, keyOf(req.Code))
	if code == nil || code.Challenge != oauth2.S256ChallengeFromVerifier(req.Verifier) || !s.Now().Before(code.end()) {
		return nil, auth.Caller{}, errBadCode
	}
	secret := newSecret()
	p := s.newPerson(code.SignIn, secret, cliClient, address)
	err = s.write(ctx, p.actor(address), func(tx *changelog.Tx) error {
		if people.Get(tx.Snapshot, code.Key) == nil {
			return errBadCode
		}
		code.remove(tx, "")
		return p.add(tx)
	})
	if err != nil {
		return nil, auth.Caller{}, err
	}
	started := p.message()
	started.Secret = secret
	return started, p.caller(), nil
}

// Logout ends the person's session that has a secret.
func (s Sessions) Logout(ctx context.Context, caller auth.Caller, secret token.Hash) (*musterv1.Session, error) {
	return changelog.Apply(store.WithReserve(ctx), s.Ledger, caller, false, func(tx *changelog.Tx) (*musterv1.Session, error) {
		p := personOf(tx.Snapshot, secret)
		if p == nil {
			return nil, refusal.New(refusal.WrongState, "%s has no session to end", caller.Describe())
		}
		p.remove(tx, "ended")
		return p.message(), nil
	})
}
