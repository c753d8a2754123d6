package server

import (
	"context"

	"github.com/muster-ccm/muster/internal/token"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

type tokenService struct {
	musterv1.UnimplementedTokenServiceServer
	tokens token.Tokens
	server func() string
}

func (s tokenService) CreateToken(ctx context.Context, req *musterv1.CreateTokenRequest) (*musterv1.Token, error) {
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
