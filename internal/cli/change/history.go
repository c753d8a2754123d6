// Package change has the commands for the change log: history and undo.
package change

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	"github.com/muster-ccm/muster/internal/importer"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

const emptyAdvice = "give it a value, or leave it out"

// HistoryCommand returns muster history.
func HistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [NAME|ID]",
		Short: "Show who changed what and when, in the whole inventory or in one machine's record",
		Long: `Without a machine it lists changes, newest first. One command, import or request
is one change, and muster undo takes its id.`,
		Example: `  muster history --since 24h --cluster prod
  muster history --since 2026-01-01 --until 2026-03-31 -o csv > audit.csv
  muster history --change c-65a1f3c09b7d2e48c1
  muster history r12-n07 -o wide`,
	}
	flags, query := cmd.Flags(), changeQuery{req: new(musterv1.ListChangesRequest)}
	flags.StringVar(&query.req.Since, "since", "", "only changes since this `time`, such as 24h, 7d or 2026-03-01")
	flags.StringVar(&query.req.Until, "until", "", "only changes before this `time`; a date includes that day")
	flags.StringVar(&query.req.Actor, "actor", "", "only the changes of the token, person or pipeline with this `name`")
	flags.StringVar(&query.req.Cluster, "cluster", "", "only what was changed in this `cluster`")
	flags.StringVar(&query.req.Machine, "machine", "", "only what was done to the machine with this `name` or id, power commands and installations included")
	flags.StringVar(&query.req.Kind, "kind", "", "only what was done to this `kind` of resource, such as token or subnet")
	flags.StringVar(&query.req.Name, "name", "", "only what was done to the resources with this `name`")
	flags.StringVar(&query.req.Reason, "reason", "", "only changes whose reason contains this `text`")
	flags.BoolVar(&query.automatic, "automatic", false, "also list power states, enrolments and allocations")
	flags.UintVar(&query.limit, "limit", 20, "list at most this `number` of changes; 0 is all, and the default with --since or -o csv")
	changeID := flags.String("change", "", "show what the change with this `id` did to each record")
	output.AddFlag(flags, output.Table, output.Wide, output.JSON, output.YAML, output.CSV)
	filters := []string{"since", "until", "actor", "cluster", "machine", "kind", "name", "reason", "automatic", "limit"}
	settings.RefuseEmpty(flags, emptyAdvice, append(filters, "change")...)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		filtered := slices.ContainsFunc(filters, flags.Changed)
		switch {
		case len(refs) > 0 && (filtered || *changeID != ""):
			return errors.New("a machine's history takes no filters and no --change; leave them out, or give the machine with --machine")
		case *changeID != "" && filtered:
			return errors.New("--change shows one whole change; leave out the filters")
		case len(refs) > 0:
			return printMachineHistory(ctx, s, refs[0])
		case *changeID != "":
			return printChange(ctx, s, *changeID)
		}
		if (flags.Changed("since") || s.Format == output.CSV) && !flags.Changed("limit") {
			query.limit = 0
		}
		return printChanges(ctx, s, query)
	})
}

func printMachineHistory(ctx context.Context, s *session.Session, ref string) error {
	history, err := s.ListInstanceHistory(ctx, &musterv1.ListInstanceHistoryRequest{Ref: ref})
	if err != nil {
		return err
	}
	rows := [][]string{{"TIME", "ACTOR", "ACTION", "CHANGES"}}
	isWide := s.Format == output.Wide || s.Format == output.CSV
	if isWide {
		rows[0] = append(rows[0], "CHANGE", "REASON")
	}
	for _, entry := range slices.Backward(history.Entries) {
		row := []string{output.TimeText(entry.Time), entry.Actor, output.EnumText(entry.Action), output.ChangesText(entry.Changes)}
		if isWide {
			row = append(row, entry.ChangeId, entry.Reason)
		}
		rows = append(rows, row)
	}
	return printList(s, history, rows, "")
}

