package token

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a token at once, on every replica",
		Args:  settings.Arguments(1, 1),
	}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		t, err := s.RevokeToken(ctx, &musterv1.RevokeTokenRequest{Ref: args[0], ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		return s.PrintOutcome("token", t, "revoked", *dryRun)
	})
}
