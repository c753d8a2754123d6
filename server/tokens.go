package server

import (
	"context"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/fleet/inventory"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type tokenService struct {
	musterv1.UnimplementedTokenServiceServer
	tokens    token.Tokens
	inventory *inventory.Inventory
	server    func() string
}

func (s tokenService) CreateToken(ctx context.Context, req *musterv1.CreateTokenRequest) (*musterv1.Token, error) {
	if ref := req.Token.GetInstance(); ref != "" { // a name may pass to another machine
		in, err := s.inventory.Get(ctx, callerOf(ctx), &musterv1.GetInstanceRequest{Ref: ref})
		if err != nil {
			return nil, err
		}
		req.Token.Instance = in.Id
	}
	created, err := s.tokens.Create(ctx, req)
	if err == nil {
		created.Server = s.server()
	}
	return created, err
}

func (s tokenService) GetToken(ctx context.Context, req *musterv1.GetTokenRequest) (*musterv1.Token, error) {
	return s.tokens.Get(ctx, req)
}

func (s tokenService) ListTokens(ctx context.Context, _ *musterv1.ListTokensRequest) (*musterv1.ListTokensResponse, error) {
	return s.tokens.List(ctx)
}

func (s tokenService) RevokeToken(ctx context.Context, req *musterv1.RevokeTokenRequest) (*musterv1.Token, error) {
	return s.tokens.Revoke(ctx, req)
}
