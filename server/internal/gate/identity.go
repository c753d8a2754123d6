package gate

import (
	"context"
	"slices"
	"time"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/state/ledger"
)

// This file has the callers for whom an OpenID provider vouches: people with a session, and pipelines with a JWT.

// oidcCaller returns the pipeline whose JWT the call has, or else the person whose session it has.
func (c *Call) oidcCaller(ctx context.Context, s *ledger.Snapshot, now time.Time) (auth.Caller, error) {
	if c.jwt != "" {
		return c.gate.OIDC.Config().CheckJWT(ctx, c.jwt, now)
	}
	return session.CheckPerson(s, c.gate.OIDC.Config(), c.Secret, now)
}

func (c *Call) authorizeIdentity(ctx context.Context, s *ledger.Snapshot) error {
	caller, err := c.oidcCaller(ctx, s, c.began)
	if err != nil {
		return err
	}
	return c.admit(ctx, caller)
}

// recheckIdentity says whether a stream's person or pipeline still has the rights with which it began.
func (c *Call) recheckIdentity(ctx context.Context, s *ledger.Snapshot) error {
	caller, err := c.oidcCaller(ctx, s, time.Now())
	if err == nil && (!slices.Equal(caller.Grants, c.Caller.Grants) || caller.MayScale != c.Caller.MayScale) {
		return refusal.New(refusal.Unavailable, "the grants of %s have changed; start the stream again", caller.Name)
	}
	return err
}

// endWithIdentity ends a stream when its session or JWT does, even if the stream is quiet. That can happen with a
// commit, but also with time, or with an edit of the --oidc file.
func (c *Call) endWithIdentity(ctx context.Context) {
	check := func(s *ledger.Snapshot) error { return c.recheck(ctx, s) }
	go func() {
		c.End(c.gate.Ledger.Follow(ctx, check, func(step ledger.Step) error { return check(step.After) }))
	}()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		if err := check(c.gate.Ledger.Latest()); err != nil {
			c.End(err)
		}
	}
}

// SignedInAs names the person whom a public call has signed in, for the log.
func (c *Call) SignedInAs(person auth.Caller) {
	c.Caller.Name, c.Caller.Issuer, c.Caller.Credential = person.Name, person.Issuer, person.Credential
}

// HasJWT reports whether the call was made with one.
func (c *Call) HasJWT() bool { return c.jwt != "" }
