package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func historyCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "history NAME|ID",
		Short: "Show who changed a machine's record, how and when",
		Args:  settings.Arguments(1, 1),
	}, func(ctx context.Context, s *session, refs []string) error {
		history, err := s.ListInstanceHistory(ctx, &musterv1.ListInstanceHistoryRequest{Ref: refs[0]})
		if err != nil {
			return err
		}
		if s.forPrograms() {
			return s.printMessage(history)
		}
		rows := [][]string{{"TIME", "ACTOR", "ACTION", "CHANGES"}}
		for _, entry := range slices.Backward(history.Entries) {
			when := entry.Time.AsTime().Format(time.RFC3339)
			rows = append(rows, []string{when, entry.Actor, enumText(entry.Action), changesText(entry.Changes)})
		}
		return s.printTable(rows)
	})
}

func changesText(changes []*musterv1.FieldChange) string {
	parts := make([]string, len(changes))
	for i, c := range changes {
		parts[i] = fmt.Sprintf("%s: %s -> %s", c.Field, cmp.Or(c.OldValue, "<none>"), cmp.Or(c.NewValue, "<none>"))
	}
	return strings.Join(parts, "; ")
}
