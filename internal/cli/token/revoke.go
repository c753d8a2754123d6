package token

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func revokeCommand() *cobra.Command {
	return resource.Action("revoke NAME", "Revoke a token at once, on every replica", "token", "revoked",
		func(ctx context.Context, s *session.Session, name string, dryRun bool) (*musterv1.Token, error) {
			return s.RevokeToken(ctx, &musterv1.RevokeTokenRequest{Ref: name, ValidateOnly: dryRun})
		})
}