// printList is PrintList, which also has CSV. What people wrote stays text in a spreadsheet.
func printList(s *session.Session, list proto.Message, rows [][]string, ifEmpty string) error {
	if s.Format != output.CSV {
		return s.PrintList(list, rows, ifEmpty)
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = importer.TextCell(cell)
		}
	}
	return csv.NewWriter(s.Exact).WriteAll(rows)
}

// A changeQuery says which changes history lists.
type changeQuery struct {
	req *musterv1.ListChangesRequest
	// automatic includes the changes that no person made.
	automatic bool
	// limit is 0 for all.
	limit uint
}

func printChanges(ctx context.Context, s *session.Session, query changeQuery) error {
	changes, err := listChanges(ctx, s, query)
	if err != nil {
		return err
	}
	rows := [][]string{{"CHANGE", "TIME", "ACTOR", "SUMMARY", "REASON"}}
	isWide := s.Format == output.Wide || s.Format == output.CSV
	if isWide {
		rows[0] = append(rows[0], "ADDRESS", "CREDENTIAL")
	}
	for _, c := range changes {
		row := []string{c.Id, output.TimeText(c.Time), c.Actor, c.Summary, c.Reason}
		if isWide {
			row = append(row, strings.Join(c.Addresses, ", "), strings.Join(c.Credentials, ", "))
		}
		rows = append(rows, row)
	}
	return printList(s, &musterv1.ListChangesResponse{Changes: changes}, rows, "No changes found.")
}

// listChanges notes what it leaves out.
func listChanges(ctx context.Context, s *session.Session, query changeQuery) (changes []*musterv1.Change, _ error) {
	automatic, hidden := 0, []string(nil)
	defer func() {
		if len(hidden) > 0 && query.req.Machine == "" {
			s.NoteAtEnd("Left out: the kinds that need the role auditor (" + strings.Join(hidden, ", ") + ").")
		}
		if automatic > 0 {
			s.NoteAtEnd(fmt.Sprintf("Left out: %s, such as power states; add --automatic.", words.Count(automatic, "automatic change")))
		}
	}()
	query.req.WithoutAutomatic, query.req.PageSize = !query.automatic, int32(min(query.limit, session.LargestPage))
	for page, err := range client.Pages(ctx, s.ListChanges, query.req) {
		if err != nil {
			return nil, err
		}
		changes, automatic = append(changes, page.Changes...), automatic+int(page.AutomaticCount)
		hidden = page.HiddenKinds
		isFull := query.limit > 0 && uint(len(changes)) >= query.limit
		if isFull && (page.NextPageToken != "" || uint(len(changes)) > query.limit) {
			s.NoteAtEnd("There are earlier changes; use --since or --limit to see them.")
			return changes[:query.limit], nil
		}
	}
	return changes, nil
}

// printChange shows one change, with a row for each of its items.
func printChange(ctx context.Context, s *session.Session, id string) error {
	all := new(musterv1.GetChangeResponse)
	for page, err := range client.Pages(ctx, s.GetChange, &musterv1.GetChangeRequest{Ref: id, PageSize: session.LargestPage}) {
		if err != nil {
			return err
		}
		all.Change, all.Items = page.Change, append(all.Items, page.Items...)
	}
	rows := [][]string{{"ACTION", "KIND", "NAME", "CLUSTER", "CHANGES"}}
	for _, item := range all.Items {
		rows = append(rows, []string{item.Action, item.Kind, item.Name, item.Cluster, output.ChangesText(item.Changes)})
	}
	if c := all.Change; !s.ForPrograms() && s.Format != output.CSV {
		err := s.PrintLines(slices.Concat(
			output.Labelled("Change", c.Id), output.Labelled("Time", output.TimeText(c.Time)), output.Labelled("Actor", c.Actor),
			output.Labelled("Address", c.Addresses...), output.Labelled("Credential", c.Credentials...),
			output.Labelled("Reason", cmp.Or(c.Reason, "<none>")), output.Labelled("Summary", c.Summary), []string{""},
		)...)
		if err != nil {
			return err
		}
	}
	return printList(s, all, rows, "")
}
