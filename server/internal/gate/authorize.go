package gate

import (
	"context"
	"strings"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/access/signed"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/changeid"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/install"
	"github.com/muster-ccm/muster/internal/state/changelog"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// authorize decides whether a call may go on, and returns the context to handle it in.
// It sets the Caller even if it refuses a known token, so that the log names it.
func (c *Call) authorize(ctx context.Context) (context.Context, error) {
	rule := c.request.Rule
	switch {
	case rule.Public:
		return ctx, nil
	case len(rule.Roles) == 0:
		return ctx, refusal.New(refusal.Forbidden, "%s has no access rule", c.request.Method)
	case c.gate.Dev:
		c.Caller = token.CallerOf(&musterv1.Token{Name: token.DevActor, Role: auth.Admin})
		return ctx, c.readChange(ctx)
	}

	scheme, secret, _ := strings.Cut(strings.TrimSpace(strings.Join(c.request.Authorization, " ")), " ")
	secret = strings.TrimSpace(secret)
	hasSecret := secret != "" && !strings.Contains(secret, " ") && strings.EqualFold(scheme, "Bearer")
	if !hasSecret && c.request.Session == "" {
		return ctx, refusal.New(refusal.Unauthenticated,
			`a token is required; send one header "Authorization: Bearer SECRET", give the client a token or tokenFile, or run muster login`)
	}
	// This reads the head of the store, so a token that any replica has revoked is refused.
	ctx, snapshot, err := c.gate.Ledger.Begin(ctx)
	if err != nil {
		return ctx, err
	}
	if signed.IsCredential(secret) && c.request.Session == "" {
		return ctx, c.authorizePass(ctx, snapshot, secret)
	}
	if oidc.IsJWT(secret) {
		c.jwt = secret
		return ctx, c.authorizeIdentity(ctx, snapshot)
	}
	c.Secret = token.HashOf(secret)
	if c.request.Session != "" {
		if c.Secret, err = session.Check(snapshot, c.request.Session, c.began); err != nil {
			return ctx, err
		}
	}
	if session.IsSecret(secret) || c.request.Session != "" && session.IsPerson(snapshot, c.Secret) {
		return ctx, c.authorizeIdentity(ctx, snapshot)
	}
	c.Token, err = token.Check(snapshot, c.Secret)
	if err != nil {
		return ctx, err
	}
	c.gate.Usage.Record(snapshot, c.Token.Name, c.Secret)
	return ctx, c.admit(ctx, token.CallerOf(c.Token))
}

// admit confines a caller to the clusters in which its grants allow this call, or refuses it.
func (c *Call) admit(ctx context.Context, caller auth.Caller) error {
	rule := c.request.Rule
	var isAllowed bool
	c.Caller, isAllowed = caller.As(rule.Roles...)
	if !isAllowed {
		c.Caller, c.mayOnlyPreview = caller.As(rule.PreviewRoles...)
	}
	if !isAllowed && !c.mayOnlyPreview {
		return caller.RoleError(c.request.Method, rule.Roles)
	}
	return c.readChange(ctx)
}

func (c *Call) authorizePass(ctx context.Context, snapshot *ledger.Snapshot, credential string) error {
	pass, err := install.ReadPass(snapshot, credential, c.began)
	if err != nil {
		return err
	}
	c.Pass, c.Token, c.Secret, c.Caller = pass, pass.Token, pass.Secret, pass.Caller()
	if !c.request.Rule.TakesPass {
		return refusal.New(refusal.Forbidden, "this credential only enrols one machine, and %s needs a token", c.request.Method)
	}
	return c.readChange(ctx)
}

// readChange gives the caller of an audited request its change's id and reason.
func (c *Call) readChange(ctx context.Context) error {
	if !c.request.Rule.Audited || c.request.Header == nil {
		return nil
	}
	id, reason, err := changeid.Read(c.request.Header)
	if err != nil {
		return err
	}
	if token.HasSecret(id) || token.HasSecret(reason) {
		return refusal.New(refusal.Invalid, "the change's id or reason holds a token's secret; remove it, and revoke that token")
	}
	c.Caller.ChangeID, c.Caller.Reason = id, reason
	c.request.SetHeader(changeid.Header, id)
	c.Log("change", id)
	if reason != "" {
		c.Log("reason", reason)
	}
	if len(c.request.Header(changeid.Header)) == 0 { // the id is new
		return nil
	}
	return changelog.CheckID(ctx, c.gate.Ledger, c.Caller, c.began)
}
