package source

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// ListCommand returns muster sources.
func ListCommand() *cobra.Command {
	return session.Command(&cobra.Command{
		Use:   "sources",
		Short: "List the imports that manage records, when each last ran, and the fields that it wrote",
		Args:  settings.Arguments(0, 0),
	}, func(ctx context.Context, s *session.Session, _ []string) error {
		list, err := s.ListSources(ctx, new(musterv1.ListSourcesRequest))
		if err != nil {
			return err
		}
		if s.ForPrograms() {
			return s.PrintMessage(list)
		}
		if len(list.Sources) == 0 {
			s.Note("No sources found. muster import --source NAME makes one.")
			return nil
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
				source.Name, strconv.Itoa(int(source.Machines)), last, source.Actor, strconv.Itoa(int(source.Invalid)), strings.Join(source.Fields, ","),
			})
		}
		return s.PrintTable(rows)
	})
}
