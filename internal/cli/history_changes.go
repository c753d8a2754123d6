package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A changeQuery says which changes history lists.
type changeQuery struct {
	req *musterv1.ListChangesRequest
	// automatic includes the changes that no person made.
	automatic bool
	// limit is 0 for all.
	limit uint
}

func (s *session) printChanges(ctx context.Context, query changeQuery) error {
	changes, err := s.listChanges(ctx, query)
	switch {
	case err != nil:
		return err
	case s.forPrograms():
		return s.printMessage(&musterv1.ListChangesResponse{Changes: changes})
	case len(changes) == 0:
		s.note("No changes found.")
		return nil
	}
	rows := [][]string{{"CHANGE", "TIME", "ACTOR", "SUMMARY", "REASON"}}
	for _, c := range changes {
		rows = append(rows, []string{c.Id, timeText(c.Time), c.Actor, c.Summary, c.Reason})
	}
	return s.printTable(rows)
}

// listChanges notes what it leaves out.
func (s *session) listChanges(ctx context.Context, query changeQuery) (changes []*musterv1.Change, _ error) {
	automatic := 0
	defer func() {
		if automatic > 0 {
			s.noteAtEnd(fmt.Sprintf("Left out: %s, such as power states; add --automatic.", counted(automatic, "automatic change")))
		}
	}()
	for {
		page, err := s.ListChanges(ctx, query.req)
		if err != nil {
			return nil, err
		}
		for _, c := range page.Changes {
			switch {
			case c.Automatic && !query.automatic:
				automatic++
			case query.limit > 0 && uint(len(changes)) == query.limit:
				s.noteAtEnd("There are earlier changes; use --since or --limit to see them.")
				return changes, nil
			default:
				changes = append(changes, c)
			}
		}
		if page.NextPageToken == "" {
			return changes, nil
		}
		query.req.PageToken = page.NextPageToken
	}
}

// printChange shows one change, with a row for each of its items.
func (s *session) printChange(ctx context.Context, id string) error {
	all, err := allPages(func(pageToken string) (*musterv1.GetChangeResponse, error) {
		page, err := s.GetChange(ctx, &musterv1.GetChangeRequest{Ref: id, PageSize: largestPage, PageToken: pageToken})
		if err == nil && pageToken != "" {
			page.Change = nil // every page repeats it
		}
		return page, err
	})
	if err != nil {
		return err
	}
	if s.forPrograms() {
		return s.printMessage(all)
	}

	c := all.Change
	err = s.printLines(slices.Concat(
		labelled("Change", c.Id), labelled("Time", timeText(c.Time)), labelled("Actor", c.Actor),
		labelled("Reason", cmp.Or(c.Reason, "<none>")), labelled("Summary", c.Summary), []string{""},
	)...)
	if err != nil {
		return err
	}
	rows := [][]string{{"ACTION", "KIND", "NAME", "CLUSTER", "CHANGES"}}
	for _, item := range all.Items {
		rows = append(rows, []string{item.Action, item.Kind, item.Name, item.Cluster, changesText(item.Changes)})
	}
	return s.printTable(rows)
}
