// Package change has the commands for the change log: history and undo.
package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// HistoryCommand returns muster history.
func HistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [NAME|ID]",
		Short: "Show who changed what and when, in the whole inventory or in one machine's record",
		Long: `Without a machine it lists changes, newest first. One command, import or request
is one change, and muster undo takes its id.`,
		Example: `  muster history --since 24h --cluster prod
  muster history --change c-3f9a1c0b7d2e
  muster history r12-n07 -o wide`,
	}
	flags, query := cmd.Flags(), changeQuery{req: new(musterv1.ListChangesRequest)}
	flags.StringVar(&query.req.Since, "since", "", "only changes since this `time`, such as 24h, 7d or 2026-03-01")
	flags.StringVar(&query.req.Actor, "actor", "", "only the changes of the token with this `name`")
	flags.StringVar(&query.req.Cluster, "cluster", "", "only what was changed in this `cluster`")
	flags.BoolVar(&query.automatic, "automatic", false, "also list power states, enrolments and allocations")
	flags.UintVar(&query.limit, "limit", 20, "list at most this `number` of changes; 0 is all, and the default with --since")
	changeID := flags.String("change", "", "show what the change with this `id` did to each record")

	return session.Command(cmd, func(ctx context.Context, s *session.Session, refs []string) error {
		for _, name := range []string{"since", "actor", "cluster", "change"} {
			if flags.Changed(name) && strings.TrimSpace(cmd.Flag(name).Value.String()) == "" {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
		filtered := slices.ContainsFunc([]string{"since", "actor", "cluster", "automatic", "limit"}, flags.Changed)
		switch {
		case len(refs) > 0 && (filtered || *changeID != ""):
			return errors.New("a machine's history takes no filters and no --change; leave out those, or the machine")
		case *changeID != "" && filtered:
			return errors.New("--change shows one whole change; leave out the filters")
		case len(refs) > 0:
			return printMachineHistory(ctx, s, refs[0])
		case *changeID != "":
			return printChange(ctx, s, *changeID)
		}
		if flags.Changed("since") && !flags.Changed("limit") {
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
	if s.Format == output.Wide {
		rows[0] = append(rows[0], "CHANGE", "REASON")
	}
	for _, entry := range slices.Backward(history.Entries) {
		row := []string{output.TimeText(entry.Time), entry.Actor, output.EnumText(entry.Action), output.ChangesText(entry.Changes)}
		if s.Format == output.Wide {
			row = append(row, entry.ChangeId, entry.Reason)
		}
		rows = append(rows, row)
	}
	return s.PrintList(history, rows, "")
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
	for _, c := range changes {
		rows = append(rows, []string{c.Id, output.TimeText(c.Time), c.Actor, c.Summary, c.Reason})
	}
	return s.PrintList(&musterv1.ListChangesResponse{Changes: changes}, rows, "No changes found.")
}

// listChanges notes what it leaves out.
func listChanges(ctx context.Context, s *session.Session, query changeQuery) (changes []*musterv1.Change, _ error) {
	automatic := 0
	defer func() {
		if automatic > 0 {
			s.NoteAtEnd(fmt.Sprintf("Left out: %s, such as power states; add --automatic.", words.Count(automatic, "automatic change")))
		}
	}()
	for page, err := range client.Pages(ctx, s.ListChanges, query.req) {
		if err != nil {
			return nil, err
		}
		for _, c := range page.Changes {
			switch {
			case c.Automatic && !query.automatic:
				automatic++
			case query.limit > 0 && uint(len(changes)) == query.limit:
				s.NoteAtEnd("There are earlier changes; use --since or --limit to see them.")
				return changes, nil
			default:
				changes = append(changes, c)
			}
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
	if s.ForPrograms() {
		return s.PrintMessage(all)
	}

	c := all.Change
	err := s.PrintLines(slices.Concat(
		output.Labelled("Change", c.Id), output.Labelled("Time", output.TimeText(c.Time)), output.Labelled("Actor", c.Actor),
		output.Labelled("Reason", cmp.Or(c.Reason, "<none>")), output.Labelled("Summary", c.Summary), []string{""},
	)...)
	if err != nil {
		return err
	}
	rows := [][]string{{"ACTION", "KIND", "NAME", "CLUSTER", "CHANGES"}}
	for _, item := range all.Items {
		rows = append(rows, []string{item.Action, item.Kind, item.Name, item.Cluster, output.ChangesText(item.Changes)})
	}
	return s.PrintTable(rows)
}
