// Package token manages the bearer tokens that callers authenticate with. Only the hashes of their secrets are
// stored.
package token

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/store"
)

const (
	// Kind is what the change log calls a token.
	Kind = "token"
	// DevActor is the actor that the history shows for a change made without a token. No token may have this name.
	DevActor = "dev"
	// SeedActor is the actor for a change made by a daemon's seed. No token may have this name.
	SeedActor = "seed"
	// BMCActor is the actor for a change of power state that a BMC reported. No token may have this name.
	BMCActor = "bmc"
	// ServeActor is the actor for the CA and the admin token that a daemon makes when it starts. It cannot be taken
	// for a token, because no token's name has a space.
	ServeActor = "muster serve"
	// ResetActor is the actor for the replacement of a lost admin token.
	ResetActor = "muster token reset-admin"
	// RestoreActor restores a backup.
	RestoreActor = "muster restore"
	// maxTokens keeps the list of tokens small enough for one response.
	maxTokens = 10000
)

// Tokens changes and lists the tokens in a ledger that was opened with Schemas and the change log.
type Tokens struct {
	Ledger *ledger.Ledger
	// Usage has the uses that this daemon has not stored yet. Only Get and List need it.
	Usage *Usage
}

// Create makes a token, and returns it with its secret.
func (t Tokens) Create(ctx context.Context, caller auth.Caller, req *musterv1.CreateTokenRequest) (*musterv1.Token, error) {
	token, err := normalize(req.Token, time.Now())
	if err == nil {
		err = limitTo(caller, token)
	}
	if err != nil {
		return nil, err
	}
	token.Maker = makerOf(caller)
	secret := newSecret()
	_, err = changelog.Apply(ctx, t.Ledger, caller, req.ValidateOnly, func(tx *changelog.Tx) (*musterv1.Token, error) {
		all := tableOf(tx.Snapshot)
		switch {
		case token.Maker != "" && caller.Issuer == "" && all.findByName(token.Maker) == nil:
			return nil, refusal.New(refusal.Unauthenticated, "%s has just been revoked, and so makes no token", caller.Describe())
		case all.findByName(token.Name) != nil:
			return nil, refusal.OfField(refusal.Taken, "name",
				"there is a token %s already; choose another name, or revoke it first", token.Name)
		case all.byName.Len() >= maxTokens:
			return nil, refusal.New(refusal.WrongState,
				"there are %d tokens, which is the limit; revoke some", maxTokens)
		}
		return token, putNew(tx, token, HashOf(secret))
	})
	if err != nil {
		return nil, err
	}
	if !req.ValidateOnly {
		token.Secret = secret
	}
	return token, nil
}

// lookup finds a token for which may, which is sees or manages, is true.
func (t *table) lookup(caller auth.Caller, ref string, may func(auth.Caller, *musterv1.Token) bool) (*musterv1.Token, error) {
	if token := t.findByName(strings.ToLower(ref)); token != nil && may(caller, token) {
		return token, nil
	}
	return nil, refusal.New(refusal.NotFound,
		"no token is named %s; list the tokens to see their names", refusal.Quote(ref))
}

// Get returns one token.
func (t Tokens) Get(ctx context.Context, caller auth.Caller, req *musterv1.GetTokenRequest) (*musterv1.Token, error) {
	s, err := t.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	token, err := tableOf(s).lookup(caller, req.Ref, sees)
	if err != nil {
		return nil, err
	}
	return t.Usage.withLastUse(token)[0], nil
}

// List returns all tokens that the caller sees, including expired ones.
func (t Tokens) List(ctx context.Context, caller auth.Caller, _ *musterv1.ListTokensRequest) (*musterv1.ListTokensResponse, error) {
	s, err := t.Ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	byName := func(a, b *musterv1.Token) int { return strings.Compare(a.Name, b.Name) }
	all := tableOf(s).byHash.Values()
	slices.SortFunc(all, byName)
	all = slices.DeleteFunc(all, func(token *musterv1.Token) bool { return !sees(caller, token) })
	return &musterv1.ListTokensResponse{Tokens: t.Usage.withLastUse(all...)}, nil
}

// adminTokenName is the name of the token that a daemon creates when it first starts.
const adminTokenName = "admin"

// EnsureAdmin creates the token named admin if no admin token works. It returns the new secret, or "" if
// it created nothing.
func (t Tokens) EnsureAdmin(ctx context.Context, caller auth.Caller) (string, error) {
	if tableOf(t.Ledger.Latest()).hasAdmin() {
		return "", nil // return before taking the write lock, which a full etcd would refuse
	}
	return t.putAdmin(ctx, caller, false)
}

// ResetAdmin replaces the token called admin, and returns its new secret.
func (t Tokens) ResetAdmin(ctx context.Context, caller auth.Caller) (string, error) {
	return t.putAdmin(store.WithReserve(ctx), caller, true)
}

func (t Tokens) putAdmin(ctx context.Context, caller auth.Caller, replace bool) (string, error) {
	return changelog.Apply(ctx, t.Ledger, caller, false, func(tx *changelog.Tx) (string, error) {
		if !replace && tableOf(tx.Snapshot).hasAdmin() {
			return "", nil
		}
		secret := newSecret()
		created := timestamppb.New(time.Now().Truncate(time.Second))
		return secret, putNew(tx, &musterv1.Token{Name: adminTokenName, Role: auth.Admin, CreateTime: created}, HashOf(secret))
	})
}
