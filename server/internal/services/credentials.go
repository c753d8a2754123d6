package services

import (
	"context"

	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/api/refusal"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
	"github.com/muster-ccm/muster/server/internal/gate"
)

// credentialHandlers join tokens and CAs with what only this daemon knows: its address and its files.
type credentialHandlers struct {
	daemon      Daemon
	tokens      token.Tokens
	authorities pki.Authorities
	machines    *inventory.Inventory
}

func (h credentialHandlers) createToken(ctx context.Context, caller auth.Caller, req *musterv1.CreateTokenRequest) (*musterv1.Token, error) {
	if ref := req.Token.GetInstance(); ref != "" { // store the id, because a name may pass to another machine
		in, err := h.machines.Get(ctx, caller, &musterv1.GetInstanceRequest{Ref: ref})
		if err != nil {
			return nil, err
		}
		req.Token.Instance = in.Id
	}
	created, err := h.tokens.Create(ctx, caller, req)
	if err == nil {
		created.Server = h.daemon.Address()
	}
	return created, err
}

func (h credentialHandlers) rotateToken(ctx context.Context, caller auth.Caller, req *musterv1.RotateTokenRequest) (*musterv1.Token, error) {
	rotated, err := h.tokens.Rotate(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	if !req.ValidateOnly {
		h.daemon.AfterRotation(rotated)
	}
	rotated.Server = h.daemon.Address()
	return rotated.Token, nil
}

// createSignInLink puts the code in the link's fragment, which no log or link preview gets to see.
func (h credentialHandlers) createSignInLink(ctx context.Context, _ auth.Caller, _ *musterv1.CreateSignInLinkRequest) (*musterv1.SignInLink, error) {
	call, port := gate.CallOf(ctx), int32(h.daemon.ConsolePort)
	switch {
	case port == 0:
		return nil, refusal.New(refusal.WrongState, "the console is turned off; start the daemon without --console=false")
	case call.Token == nil: // --dev
		return &musterv1.SignInLink{Scheme: "http", Port: port, Path: "/ui/"}, nil
	}
	code, err := h.daemon.Sessions().NewLink(ctx, call.Secret)
	return &musterv1.SignInLink{Scheme: "https", Port: port, Path: "/ui/sign-in#" + code}, err
}

func (h credentialHandlers) listAuthorities(ctx context.Context, _ auth.Caller, _ *musterv1.ListAuthoritiesRequest) (*musterv1.ListAuthoritiesResponse, error) {
	all, err := h.authorities.List(ctx)
	if err != nil {
		return nil, err
	}
	return &musterv1.ListAuthoritiesResponse{Authorities: all, SuppliedCertificate: h.daemon.SuppliedCertificate()}, nil
}

// changingCA brings the daemon's files up to date before a step of a rotation is answered.
func changingCA[Req any](d Daemon, handle handler[Req, *musterv1.Authority]) handler[Req, *musterv1.Authority] {
	return func(ctx context.Context, caller auth.Caller, req Req) (*musterv1.Authority, error) {
		defer d.AfterCAChange()
		return handle(ctx, caller, req)
	}
}
