// Package token has the commands for tokens.
package token

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/resource"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster token.
func Command() *cobra.Command {
	return session.Group("token", "Create, list, rotate and revoke tokens",
		createCommand(), listCommand(), rotateCommand(), revokeCommand())
}

func listCommand() *cobra.Command {
	return session.Command(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List tokens; their secrets cannot be shown again",
	}, func(ctx context.Context, s *session.Session, _ []string) error {
		list, err := s.ListTokens(ctx, new(musterv1.ListTokensRequest))
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "ROLE", "CLUSTER", "EXPIRES", "AGE", "LAST-USED", "OLD-SECRET-ENDS"}}
		for _, t := range list.Tokens {
			rows = append(rows, []string{
				t.Name, cmp.Or(t.Role, strings.Join(t.Grants, ",")), t.Cluster, expiryText(t), output.Age(t.CreateTime.AsTime()), lastUseText(t), graceEndText(t),
			})
		}
		return s.PrintList(list, rows, "")
	})
}

func expiryText(t *musterv1.Token) string {
	switch {
	case t.ExpireTime == nil:
		return "never"
	case time.Now().After(t.ExpireTime.AsTime()):
		return "expired"
	default:
		return output.TimeText(t.ExpireTime)
	}
}

// lastUseText is no more exact than the daemon's record, which may be an hour behind.
// It never says "never", because a token may be older than that record.
func lastUseText(t *musterv1.Token) string {
	if t.LastUseTime == nil {
		return ""
	}
	since := time.Since(t.LastUseTime.AsTime())
	switch {
	case since < time.Hour:
		return "<1h"
	case since < 48*time.Hour:
		return fmt.Sprintf("%dh", int(since.Hours()))
	default:
		return fmt.Sprintf("%dd", int(since.Hours()/24))
	}
}

// graceEndText is empty unless an old secret still works.
func graceEndText(t *musterv1.Token) string {
	if time.Now().After(t.GraceEndTime.AsTime()) {
		return ""
	}
	return output.TimeText(t.GraceEndTime)
}

func revokeCommand() *cobra.Command {
	return resource.Action("revoke NAME", "Revoke a token at once, on every replica", "token", "revoked",
		func(ctx context.Context, s *session.Session, name string, dryRun bool) (*musterv1.Token, error) {
			return s.RevokeToken(ctx, &musterv1.RevokeTokenRequest{Ref: name, ValidateOnly: dryRun})
		})
}
