package change

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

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
