package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/access/token"
	"github.com/muster-ccm/muster/internal/fleet/tables"
	"github.com/muster-ccm/muster/internal/state/ledger"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list and revoke tokens",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand(), tokenResetCommand())
	return cmd
}

func tokenListCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List tokens; their secrets cannot be shown again",
		Args:    arguments(0, 0),
	}, func(ctx context.Context, s *session, _ []string) error {
		list, err := s.ListTokens(ctx, new(musterv1.ListTokensRequest))
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.message(list)
		}
		rows := [][]string{{"NAME", "ROLE", "CLUSTER", "EXPIRES", "AGE"}}
		for _, t := range list.Tokens {
			expires := "never"
			if t.ExpireTime != nil {
				if expires = t.ExpireTime.AsTime().Format(time.RFC3339); time.Now().After(t.ExpireTime.AsTime()) {
					expires = "expired"
				}
			}
			rows = append(rows, []string{t.Name, t.Role, t.Cluster, expires, age(t.CreateTime.AsTime())})
		}
		return s.table(rows)
	})
}

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a token at once, on every replica",
		Args:  arguments(1, 1),
	}
	b := newBatch(cmd.Flags())
	return clientCommand(cmd, func(ctx context.Context, s *session, args []string) error {
		t, err := s.RevokeToken(ctx, &musterv1.RevokeTokenRequest{Ref: args[0], ValidateOnly: b.dryRun})
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.message(t)
		}
		_, err = fmt.Fprintf(s.out, "token/%s %s\n", t.Name, b.qualify("revoked"))
		return err
	})
}

func tokenResetCommand() *cobra.Command {
	return storeCommand(&cobra.Command{
		Use:   "reset-admin",
		Short: "Replace a lost admin token, by writing to the store itself",
		Long: `Replace a lost admin token, by writing to the store itself.

Give the daemon's --data-dir, --etcd or --config. On bbolt, stop the daemon first.
The token called admin stops working, and its successor is written to admin.token.`,
		Args: arguments(0, 0),
	}, func(cmd *cobra.Command, storage storageSettings, _ []string) error {
		errNoStore := errors.New("that store is empty; give the daemon's own --data-dir, --etcd or --config")
		if storage.DataDir != "" && len(storage.Etcd) == 0 && !dataDir(storage.DataDir).has(databaseFile) {
			return errNoStore
		}
		dir, st, err := storage.open(cmd.Context())
		if err != nil {
			return err
		}
		defer st.Close()
		l, err := ledger.Open(cmd.Context(), st, slog.New(slog.DiscardHandler), tables.All...)
		if err != nil {
			return err
		}
		defer l.Close()
		if l.Latest().Head.Revision == 0 {
			return errNoStore
		}
		secret, err := token.Tokens{Ledger: l}.ResetAdmin(cmd.Context())
		if err == nil {
			err = dir.saveAdminToken(secret)
		}
		if err == nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "The new admin token is in %s.\n", dir.path(adminTokenFile))
		}
		return err
	})
}
