package oidc

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/url"
	"slices"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/muster-ccm/muster/internal/api/refusal"
)

// An Attempt is a sign-in that has begun. The browser keeps it, so any replica can finish it, and a stranger stores nothing.
type Attempt struct{ State, Nonce, Verifier string }

// A SignIn is what a provider has said of a person.
type SignIn struct {
	Identity
	// RefreshToken lets the daemon ask again. It is empty if the provider gives none.
	RefreshToken string `json:"refreshToken,omitempty"`
}

// usefulScopes are asked for if the provider says that it has them. Some providers refuse a scope that they do not know.
var usefulScopes = []string{"email", "profile", "groups", gooidc.ScopeOfflineAccess}

func (i *Issuer) oauth(p *published) *oauth2.Config {
	scopes := slices.Clone(i.Scopes)
	if len(scopes) == 0 {
		scopes = slices.DeleteFunc(slices.Clone(usefulScopes), func(s string) bool { return !slices.Contains(p.Scopes, s) })
	}
	if !slices.Contains(scopes, gooidc.ScopeOpenID) {
		scopes = slices.Insert(scopes, 0, gooidc.ScopeOpenID)
	}
	// Left to itself, the library would send each refused code twice, and report the wrong error.
	endpoint := p.provider.Endpoint()
	endpoint.AuthStyle = oauth2.AuthStyleInParams
	if len(p.AuthMethods) == 0 || slices.Contains(p.AuthMethods, "client_secret_basic") {
		endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	return &oauth2.Config{
		ClientID: i.ClientID, ClientSecret: i.ClientSecret, Endpoint: endpoint, RedirectURL: i.redirectURL, Scopes: scopes,
	}
}

// Begin returns the provider's page to which a browser is to go.
func (i *Issuer) Begin(ctx context.Context) (_ Attempt, page string, _ error) {
	p, err := i.known(ctx)
	if err != nil {
		return Attempt{}, "", err
	}
	a := Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return a, i.oauth(p).AuthCodeURL(a.State, gooidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), nil
}

// Finish takes the parameters with which the provider has sent the browser back.
func (i *Issuer) Finish(ctx context.Context, a Attempt, answer url.Values) (SignIn, error) {
	switch {
	case a.State == "" || a.Nonce == "" || answer.Get("state") != a.State:
		return SignIn{}, refuse("this sign-in is finished, is too old, or began in another browser; sign in again")
	case answer.Has("error"):
		return SignIn{}, refuse("the issuer %s has not signed you in: %s %s",
			i.Name, refusal.Quote(answer.Get("error")), refusal.Quote(answer.Get("error_description")))
	}
	p, err := i.known(ctx)
	if err != nil {
		return SignIn{}, err
	}
	if i.exchanges.Wait(ctx) != nil {
		return SignIn{}, refusal.New(refusal.TooFrequent, "too many people are signing in; try again")
	}
	ctx = gooidc.ClientContext(ctx, i.client)
	tokens, err := i.oauth(p).Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(a.Verifier))
	if isRefused(err) {
		return SignIn{}, refuse("the issuer %s refuses this code, which has been used or has expired; sign in again", i.Name)
	} else if err != nil {
		return SignIn{}, i.failed(err)
	}
	c, err := i.personClaims(ctx, p, tokens)
	if err != nil {
		return SignIn{}, err
	}
	if c.one("nonce") != a.Nonce {
		return SignIn{}, refuse("the issuer %s gave no ID token for this very sign-in; sign in again", i.Name)
	}
	if tokens.RefreshToken == "" {
		i.log.Warn("an OpenID provider gives no refresh token, so sessions last an hour and are never checked again; "+
			"allow the client refresh tokens", "issuer", i.Name)
	}
	id, err := i.identify(c)
	return SignIn{id, tokens.RefreshToken}, err
}

// Recheck asks the provider about a person again. An error of the kind Unauthenticated means that their access is over.
// Even with an error, the result has the refresh token to use next.
func (i *Issuer) Recheck(ctx context.Context, last SignIn) (SignIn, error) {
	p, err := i.known(ctx)
	if err != nil {
		return last, err
	}
	ctx = gooidc.ClientContext(ctx, i.client)
	tokens, err := i.oauth(p).TokenSource(ctx, &oauth2.Token{RefreshToken: last.RefreshToken}).Token()
	if isRefused(err) {
		return last, refuse("the issuer %s no longer confirms the sign-in", i.Name)
	} else if err != nil {
		return last, i.failed(err)
	}
	last.RefreshToken = tokens.RefreshToken
	c, err := i.personClaims(ctx, p, tokens)
	if err != nil { // a bad ID token says nothing about the person
		return last, i.failed(err)
	}
	id, err := i.identify(c)
	if err != nil {
		return last, err
	}
	if id.Subject != last.Subject || id.Name != last.Name {
		return last, refuse("the issuer %s now gives the person another name", i.Name)
	}
	return SignIn{id, tokens.RefreshToken}, nil
}

// isRefused tells a provider's no to a code or a refresh token from a fault of the provider, or of the daemon's client.
// Not every provider says invalid_grant.
func isRefused(err error) bool {
	answer, _ := errors.AsType[*oauth2.RetrieveError](err)
	return answer != nil && slices.Contains([]string{"invalid_grant", "invalid_request", "access_denied"}, answer.ErrorCode)
}

// personClaims joins the claims of the ID token and of UserInfo, because providers differ in where they put groups.
// After a refresh there may be no ID token.
func (i *Issuer) personClaims(ctx context.Context, p *published, tokens *oauth2.Token) (signed claims, err error) {
	if raw, _ := tokens.Extra("id_token").(string); raw != "" {
		signed, _, err = i.verify(ctx, raw)
	}
	if err != nil || p.provider.UserInfoEndpoint() == "" {
		return signed, err
	}
	info, err := p.provider.UserInfo(ctx, oauth2.StaticTokenSource(tokens))
	if err != nil {
		return nil, i.failed(err)
	}
	all, err := claimsOf(info)
	if err != nil {
		return nil, i.failed(err)
	}
	if signed != nil && signed.one("sub") != info.Subject {
		return nil, refuse("the issuer %s names two different people; sign in again", i.Name)
	}
	delete(all, "nonce") // it counts only if it is signed
	maps.Copy(all, signed)
	return all, nil
}
