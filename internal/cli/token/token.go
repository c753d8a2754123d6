// Package token has the commands for tokens.
package token

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// Command returns muster token.
func Command() *cobra.Command {
	return session.Group("token", "Create, list, rotate and revoke tokens",
		createCommand(), listCommand(), rotateCommand(), revokeCommand(), resumeCommand())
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
		return s.PrintList(list, rowsOf(list.Tokens), "")
	})
}

func rowsOf(tokens []*musterv1.Token) [][]string {
	rows := [][]string{{"NAME", "ROLE", "CLUSTER", "EXPIRES", "AGE", "LAST-USED", "OLD-SECRET-ENDS", "MAKER"}}
	for _, t := range tokens {
		rows = append(rows, []string{
			t.Name, cmp.Or(t.Role, strings.Join(t.Grants, ",")), t.Cluster, expiryText(t),
			output.Age(t.CreateTime.AsTime()), lastUseText(t), graceEndText(t), t.Maker,
		})
	}
	if slices.ContainsFunc(tokens, (*musterv1.Token).GetSuspended) {
		rows[0] = append(rows[0], "SUSPENDED")
		for i, t := range tokens {
			rows[i+1] = append(rows[i+1], strconv.FormatBool(t.Suspended))
		}
	}
	return rows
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

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume [NAME...]",
		Short: "Let tokens work again that a restore has suspended",
		Long:  "First revoke those that were revoked after the backup was taken.",
	}
	all := cmd.Flags().Bool("all", false, "resume every suspended token")
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, names []string) error {
		if *all == (len(names) > 0) {
			return errors.New("give either the names of the tokens to resume, or --all")
		}
		answer, err := s.ResumeTokens(ctx, &musterv1.ResumeTokensRequest{Names: names, All: *all, ValidateOnly: *dryRun})
		switch {
		case err != nil:
			return err
		case s.ForPrograms():
			return s.PrintMessage(answer)
		case len(answer.ResumedTokens) == 0:
			s.Note("None of them is suspended.")
		}
		return printOutcomes(s, answer.ResumedTokens, "resumed", *dryRun)
	})
}

func printOutcomes(s *session.Session, names []string, outcome string, dryRun bool) error {
	for _, name := range names {
		if err := s.PrintOutcome("token", &musterv1.Token{Name: name}, outcome, dryRun); err != nil {
			return err
		}
	}
	return nil
}
