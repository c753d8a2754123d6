package services

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// These handlers join sessions with what only the gate knows of a call.

func getCaller(_ context.Context, c auth.Caller, _ *musterv1.GetCallerRequest) (*musterv1.Caller, error) {
	answer := &musterv1.Caller{Name: c.Name, Issuer: c.Issuer, Grants: c.Grants.Texts(), Scale: c.MayScale, Credential: c.Credential}
	if !c.ExpireTime.IsZero() {
		answer.ExpireTime = timestamppb.New(c.ExpireTime)
	}
	return answer, nil
}

var errNoConsole = refusal.New(refusal.WrongState, "the console is turned off; start the daemon without --console=false")

// createSignInLink puts the code in the link's fragment, which no log or link preview gets to see.
func (d Daemon) createSignInLink(ctx context.Context, _ auth.Caller, _ *musterv1.CreateSignInLinkRequest) (*musterv1.SignInLink, error) {
	call, port := gate.CallOf(ctx), int32(d.ConsolePort)
	switch {
	case port == 0:
		return nil, errNoConsole
	case call.HasJWT():
		return nil, refusal.New(refusal.WrongState, "a JWT does not open the console; use muster login, or a token")
	case call.Token == nil && call.Caller.Issuer == "": // --dev
		return &musterv1.SignInLink{Scheme: "http", Port: port, Path: "/ui/"}, nil
	}
	code, err := d.Sessions().NewLink(ctx, call.Secret)
	return &musterv1.SignInLink{Scheme: "https", Port: port, Path: "/ui/sign-in#" + code, PublicUrl: d.OIDC.Config().PublicURL}, err
}

func (d Daemon) getLoginPage(context.Context, auth.Caller, *musterv1.GetLoginPageRequest) (*musterv1.LoginPage, error) {
	config := d.OIDC.Config()
	switch {
	case len(config.ForPeople()) == 0:
		return nil, refusal.New(refusal.WrongState,
			"this daemon has no single sign-on; use a token, or give its --oidc file an issuer with a clientID")
	case d.ConsolePort == 0:
		return nil, errNoConsole
	}
	return &musterv1.LoginPage{Url: config.PublicURL + "/ui/sign-in"}, nil
}

func (d Daemon) login(ctx context.Context, stranger auth.Caller, req *musterv1.LoginRequest) (*musterv1.Session, error) {
	started, person, err := d.Sessions().Login(ctx, req, stranger.Address)
	gate.CallOf(ctx).SignedInAs(person)
	return started, err
}

func (d Daemon) logout(ctx context.Context, caller auth.Caller, _ *musterv1.LogoutRequest) (*musterv1.Session, error) {
	return d.Sessions().Logout(ctx, caller, gate.CallOf(ctx).Secret)
}
