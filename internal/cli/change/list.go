package change

import (
	"context"
	"fmt"

	"github.com/muster-ccm/muster/client"
	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/text/words"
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
