package ca

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func dropCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drop [NAME]",
		Short: "End a rotation: delete the previous CA",
		Long: `End a rotation: delete the previous CA. This cannot be undone, and a client that
trusts only that CA can no longer connect.

To give up a rotation before muster ca promote, name the CA that was added.`,
	}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		ca, err := s.DropAuthority(ctx, &musterv1.DropAuthorityRequest{Name: strings.Join(args, ""), ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		if !*dryRun {
			s.NoteAtEnd("A client that trusts only this CA fails when it next connects. " +
				"Take a new backup, because an earlier one would bring this CA back.")
		}
		return s.PrintOutcome("authority", ca, "dropped", *dryRun)
	})
}
