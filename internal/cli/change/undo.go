package change

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/muster-ccm/muster/internal/cli/output"
	"github.com/muster-ccm/muster/internal/cli/selection"
	"github.com/muster-ccm/muster/internal/cli/session"
	"github.com/muster-ccm/muster/internal/cli/settings"
	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

func UndoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo CHANGE",
		Short: "Put back what one command or import did to machines' records",
		Long: `Put back what one command or import did to machines' records.

It puts back each field, label and taint that nobody has changed since, and
reinstates what the change retired. It lists what it leaves. It never retires or
purges a machine. muster history lists the changes, with their ids.`,
		Example: `  muster history --since 1h
  muster undo c-3f9a1c0b7d2e --dry-run`,
		Args: settings.Arguments(1, 1),
	}
	force := cmd.Flags().Bool("force", false, "also put back a machine that would leave a Ready Node, or has moved to another cluster since")
	dryRun := session.AddDryRunFlag(cmd.Flags())
	question := session.NewQuestion(cmd, true)
	output.AddFlag(cmd.Flags(), output.Table, output.JSON, output.YAML)

	return session.Command(cmd, func(ctx context.Context, s *session.Session, args []string) error {
		undo := func(dryRun bool) (*musterv1.UndoChangeResponse, error) {
			defer s.Progress("The daemon is working on the undo")()
			req := &musterv1.UndoChangeRequest{Ref: args[0], Force: *force, ValidateOnly: dryRun}
			// The answer has a result for each machine, and no pages.
			return s.UndoChange(ctx, req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
		}
		if !*dryRun && question.MayBeAsked(s) {
			preview, err := undo(true)
			if err != nil {
				return err
			}
			if err := question.Ask(ctx, s, impactOfUndo(ctx, s, args[0], preview)); err != nil {
				return err
			}
		}
		report, err := undo(*dryRun)
		if err != nil {
			s.NotePartialChange(ctx)
			return err
		}
		err = printUndo(s.Printer, report, *dryRun)
		sumUpUndo(ctx, s, args[0], report, *dryRun)
		return err
	})
}

// printUndo prints what was left last, where it is seen.
func printUndo(p output.Printer, report *musterv1.UndoChangeResponse, dryRun bool) error {
	if p.ForPrograms() {
		return p.PrintMessage(report)
	}
	action := "PutBack"
	if dryRun {
		action = "WouldPutBack"
	}
	var putBack, left [][]string
	for _, r := range report.Results {
		name := r.Name
		if r.Id == "" { // it is not a machine
			name = r.Kind + " " + r.Name
		}
		if len(r.Changes) > 0 {
			putBack = append(putBack, []string{action, name, output.ChangesText(r.Changes)})
		}
		if len(r.Left) > 0 {
			left = append(left, []string{"Left", name, strings.Join(r.Left, "; ")})
		}
	}
	if len(report.Results) == 0 {
		return nil
	}
	return p.PrintTable(slices.Concat([][]string{{"ACTION", "NAME", "DETAILS"}}, putBack, left))
}

func impactOfUndo(ctx context.Context, s *session.Session, changeID string, report *musterv1.UndoChangeResponse) *session.Impact {
	putBack := slices.DeleteFunc(slices.Clone(report.Results), func(r *musterv1.UndoResult) bool { return len(r.Changes) == 0 })

	// Only a source that has been imported since the change began has the values that the undo takes away.
	// A result does not name its record's source, so the records are looked up if there is such a source.
	sources := sourcesImportedSince(ctx, s, changeID)
	var ids []string
	if len(sources) > 0 {
		for _, r := range putBack {
			ids = append(ids, r.Id)
		}
	}
	records := selection.LookUp(ctx, s, ids)

	im := session.NewImpact()
	for _, r := range putBack {
		in := &musterv1.Instance{Cluster: r.Cluster, Zone: r.Zone}
		if source := records[r.Id].GetSource(); sources[source] {
			in.Source = source
		}
		im.Add(in, r.Changes)
	}
	return im
}

// sourcesImportedSince returns none if the daemon cannot tell.
func sourcesImportedSince(ctx context.Context, s *session.Session, changeID string) map[string]bool {
	logged, err := s.GetChange(ctx, &musterv1.GetChangeRequest{Ref: changeID, PageSize: 1})
	if err != nil {
		return nil
	}
	all, _ := s.SourcesByName(ctx)
	imported := map[string]bool{}
	for name, source := range all {
		if !source.LastImportTime.AsTime().Before(logged.Change.Time.AsTime()) {
			imported[name] = true
		}
	}
	return imported
}

func sumUpUndo(ctx context.Context, s *session.Session, changeID string, report *musterv1.UndoChangeResponse, dryRun bool) {
	if len(report.Results) == 0 {
		s.NoteAtEnd("There is nothing to put back: the records are as they were before that change.")
		return
	}
	im := impactOfUndo(ctx, s, changeID, report)
	// Undoing this undo would not retire again what it has reinstated.
	s.Summarize(ctx, im, dryRun, !im.Fields["state"])

	var left []string
	for _, r := range report.Results {
		if len(r.Left) > 0 {
			left = append(left, r.Name)
		}
	}
	if len(left) > 0 {
		s.NoteAtEnd("Not put back, or only in part: " + output.ListSome(left) + ".")
	}
}
