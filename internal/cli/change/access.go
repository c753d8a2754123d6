package change

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// AccessCommand returns muster access.
func AccessCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "access",
		Short:   "Show which tokens and people have access, or had it in a span of time",
		Long:    "A pipeline has no session, so only muster history shows it.",
		Example: "  muster access\n  muster access --since 2026-03-01 --until 2026-03-31 -o csv > march.csv",
	}
	flags, req := cmd.Flags(), &musterv1.ListAccessRequest{PageSize: session.LargestPage}
	flags.StringVar(&req.Since, "since", "", "the `time` at which the span begins, such as 7d or 2026-03-01")
	flags.StringVar(&req.Until, "until", "", "the `time` at which it ends; a date includes that day")
	output.AddFlag(flags, output.Table, output.JSON, output.YAML, output.CSV)
	settings.RefuseEmpty(flags, emptyAdvice, "since", "until")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, _ []string) error {
		all := new(musterv1.ListAccessResponse)
		for page, err := range client.Pages(ctx, s.ListAccess, req) {
			if err != nil {
				return err
			}
			all.Access, all.Warnings = slices.Concat(all.Access, page.Access), page.Warnings
		}
		s.WarnAtEnd(all.Warnings...)
		rows := [][]string{{"NAME", "KIND", "GRANTS", "FROM", "UNTIL", "STARTED-BY", "ADDRESS", "ENDED-BY"}}
		for _, a := range all.Access {
			rows = append(rows, []string{
				a.Name, a.Kind, strings.Join(a.Grants, ","), timeOr(a.StartTime, "unknown"), timeOr(a.EndTime, "no end"),
				a.StartedBy, a.Address, a.EndedBy,
			})
		}
		return printList(s, all, rows, "No token or session found.")
	})
}

func timeOr(t *timestamppb.Timestamp, ifUnset string) string {
	if t == nil {
		return ifUnset
	}
	return output.TimeText(t)
}
