package login

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// WhoAmICommand returns muster whoami.
func WhoAmICommand() *cobra.Command {
	cmd := &cobra.Command{Use: "whoami", Short: "Show who you are to the daemon, and your grants"}
	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		caller, err := s.GetCaller(ctx, new(musterv1.GetCallerRequest))
		if err != nil {
			return err
		}
		credential, ends := "token", "never"
		if caller.Issuer != "" {
			credential = caller.Credential
		}
		if caller.ExpireTime != nil {
			ends = output.TimeText(caller.ExpireTime)
		}
		return s.PrintResult(caller, slices.Concat(
			output.Labelled("Name", caller.Name), output.Labelled("Grants", strings.Join(caller.Grants, ", ")),
			output.Labelled("Credential", credential), output.Labelled("Expires", ends),
			output.Labelled("Server", strings.Join(s.Config.Servers, ", ")),
		)...)
	})
}

// SessionCommand returns muster session.
func SessionCommand() *cobra.Command {
	return session.Group("session", "List and revoke the sessions of people who have signed in", listCommand(), revokeCommand())
}

func listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List who is signed in"}
	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		list, err := s.ListSessions(ctx, new(musterv1.ListSessionsRequest))
		if err != nil {
			return err
		}
		rows := [][]string{{"ID", "PERSON", "GRANTS", "CLIENT", "ADDRESS", "AGE"}}
		for _, in := range list.Sessions {
			rows = append(rows, []string{
				in.Id, in.Person, strings.Join(in.Grants, ","), in.Client, in.Address, output.Age(in.CreateTime.AsTime()),
			})
		}
		return s.PrintList(list, rows, "Nobody is signed in.")
	})
}

func revokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke ID|PERSON",
		Short:   "End one session, or all of a person's, at once and on every replica",
		Long:    "The person can sign in again for as long as the provider and a rule admit them.",
		Example: "  muster session revoke corp:alice@example.com",
	}
	dryRun := session.AddDryRunFlag(cmd.Flags())
	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		list, err := s.RevokeSessions(ctx, &musterv1.RevokeSessionsRequest{Ref: args[0], ValidateOnly: *dryRun})
		if status.Code(err) == codes.NotFound { // a leaver's sessions may have ended by themselves
			noteTokensOf(ctx, s, args[0])
		}
		if err != nil {
			return err
		}
		noteTokensOf(ctx, s, list.Sessions[0].Person)
		outcome := "revoked"
		if *dryRun {
			outcome += " (dry run)"
		}
		var lines []string
		for _, in := range list.Sessions {
			lines = append(lines, fmt.Sprintf("session %s of %s %s", in.Id, in.Person, outcome))
		}
		return s.PrintResult(list, lines...)
	})
}

// noteTokensOf names the tokens with which a person may still have access.
func noteTokensOf(ctx context.Context, s *session.Session, person string) {
	list, err := s.ListTokens(ctx, new(musterv1.ListTokensRequest))
	if err != nil {
		s.WarnAtEnd("the tokens that they made could not be listed: " + s.DescribeError(err).Error())
	}
	var names []string
	for _, t := range list.GetTokens() {
		if strings.EqualFold(t.Maker, person) {
			names = append(names, t.Name)
		}
	}
	if len(names) > 0 {
		s.NoteAtEnd("They made tokens that still work (" + words.FirstN(names) + "); to end those, run: muster token revoke --made-by " + person)
	}
}
