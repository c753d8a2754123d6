package console

import (
	"context"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/muster-ccm/muster/internal/access/oidc"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// The daemon is the providers' only client. muster login opens the same pages with a challenge of its own. The person
// then gets a code for it, and no session in the console.

const (
	// attemptCookie, with an issuer's name after it, holds a sign-in while the browser is at the provider.
	attemptCookie = cookieName + "-sso-"
	attemptLife   = 10 * time.Minute
)

var validChallenge = regexp.MustCompile(`^[\w-]{43}$`)

// An ssoLink begins a sign-in through an issuer.
type ssoLink struct{ Issuer, URL string }

// ssoLinks lead to the public URL, because the cookie must be set on the host to which the provider sends the browser back.
func (pr *pageRequest) ssoLinks() (links []ssoLink) {
	config := pr.Gate.OIDC.Config()
	for _, issuer := range config.ForPeople() {
		links = append(links, ssoLink{issuer.Name, config.PublicURL + addressOf("/ui/sso/"+issuer.Name, pr.destination())})
	}
	return links
}

// destination returns the request's parameters that say where a sign-in ends.
func (pr *pageRequest) destination() url.Values {
	kept := url.Values{}
	for _, name := range []string{"next", "challenge", "port"} {
		if value := pr.r.URL.Query().Get(name); value != "" {
			kept.Set(name, value)
		}
	}
	return kept
}

// ssoStep takes one step of a sign-in through the gate. Its refusal is shown, and does not lead to the sign-in again.
func ssoStep(method string, step func(context.Context, *pageRequest, *oidc.Issuer) error) func(*pageRequest) error {
	return func(pr *pageRequest) error {
		issuer := pr.Gate.OIDC.Config().Find(pr.r.PathValue("issuer"))
		if issuer == nil {
			return errNoSuchPage
		}
		err := pr.passGate(pr.gateRequest(method, gate.Rule{Public: true, Audited: true}), func(ctx context.Context) error {
			return step(ctx, pr, issuer)
		})
		if err != nil {
			return pr.render(page{Name: "error", Title: "You are not signed in", Code: gate.HTTPCode(gate.Status(err)), Data: messageOf(err)})
		}
		return nil
	}
}

func beginSSO(ctx context.Context, pr *pageRequest, issuer *oidc.Issuer) error {
	kept := pr.destination()
	if kept.Has("challenge") && !validChallenge.MatchString(kept.Get("challenge")) {
		return refusal.New(refusal.Invalid, "the link is damaged; open the whole link that muster login has printed")
	}
	attempt, providerPage, err := issuer.Begin(ctx)
	if err != nil {
		return err
	}
	kept.Set("state", attempt.State)
	kept.Set("nonce", attempt.Nonce)
	kept.Set("verifier", attempt.Verifier)
	if len(kept.Encode())+len(providerPage) > maxAddressBytes {
		kept.Del("next")
	}
	pr.setCookie(attemptCookie+issuer.Name, kept.Encode(), attemptLife)
	return pr.redirect(providerPage)
}

func finishSSO(ctx context.Context, pr *pageRequest, issuer *oidc.Issuer) error {
	var kept url.Values
	if cookie, err := pr.r.Cookie(attemptCookie + issuer.Name); err == nil {
		kept, _ = url.ParseQuery(cookie.Value) // Finish refuses what is missing
	}
	attempt := oidc.Attempt{State: kept.Get("state"), Nonce: kept.Get("nonce"), Verifier: kept.Get("verifier")}
	in, err := issuer.Finish(ctx, attempt, pr.r.URL.Query())
	if err != nil {
		return err
	}
	pr.setCookie(attemptCookie+issuer.Name, "", -time.Second)

	call := gate.CallOf(ctx)
	if challenge := kept.Get("challenge"); validChallenge.MatchString(challenge) {
		call.SignedInAs(in.Caller("", time.Time{}))
		return pr.showLoginCode(ctx, in, challenge, kept.Get("port"))
	}
	id, person, err := pr.Sessions.SignIn(ctx, in, call.Caller.Address)
	if err != nil {
		return err
	}
	call.SignedInAs(person)
	if err := pr.Sessions.End(ctx, pr.session, call.Caller.Address); err != nil {
		return err
	}
	return pr.finishSignIn(id, kept.Get("next"))
}

// showLoginCode never sends the code by itself. Otherwise a link from another user of the same machine would be enough
// to get the person's session.
func (pr *pageRequest) showLoginCode(ctx context.Context, in oidc.SignIn, challenge, port string) error {
	code, err := pr.Sessions.NewCode(ctx, in, challenge)
	if err != nil {
		return err
	}
	data := struct{ Person, Grants, Code, Link string }{Person: in.Name, Grants: in.Grants.String(), Code: code}
	if _, err := strconv.ParseUint(port, 10, 16); err == nil {
		data.Link = "http://127.0.0.1:" + port + "/?code=" + code
	}
	return pr.render(page{Name: "login", Title: "Sign in to the CLI", Data: data})
}
