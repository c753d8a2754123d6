package console

import (
	"context"
	"net/http"
	"strings"

	"github.com/muster-ccm/muster/internal/access/session"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// cookieName has the prefix with which a browser takes the cookie only from this very host.
const cookieName = "__Host-muster"

func (v *visit) showSignIn() error {
	if v.Gate.Dev {
		return v.redirect("/ui/")
	}
	v.r.Form = v.r.URL.Query()
	return v.renderSignIn(http.StatusOK, "")
}

func (v *visit) renderSignIn(code int, problem string) error {
	return v.render(page{Name: "signin", Title: "Sign in", Code: code, Data: struct {
		Next  string
		Token *input
	}{v.r.URL.Query().Get("next"), &input{Name: "token", Label: "Token", Kind: "password", Error: problem}}})
}

// signIn takes a link's code, or else a token.
func (v *visit) signIn() error {
	const mostBytes = 4 << 10
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, mostBytes)
	code, secret := v.r.PostFormValue("code"), strings.TrimSpace(v.r.PostFormValue("token"))
	if code == "" && len(strings.Fields(secret)) != 1 {
		return v.renderSignIn(http.StatusUnauthorized, "paste a token's secret, which begins with muster_")
	}
	req := gate.Request{Protocol: "console", Method: "SignIn", Authorization: []string{"Bearer " + secret}}
	req.Rule = gate.Rule{Public: code != "", Roles: v.Rule.Roles, Audited: true}
	var id string
	err := v.pass(req, func(ctx context.Context) (err error) {
		if code != "" {
			id, err = v.Sessions.Redeem(ctx, code)
		} else {
			id, err = v.Sessions.Start(ctx, gate.CallOf(ctx).Secret)
		}
		return err
	})
	if err != nil {
		return v.renderSignIn(gate.HTTPCode(gate.Status(err)), messageOf(err))
	}

	v.setCookie(id, int(session.Life.Seconds()))
	if next := v.r.URL.Query().Get("next"); strings.HasPrefix(next, "/ui/") && !strings.Contains(next, "..") {
		return v.redirect(next)
	}
	return v.redirect("/ui/")
}

func (v *visit) signOut() error {
	err := v.pass(v.request("SignOut", v.Rule), func(ctx context.Context) error { return v.Sessions.End(ctx, v.session) })
	if err != nil {
		return err
	}
	v.setCookie("", -1)
	return v.redirect("/ui/sign-in")
}

// setCookie uses Lax, so that a link from a chat or an alert opens its page.
func (v *visit) setCookie(value string, seconds int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: cookieName, Value: value, Path: "/", MaxAge: seconds, Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}
