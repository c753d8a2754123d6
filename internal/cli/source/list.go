package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ListCommand returns muster sources.
func ListCommand() *cobra.Command {
	return session.Command(&cobra.Command{
		Use:   "sources",
		Short: "List the imports that manage records, when each last ran, and the fields that it wrote",
	}, func(ctx context.Context, s *session.Session, _ []string) error {
		list, err := s.ListSources(ctx, new(musterv1.ListSourcesRequest))
		if err != nil {
			return err
		}
		rows := [][]string{{"NAME", "MACHINES", "LAST-IMPORT", "ACTOR", "INVALID", "FIELDS"}}
		for _, source := range list.Sources {
			last := "unknown"
			if source.LastImportTime != nil {
				last = output.Ago(source.LastImportTime)
			}
			if source.Overdue {
				last += " (overdue)"
			}
			rows = append(rows, []string{
				source.Name, fmt.Sprint(source.Machines), last, source.Actor, fmt.Sprint(source.Invalid), strings.Join(source.Fields, ","),
			})
		}
		return s.PrintList(list, rows, "No sources found. muster import --source NAME makes one.")
	})
}
