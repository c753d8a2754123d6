package ca

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func addCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add",
		Short: "Begin a rotation: make a new CA, which clients can trust from now on",
	}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		ca, err := s.AddAuthority(ctx, &musterv1.AddAuthorityRequest{ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		if *dryRun && !s.ForPrograms() { // the CA has no name
			return s.PrintLines("authority added (dry run)")
		}
		if !*dryRun {
			s.NoteAtEnd("Give every client its certificate (muster ca list -o pem) or its hash, "+ca.Hash,
				"Then run: muster ca promote")
		}
		return s.PrintOutcome("authority", ca, "added", *dryRun)
	})
}
