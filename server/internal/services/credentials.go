package services

import (
	"context"

	"github.com/muster-ccm/muster/internal/access/pki"
	"github.com/muster-ccm/muster/internal/api/auth"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// These handlers join tokens and CAs with what only this daemon knows: its address and its files.

func (d Daemon) createToken(ctx context.Context, caller auth.Caller, req *musterv1.CreateTokenRequest) (*musterv1.Token, error) {
	if ref := req.Token.GetInstance(); ref != "" { // store the id, because a name may pass to another machine
		in, err := inventory.New(d.Ledger).Get(ctx, caller, &musterv1.GetInstanceRequest{Ref: ref})
		if err != nil {
			return nil, err
		}
		req.Token.Instance = in.Id
	}
	created, err := d.tokens().Create(ctx, caller, req)
	if err == nil {
		created.Server = d.Address()
	}
	return created, err
}

func (d Daemon) rotateToken(ctx context.Context, caller auth.Caller, req *musterv1.RotateTokenRequest) (*musterv1.Token, error) {
	rotated, err := d.tokens().Rotate(ctx, caller, req)
	if err != nil {
		return nil, err
	}
	if !req.ValidateOnly {
		d.AfterRotation(rotated)
	}
	rotated.Server = d.Address()
	return rotated.Token, nil
}

func (d Daemon) listAuthorities(ctx context.Context, _ auth.Caller, _ *musterv1.ListAuthoritiesRequest) (*musterv1.ListAuthoritiesResponse, error) {
	all, err := pki.Authorities{Ledger: d.Ledger}.List(ctx)
	if err != nil {
		return nil, err
	}
	return &musterv1.ListAuthoritiesResponse{Authorities: all, SuppliedCertificate: d.SuppliedCertificate()}, nil
}

// changingCA brings the daemon's files up to date before a step of a rotation is answered.
func changingCA[Req any](d Daemon, handle handler[Req, *musterv1.Authority]) handler[Req, *musterv1.Authority] {
	return func(ctx context.Context, caller auth.Caller, req Req) (*musterv1.Authority, error) {
		defer d.AfterCAChange()
		return handle(ctx, caller, req)
	}
}
