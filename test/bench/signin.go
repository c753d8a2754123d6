package main

import (
	"golang.org/x/oauth2"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// signIn compares the calls of a person and of a pipeline with those of a token.
func (b *bench) signIn() {
	daemon := b.NewDaemon()
	provider := must(b.StartProvider(b.ctx, daemon.URL()))
	daemon.Args = []string{"--oidc", provider.OIDCFile}
	inv := b.startInventory(daemon)
	inv.fill(smallFleet)

	admin, verifier := must(daemon.Client()), oauth2.GenerateVerifier()
	defer admin.Close()
	code := must(provider.LoginCode(b.ctx, daemon, oauth2.S256ChallengeFromVerifier(verifier), "alice"))
	session := must(admin.Login(b.ctx, &musterv1.LoginRequest{Code: code, Verifier: verifier}))
	as := func(secret string) call {
		other := *inv
		other.token = secret
		other.connect()
		return other.resolver()
	}

	rates := measureRates(callers, as(inv.token), as(session.Secret), as(must(provider.PipelineJWT(b.ctx))))
	const aTenthMore = 0.91
	b.compareRounds("ResolveNode with a person's session", rates[1], "with a token", rates[0], atLeast(aTenthMore))
	b.compareRounds("ResolveNode with a pipeline's JWT", rates[2], "with a token", rates[0], atLeast(aTenthMore))
}
