package token

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func rotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give a token a new secret; the old one works for a grace period",
		Long: `Give a token a new secret, and print it. It is shown only once.

The old secret works until the grace period ends. The token keeps its name, its
role and its limits, and also its expiry unless --ttl is given.`,
		Example: `  muster token rotate netbox-sync --ttl 90d > token.new && mv token.new netbox.token
  muster token rotate prod-ccm --grace 7d -o cloud-config > new-cloud-config.yaml
  muster token rotate leaked --grace 0`,
	}
	flags, req := cmd.Flags(), new(musterv1.RotateTokenRequest)
	addDurationFlag(flags, &req.Grace, "grace", "the `duration` for which the old secret still works, such as 1h or 7d (default: 1d)")
	addDurationFlag(flags, &req.Ttl, "ttl", "make the token expire after this `duration`, such as 90d (default: as before)")
	secret := addSecretOutputFlags(flags)
	dryRun := session.AddDryRunFlag(flags)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		req.Ref, req.ValidateOnly = args[0], *dryRun
		if err := secret.prepare(ctx, s); err != nil {
			return err
		}
		t, err := s.RotateToken(ctx, req)
		if err != nil {
			return err
		}
		if *dryRun {
			s.Note(fmt.Sprintf("The old secret would end at %s.", output.TimeText(t.GraceEndTime)))
			return s.PrintOutcome("token", t, "rotated", true)
		}
		s.Note(fmt.Sprintf("token/%s rotated; the old secret ends at %s", t.Name, output.TimeText(t.GraceEndTime)))
		if t.ExpireTime != nil && req.Ttl == nil {
			s.Note(fmt.Sprintf("The token still expires at %s. To renew it, give --ttl.", output.TimeText(t.ExpireTime)))
		}
		if err := secret.print(s, t); err != nil {
			return fmt.Errorf("%w; the new secret is lost, so rotate the token again", err)
		}
		return nil
	})
}
