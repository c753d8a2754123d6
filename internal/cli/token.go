package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func tokenCommand() *cobra.Command {
	return commandGroup("token", "Create, list and revoke tokens",
		tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
}

func tokenListCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List tokens; their secrets cannot be shown again",
		Args:    settings.Arguments(0, 0),
	}, func(ctx context.Context, s *session, _ []string) error {
		list, err := s.ListTokens(ctx, new(musterv1.ListTokensRequest))
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.printMessage(list)
		}
		rows := [][]string{{"NAME", "ROLE", "CLUSTER", "EXPIRES", "AGE"}}
		for _, t := range list.Tokens {
			expires := t.ExpireTime.AsTime().Format(time.RFC3339)
			if t.ExpireTime == nil {
				expires = "never"
			} else if time.Now().After(t.ExpireTime.AsTime()) {
				expires = "expired"
			}
			rows = append(rows, []string{t.Name, t.Role, t.Cluster, expires, age(t.CreateTime.AsTime())})
		}
		return s.printTable(rows)
	})
}

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a token at once, on every replica",
		Args:  settings.Arguments(1, 1),
	}
	dryRun := addDryRunFlag(cmd.Flags())
	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		t, err := s.RevokeToken(ctx, &musterv1.RevokeTokenRequest{Ref: args[0], ValidateOnly: *dryRun})
		if err != nil {
			return err
		}
		return s.printOutcome("token", t, "revoked", *dryRun)
	})
}
