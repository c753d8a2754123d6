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
		rows := [][]string{{"NAME", "MACHINES", "LAST-IMPORT", "ACTOR", "INVALID", "FIELDS"}}
		for _, source := range list.Sources {
			last := "unknown"
			if source.LastImportTime != nil {
				last = ago(source.LastImportTime)
			}
			if source.Overdue {
				last += " (overdue)"
			}
			rows = append(rows, []string{
				source.Name, strconv.Itoa(int(source.Machines)), last, source.Actor, strconv.Itoa(int(source.Invalid)), strings.Join(source.Fields, ","),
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

// sourceLines is the line of muster status about the sources, if there are any.
func sourceLines(sources []*musterv1.Source) []string {
	var each []string
	for _, source := range sources {
		if source.LastImportTime != nil {
			each = append(each, source.Name+" "+ago(source.LastImportTime))
		}
	}
	if len(each) == 0 {
		return nil
	}
	return []string{"", "Last successful import: " + listSome(each)}
}

// sourceAttentionRows is like attentionRows, for the sources.
func sourceAttentionRows(sources []*musterv1.Source) (rows [][]string) {
	var overdue, invalid int32
	for _, source := range sources {
		if source.Overdue {
			overdue++
		}
		if source.EverySeconds > 0 { // whoever ran a single import has seen its report
			invalid += source.Invalid
		}
	}
	if overdue > 0 {
		rows = append(rows, []string{counted(overdue, "source") + " overdue", "muster sources"})
	}
	if invalid > 0 {
		rows = append(rows, []string{counted(invalid, "machine") + " that a sync leaves out; its log says why", "muster sources"})
	}
	return rows
}
