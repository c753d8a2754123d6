package ca

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func promoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "promote",
		Short: "Make the added CA the current one; clients can still trust either",
	}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		ca, err := s.PromoteAuthority(ctx, &musterv1.PromoteAuthorityRequest{ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		if !*dryRun {
			s.NoteAtEnd("Once every client has the new CA, run: muster ca drop")
		}
		return s.PrintOutcome("authority", ca, "promoted", *dryRun)
	})
}
