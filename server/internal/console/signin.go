package console

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// cookieName has the prefix with which a browser takes the cookie only from this very host.
const cookieName = "__Host-muster"

func (pr *pageRequest) showSignIn() error {
	if pr.Gate.Dev {
		return pr.redirect("/ui/")
	}
	pr.r.Form = pr.r.URL.Query()
	return pr.renderSignIn(http.StatusOK, "")
}

func (pr *pageRequest) renderSignIn(code int, problem string) error {
	query := pr.r.URL.Query()
	return pr.render(page{Name: "signin", Title: "Sign in", Code: code, Data: struct {
		Next     string
		Links    []ssoLink
		IsForCLI bool
		Token    *input
	}{query.Get("next"), pr.ssoLinks(), query.Has("challenge"), &input{Name: "token", Label: "Token", Kind: "password", Error: problem}}})
}

// signIn takes a link's code, or else a token.
func (pr *pageRequest) signIn() error {
	const mostBytes = 4 << 10
	pr.r.Body = http.MaxBytesReader(pr.w, pr.r.Body, mostBytes)
	code, secret := pr.r.PostFormValue("code"), strings.TrimSpace(pr.r.PostFormValue("token"))
	if code == "" && len(strings.Fields(secret)) != 1 {
		return pr.renderSignIn(http.StatusUnauthorized, "paste a token's secret, which begins with muster_")
	}
	req := gate.Request{Protocol: "console", Method: "SignIn", Authorization: []string{"Bearer " + secret}}
	req.Rule = gate.Rule{Public: code != "", Roles: pr.Rule.Roles, Audited: true}
	var id string
	err := pr.passGate(req, func(ctx context.Context) (err error) {
		call := gate.CallOf(ctx)
		switch {
		case code != "":
			id, err = pr.Sessions.Redeem(ctx, code)
		case call.Token == nil:
			err = refusal.New(refusal.Unauthenticated, "that is not a token's secret; paste one, or run muster console")
		default:
			id, err = pr.Sessions.Start(ctx, call.Secret)
		}
		if err != nil {
			return err
		}
		return pr.Sessions.End(ctx, pr.session, call.Caller.Address) // its cookie is replaced, so Sign out could no longer end it
	})
	if err != nil {
		return pr.renderSignIn(gate.HTTPCode(gate.Status(err)), messageOf(err))
	}
	return pr.finishSignIn(id, pr.r.URL.Query().Get("next"))
}

// finishSignIn gives the browser its new session, and leads to the page that it had asked for.
func (pr *pageRequest) finishSignIn(id, next string) error {
	pr.setCookie(cookieName, id, session.Life)
	if isOwnPage(next) {
		return pr.redirect(next)
	}
	return pr.redirect("/ui/")
}

func (pr *pageRequest) signOut() error {
	err := pr.passGate(pr.gateRequest("SignOut", pr.Rule), func(ctx context.Context) error {
		return pr.Sessions.End(ctx, pr.session, gate.CallOf(ctx).Caller.Address)
	})
	if err != nil && !isSignedOut(err) {
		return err
	}
	pr.setCookie(cookieName, "", -time.Second)
	return pr.redirect("/ui/sign-in")
}

// setCookie uses Lax, so that a link from a chat or an alert opens its page.
func (pr *pageRequest) setCookie(name, value string, life time.Duration) {
	http.SetCookie(pr.w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(life.Seconds()), Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}
