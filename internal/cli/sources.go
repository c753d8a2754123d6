package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func sourcesCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "sources",
		Short: "List the imports that manage records, when each last ran, and the fields that it wrote",
		Args:  settings.Arguments(0, 0),
	}, func(ctx context.Context, s *session, _ []string) error {
		list, err := s.ListSources(ctx, new(musterv1.ListSourcesRequest))
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.printMessage(list)
		}
		if len(list.Sources) == 0 {
			s.note("No sources found. muster import --source NAME makes one.")
			return nil
		}
		rows := [][]string{{"NAME", "MACHINES", "LAST-IMPORT", "ACTOR", "FIELDS"}}
		for _, source := range list.Sources {
			last := "unknown"
			if source.LastImportTime != nil {
				last = ago(source.LastImportTime)
			}
			rows = append(rows, []string{
				source.Name, strconv.Itoa(int(source.Machines)), last, source.Actor, strings.Join(source.Fields, ","),
			})
		}
		return s.printTable(rows)
	})
}

// sourcesByName returns the sources that the token may see.
func (s *session) sourcesByName(ctx context.Context) (map[string]*musterv1.Source, error) {
	list, err := s.ListSources(ctx, new(musterv1.ListSourcesRequest))
	sources := map[string]*musterv1.Source{}
	for _, source := range list.GetSources() {
		sources[source.Name] = source
	}
	return sources, err
}
